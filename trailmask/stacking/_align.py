"""Put frames on one grid, with their masks, flags and uncertainties."""

from __future__ import annotations

import warnings
from copy import deepcopy

import numpy as np
from astropy.nddata import CCDData
from astropy.utils.exceptions import AstropyUserWarning
from scipy import ndimage

from trailmask.core import FlaggedCCDData, as_planes, frame_shape, from_planes, plane_axis
from trailmask.imaging import debayer
from trailmask.io import add_colour_axis
from trailmask.series import FrameList, FramesLike, Reference, Registrar, Warp, make_unmoved, make_warp
from trailmask.stacking._cards import copy_wcs_times, remove_bayer_cards
from trailmask.stacking._resample import add_planes
from trailmask.utils import thread_pool

_SECTION_CARDS = ("TRIMSEC", "DATASEC", "BIASSEC")  # they name pixels of the frame's own grid
_PIXELS_PER_SAMPLE = np.array([4, 2, 4])  # of red, green and blue, in a Bayer pattern


def align(
    frames: FramesLike, *, reference: int | None = None, threads: int | None = None
) -> list[FlaggedCCDData]:
    """Resample frames on to one grid, by their stars.

    It follows dithers, rotation, meridian flips, other pixel scales and the distortion of wide lenses. The
    flux of each frame is kept, and nothing is scaled. See :doc:`/aligning`.

    Parameters
    ----------
    frames : iterable, path-like or `~ccdproc.ImageFileCollection`
        Frames of any kind that `find_trails` takes, or their paths, or a folder. They are not changed.
    reference : int, optional
        The index of the frame whose grid and WCS all get. The default is the first, unless no other aligns
        with it.
    threads : int, optional
        The number of threads. The default is one for each core.

    Returns
    -------
    list of `FlaggedCCDData`
        One for each frame, in float32, and masked where the frame doesn't cover the grid. An undebayered
        frame comes back in colour.

    Raises
    ------
    ValueError
        If there are several frames and none aligns with the reference.

    Warns
    -----
    `~astropy.utils.exceptions.AstropyUserWarning`
        For a frame that can't be aligned. It comes back wholly masked.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_series
    >>> aligned = trailmask.align(make_series(frames=3))
    >>> [bool(ccd.mask.any()) for ccd in aligned]
    [False, True, True]
    >>> int(trailmask.combine(aligned).frame_count.max())
    3
    """
    inputs = FrameList(frames)
    indices = range(len(inputs))
    if reference is not None and not -len(inputs) <= reference < len(inputs):
        raise ValueError(f"Got reference={reference}; expected the index of one of {len(inputs)} frames.")
    registrar = Registrar(inputs.load)
    chosen = registrar.choose_reference(indices if reference is None else [indices[reference]])
    registrar.prepare(indices, chosen)
    failures = {}

    def align_one(index: int) -> FlaggedCCDData:
        ccd = inputs.load(index)
        try:
            registration = registrar.register(index, ccd, chosen)
        except ValueError as error:
            failures[index] = f"{inputs.describe(index)} can't be aligned: {error}."
            blank = FlaggedCCDData(np.full(ccd.shape, np.nan, np.float32), unit=ccd.unit, meta=ccd.meta)
            warp = make_warp(
                blank, make_unmoved(chosen.stars.shape), is_bayer=chosen.is_bayer and ccd.ndim == 2
            )
            return _resample(blank, warp, chosen)
        is_bayer = ccd.ndim == 2 and registration.stars.is_bayer
        return _resample(ccd, make_warp(ccd, registration.alignment, is_bayer=is_bayer), chosen)

    with thread_pool(threads) as pool:
        aligned = list(pool.map(align_one, indices))
    if failures and len(failures) == len(inputs) - 1:
        raise ValueError(f"No frame aligns with the reference. {failures[min(failures)]}")
    for index in sorted(failures):
        warnings.warn(f"{failures[index]} It is wholly masked.", AstropyUserWarning, stacklevel=2)
    return aligned


def _resample(ccd: CCDData, warp: Warp, reference: Reference) -> FlaggedCCDData:
    transform = _WarpTransform(warp, ccd)
    data = transform.move_values(ccd.data, bad=ccd.mask)
    wcs = deepcopy(reference.stars.wcs)
    if wcs is not None:
        copy_wcs_times(ccd.wcs, wcs)
        if plane_axis(data.shape) == 0:
            wcs = add_colour_axis(wcs)
    moved = CCDData(data, unit=ccd.unit, meta=deepcopy(ccd.meta), wcs=wcs)
    for card in _SECTION_CARDS:
        moved.meta.pop(card, None)
    remove_bayer_cards(moved)
    result = add_planes(ccd, moved, transform)
    result.mask |= np.isnan(result.data)
    return result


class _WarpTransform:
    """The `Transform` of a `~trailmask.series.Warp`, for arrays in the shape of one frame."""

    def __init__(self, warp: Warp, ccd: CCDData) -> None:
        self._warp = warp
        self._shape = ccd.shape
        self._n_planes = warp.count_planes(as_planes(ccd.data))

    def move_values(self, values: np.ndarray, bad: np.ndarray | None = None) -> np.ndarray:
        planes = as_planes(values)
        bad = None if bad is None else as_planes(bad)
        bands = [self._warp.resample(planes, bad, rows) for rows in self._warp.split_rows()]
        return self._arrange(np.concatenate(bands, axis=1))

    def move_mask(self, mask: np.ndarray) -> np.ndarray:
        return self._arrange(np.array([self._warp.move_mask(plane) for plane in as_planes(mask)]))

    def move_sigma(self, sigma: np.ndarray) -> np.ndarray:
        """The errors that are right for a sum over many pixels, although resampling smooths each one."""
        variances = as_planes(np.square(np.broadcast_to(sigma, self._shape), dtype=np.float32))
        if self._warp.pattern is not None and self._warp.is_bayer:
            smallest = ndimage.minimum_filter(variances[0], size=3)
            colours = np.maximum(debayer(variances[0], self._warp.pattern), smallest)
            variances = colours * _PIXELS_PER_SAMPLE[:, None, None]
        moved = np.array([self._warp.interpolate(plane) for plane in variances])
        return self._arrange(np.sqrt(moved * (self._warp.gain**2 / self._warp.pixel_area)))

    def find_outside(self, shape: tuple[int, ...]) -> np.ndarray:
        plane = np.ones(frame_shape(shape), np.float32)
        return self._arrange(np.isnan(self._warp.interpolate(plane))[None])

    def _arrange(self, planes: np.ndarray) -> np.ndarray:
        """One plane stands for all. The colours stay on the axis that the frame has them on."""
        planes = np.repeat(planes, self._n_planes // len(planes), axis=0)
        is_debayered = self._n_planes > 1 and len(self._shape) == 2
        return planes if is_debayered else from_planes(planes, self._shape)
