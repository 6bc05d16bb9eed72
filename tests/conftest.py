from pathlib import Path

import pytest
from astropy.wcs import WCS

from helpers import LINE, with_trails


@pytest.fixture
def frame():
    return with_trails(LINE)


@pytest.fixture
def wcs():
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = "RA---TAN", "DEC--TAN"
    wcs.wcs.crval, wcs.wcs.crpix, wcs.wcs.cdelt = (150, 2), (256, 256), (-1 / 3600, 1 / 3600)
    return wcs


@pytest.fixture
def real_frames():
    folder = Path(__file__).parents[2] / "shared" / "frames"
    if not folder.is_dir():
        pytest.skip("the real frames are not beside the checkout")
    return folder


@pytest.fixture
def real_series(real_frames):
    return real_frames.parent / "series"
