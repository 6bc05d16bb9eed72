"""Find and mask satellite trails in astronomical images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trailmask._ccddata import FlaggedCCDData as FlaggedCCDData
    from trailmask._corrections import read_regions as read_regions
    from trailmask._find import find_trails as find_trails
    from trailmask._mask import mask_trails as mask_trails
    from trailmask._subtract import subtract_trails as subtract_trails
    from trailmask._trail import Trail as Trail
    from trailmask._trails import Trails as Trails
    from trailmask.batch._options import FileResult as FileResult
    from trailmask.batch._run import mask_files as mask_files
    from trailmask.hooks._combine import combine as combine
    from trailmask.hooks._combiner import Combiner as Combiner
    from trailmask.hooks._photutils import aperture_photometry as aperture_photometry
    from trailmask.hooks._photutils import run_masked as run_masked
    from trailmask.hooks._resample import ccd_process as ccd_process
    from trailmask.hooks._resample import transform_image as transform_image
    from trailmask.hooks._resample import wcs_project as wcs_project
    from trailmask.io._read import read as read
    from trailmask.io._read import read_trails as read_trails

__version__ = "0.1.0"

# Each name is imported on first use, so that the command line starts at once.
_MODULES = {
    "read_regions": "_corrections",
    "mask_files": "batch._run",
    "FileResult": "batch._options",
    "Combiner": "hooks._combiner",
    "FlaggedCCDData": "_ccddata",
    "Trail": "_trail",
    "Trails": "_trails",
    "aperture_photometry": "hooks._photutils",
    "ccd_process": "hooks._resample",
    "combine": "hooks._combine",
    "find_trails": "_find",
    "mask_trails": "_mask",
    "read": "io._read",
    "read_trails": "io._read",
    "run_masked": "hooks._photutils",
    "subtract_trails": "_subtract",
    "transform_image": "hooks._resample",
    "wcs_project": "hooks._resample",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'trailmask' has no attribute {name!r}")
    return getattr(import_module(f"trailmask.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
