"""Find a target and its comparison stars in every frame of a series."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.utils.exceptions import AstropyUserWarning
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from trailmask.core import grey_pixels
from trailmask.imaging import is_inside
from trailmask.io import Interval, get_interval
from trailmask.series import (
    FrameList,
    Reference,
    Registrar,
    measure_stars,
)
from trailmask.utils import thread_pool

_MAX_POINTING_ERROR = 1.5  # FWHM by which a given position may miss its star
_MIN_STAR_SNR = 5.0
_MIN_TOLERANCE = 3.0  # pixels


class Sighting(NamedTuple):
    """Where the stars lie in one frame."""

    positions: np.ndarray | None  # (star, xy), or None if the frame can't be aligned
    fwhm: float = np.nan
    is_bayer: bool = False
    interval: Interval | None = None
    problem: str = ""


def follow_stars(
    inputs: FrameList, target: ArrayLike | SkyCoord, comparisons: ArrayLike | SkyCoord, threads: int | None
) -> list[Sighting]:
    """Find where the target and the comparison stars lie in each frame, as `light_curve` takes them."""
    registrar = Registrar(inputs.load)
    reference = registrar.choose_reference([0])
    positions = _locate_stars(target, comparisons, reference)
    registrar.prepare(range(len(inputs)), reference)

    def sight(index: int) -> Sighting:
        interval = None
        try:
            ccd = inputs.load(index)
            interval = get_interval(ccd)
            registration = registrar.register(index, ccd, reference)
        except ValueError as error:
            return Sighting(None, interval=interval, problem=str(error))
        stars = registration.stars
        is_bayer = ccd.ndim == 2 and stars.is_bayer
        return Sighting(registration.alignment.to_frame(positions), stars.fwhm, is_bayer, interval)

    with thread_pool(threads) as pool:
        return list(pool.map(sight, range(len(inputs))))


def _locate_stars(
    target: ArrayLike | SkyCoord, comparisons: ArrayLike | SkyCoord, reference: Reference
) -> np.ndarray:
    """The target's and the comparison stars' centres in the first frame, as (star, xy)."""
    target_position = _to_pixels(target, reference, name="target")
    positions = np.vstack([target_position, _to_pixels(comparisons, reference, name="comparisons")])
    if len(target_position) != 1 or len(positions) < 2:
        raise ValueError("Expected one target, and at least one comparison star.")
    stars = reference.stars
    tolerance = max(_MAX_POINTING_ERROR * stars.fwhm, _MIN_TOLERANCE)
    image = grey_pixels(reference.ccd.data)
    for index, position in enumerate(positions):
        place = f"({position[0]:.1f}, {position[1]:.1f})"
        if not is_inside(position, stars.shape):
            raise ValueError(
                f"The position {place} is outside the first frame, of {stars.shape[::-1]} pixels."
            )
        found = measure_stars(image, position[None], fwhm=stars.fwhm, is_bayer=reference.is_bayer)
        if found.snrs[0] > 0 and np.hypot(*(found.positions[0] - position)) < tolerance:
            found = measure_stars(image, found.positions, fwhm=stars.fwhm, is_bayer=reference.is_bayer)
            if found.snrs[0] > _MIN_STAR_SNR:
                position[:] = found.positions[0]
                continue
        # A target may be too faint to see in the first frame, as a nova is.
        if index:
            raise ValueError(f"The first frame has no star at {place}. Positions are (x, y), counted from 0.")
        warnings.warn(
            f"The first frame has no star at the target's position, {place}; it is measured as given.",
            AstropyUserWarning,
            stacklevel=4,
        )
    if pdist(positions).min() < stars.fwhm:
        raise ValueError("A star is named twice among the target and the comparisons.")
    return positions


def _to_pixels(positions: ArrayLike | SkyCoord, reference: Reference, *, name: str) -> np.ndarray:
    if isinstance(positions, list | tuple) and positions and isinstance(positions[0], SkyCoord):
        positions = SkyCoord(list(positions))
    if isinstance(positions, SkyCoord):
        if reference.stars.wcs is None:
            raise ValueError(f"The first frame has no WCS, so give {name} in pixels.")
        return np.column_stack(reference.stars.wcs.world_to_pixel(positions))
    pixels = np.array(positions, float, ndmin=2)
    if pixels.ndim != 2 or pixels.shape[1] != 2 or not np.isfinite(pixels).all():
        raise ValueError(f"Got {name}={positions}; expected finite (x, y) or a SkyCoord.")
    return pixels
