from .batch import FileResult as FileResult
from .batch import mask_files as mask_files
from .core import FlaggedCCDData as FlaggedCCDData
from .core import Trail as Trail
from .core import Trails as Trails
from .io import read as read
from .io import read_trails as read_trails
from .lightcurves import light_curve as light_curve
from .masking import find_trails as find_trails
from .masking import mask_trails as mask_trails
from .masking import read_regions as read_regions
from .masking import subtract_trails as subtract_trails
from .photometry import aperture_photometry as aperture_photometry
from .photometry import run_masked as run_masked
from .stacking import Combiner as Combiner
from .stacking import align as align
from .stacking import ccd_process as ccd_process
from .stacking import combine as combine
from .stacking import transform_image as transform_image
from .stacking import wcs_project as wcs_project

__version__: str
