"""Hand a frame's mask to any photutils function."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from astropy.table import Table
from photutils.aperture import CircularAperture

from trailmask.core import FrameLike
from trailmask.masking import TrailFinder, fill_with_sky
from trailmask.photometry._masked_image import MaskedImage

# As PSF photometry, the star finders of photutils 3 and 2, and find_peaks name them.
_POSITION_COLUMNS = [
    ("x_init", "y_init"),
    ("x_centroid", "y_centroid"),
    ("xcentroid", "ycentroid"),
    ("x_peak", "y_peak"),
]
_SOURCE_RADIUS = 6.0  # pixels around a source in which a trail flags it: twice a typical FWHM
_EXCLUDE_PERCENTILE = 60.0  # Background2D's default of 10 drops every box that a trail crosses


def run_masked(
    function: Callable,
    data: FrameLike,
    *args: Any,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
    **options: Any,
) -> Any:
    """Call a photutils function on a frame, with the frame's mask.

    Many of them ignore the mask of a `~astropy.nddata.CCDData`, or refuse one. This passes the bare
    values with ``mask=`` and, if the function takes it, ``error=``. Trails are filled with sky, since a
    star finder's filter would carry their light out of the mask. A frame that has not been searched is
    searched first.

    Parameters
    ----------
    function : callable
        Anything called as ``function(data, ..., mask=mask)``: `~photutils.background.Background2D`,
        `~photutils.segmentation.detect_sources`, a star finder or a `~photutils.psf.PSFPhotometry`.
    data : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        A 2-D frame. Its unit is left off.
    *args, **options
        For ``function``. A ``mask`` among them is added to the frame's.
    model, provider, threads : optional
        As for `find_trails`. If ``function`` has a parameter of the same name, it goes there instead.

    Returns
    -------
    object
        What ``function`` returns. A table of sources gains the column ``trail``, which marks those
        within 6 pixels of one.

    Examples
    --------
    >>> import trailmask
    >>> from photutils.background import Background2D
    >>> from trailmask.simulate import make_frame
    >>> trailmask.run_masked(Background2D, make_frame((512, 512)), 64).background.shape
    (512, 512)
    """
    parameters = inspect.signature(function).parameters
    search_options: dict[str, Any] = {}
    for name, value in {"model": model, "provider": provider, "threads": threads}.items():
        if value is not None:
            destination = options if name in parameters else search_options
            destination[name] = value
    image = MaskedImage(data, options.pop("mask", None), TrailFinder(**search_options))

    error = options.pop("error", None)
    if error is None:
        error = image.error
    if "error" in parameters and error is not None:
        options["error"] = getattr(error, "value", error)
    if "exclude_percentile" in parameters:
        options.setdefault("exclude_percentile", _EXCLUDE_PERCENTILE)

    values = fill_with_sky(image.values, image.trail_mask & image.mask)
    result = function(values, *args, mask=image.mask, **options)
    if isinstance(result, Table) and len(result):
        _flag_sources(result, image)
    return result


def _flag_sources(table: Table, image: MaskedImage) -> None:
    for x_name, y_name in _POSITION_COLUMNS:
        if x_name in table.colnames:
            circles = CircularAperture(np.column_stack([table[x_name], table[y_name]]), r=_SOURCE_RADIUS)
            table["trail"] = image.measure_areas(circles, method="center").on_trail > 0
            return
