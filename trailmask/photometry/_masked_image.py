"""A frame as the plain arrays that every photutils function honours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from astropy.nddata import StdDevUncertainty
from photutils.aperture import PixelAperture

from trailmask.core import COUNT_CARD, FrameLike, flagged_pixels, unpack_frame
from trailmask.masking import TrailFinder


class Areas(NamedTuple):
    """Areas in pixels, with a value for each position of an aperture; NaN if it lies outside the frame."""

    in_frame: np.ndarray
    masked: np.ndarray
    on_trail: np.ndarray


class MaskedImage:
    """A 2-D frame, which is searched for trails unless it has been already.

    Attributes
    ----------
    values : `~numpy.ndarray`
        The pixels, without their unit.
    unit : `~astropy.units.Unit` or None
        Their unit.
    mask : `~numpy.ndarray`
        True for all pixels to leave out: the frame's mask, ``extra_mask``, trails, NaN and infinity.
    trail_mask : `~numpy.ndarray`
        True on trails, even where they have been subtracted and unmasked.
    error : `~numpy.ndarray`, `~astropy.units.Quantity` or None
        The frame's own uncertainty as standard deviations.
    """

    def __init__(self, frame: FrameLike, extra_mask: np.ndarray | None, finder: TrailFinder) -> None:
        if finder.model is not None or finder.provider is not None:
            finder.load()  # a bad one is refused even if this frame needs no search
        self.values, own_mask = unpack_frame(frame)
        if self.values.ndim != 2:
            raise ValueError(
                f"Got an array of shape {self.values.shape}; photometry takes one colour plane at a time."
            )
        if extra_mask is not None and np.shape(extra_mask) != self.values.shape:
            raise ValueError(
                f"mask and data must have the same shape; got {np.shape(extra_mask)} and {self.values.shape}."
            )
        self.unit = getattr(frame, "unit", None)
        self.mask = ~np.isfinite(self.values)
        for mask in (own_mask, extra_mask):
            if mask is not None:
                self.mask |= np.asarray(mask, bool)

        meta = getattr(frame, "meta", None) or {}
        flagged = flagged_pixels(frame)
        if flagged is not None:
            self.trail_mask = flagged
        elif COUNT_CARD in meta:
            # With no bits left, any masked pixel may be the trail's.
            self.trail_mask = self.mask & (meta[COUNT_CARD] > 0)
        else:
            self.trail_mask = finder.find(np.ma.array(self.values, mask=self.mask)).to_mask()
            self.mask |= self.trail_mask

        self.error = None
        uncertainty = getattr(frame, "uncertainty", None)
        if uncertainty is not None and uncertainty.uncertainty_type != "unknown":
            sigma = uncertainty.represent_as(StdDevUncertainty)
            self.error = sigma.array if self.unit is None else sigma.quantity.to(self.unit)

    def measure_areas(self, aperture: PixelAperture, *, method: str, subpixels: int = 5) -> Areas:
        """Return how much of an aperture is in the frame, masked and on a trail.

        photutils' ``area_overlap`` would need three passes, each of which draws the apertures again.
        """
        footprints = aperture.to_mask(method=method, subpixels=subpixels)
        if aperture.isscalar:
            footprints = [footprints]
        areas = Areas(*np.full((len(Areas._fields), len(footprints)), np.nan))
        for index, footprint in enumerate(footprints):
            in_frame, in_footprint = footprint.get_overlap_slices(self.mask.shape)
            if in_frame is None:
                continue
            weights = footprint.data[in_footprint]
            areas.in_frame[index] = weights.sum() or np.nan
            areas.masked[index] = weights[self.mask[in_frame]].sum()
            areas.on_trail[index] = weights[self.trail_mask[in_frame]].sum()
        return areas
