"""Choose a series' reference frame, and find what is fixed on its detector."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from astropy.nddata import CCDData

from trailmask.core import grey_pixels
from trailmask.io import get_bayer_pattern
from trailmask.series._alignment import make_unmoved
from trailmask.series._register import (
    Registration,
    assume_alignment,
    find_fixed_sources,
    register,
    remove_fixed,
)
from trailmask.series._report import Source
from trailmask.series._stars import StarField, find_star_field
from trailmask.utils import thread_pool

_MAX_SURVEYED = 6  # frames
_MIN_STAR_FRACTION = 0.2  # of the best match; fewer are a clouded frame's, or leftovers of the foreground
_MIN_MOTION = 3.0  # pixels by which the stars must move, to be told from what is fixed


class Reference(NamedTuple):
    """The frame whose grid a series takes."""

    source: Source
    ccd: CCDData
    stars: StarField
    is_bayer: bool
    matched: bool  # whether another frame aligns with it


class _Survey(NamedTuple):
    """What a few frames from all over a series show."""

    source: Source  # the best one to align on
    matched: bool
    fixed: np.ndarray  # (N, 2) positions of hot pixels and foreground that pass for stars
    fields: dict[Source, StarField]


class Registrar:
    """Finds where the frames of a series lie.

    Parameters
    ----------
    load : callable
        Gives the frame of a source, or None for one to pass over.
    is_lenient : bool, optional
        Whether a frame with no stars is aligned by its WCS alone, and a series that has nothing to align by
        is taken as it lies.
    """

    def __init__(self, load: Callable[[Source], CCDData | None], *, is_lenient: bool = False) -> None:
        self._load = load
        self._is_lenient = is_lenient
        self._fields: dict[Source, StarField] = {}
        self._fixed = np.empty((0, 2))

    def choose_reference(self, sources: Sequence[Source]) -> Reference:
        """Return the first of a few frames that another aligns with."""
        survey = self._survey(sources)
        stars = remove_fixed(survey.fields[survey.source], survey.fixed)
        ccd = self._load(survey.source)
        assert ccd is not None
        return Reference(survey.source, ccd, stars, ccd.data.ndim == 2 and stars.is_bayer, survey.matched)

    def prepare(self, sources: Sequence[Source], reference: Reference) -> None:
        """Find what is fixed on the detector, unless the reference was chosen among several frames."""
        if len(self._fields) < 2:
            self._survey([reference.source, *sources])

    def register(self, source: Source, ccd: CCDData, reference: Reference) -> Registration:
        """Find where a frame lies, after `prepare`. Raises a ValueError if its stars don't confirm it."""
        stars = self._fields[source] if source in self._fields else _find_stars(ccd)
        stars = remove_fixed(stars, self._fixed)
        reference_stars = remove_fixed(reference.stars, self._fixed)
        unmoved = make_unmoved(reference_stars.shape)
        if self._is_lenient and not reference.matched and stars.shape == reference_stars.shape:
            return assume_alignment(unmoved, stars, reference_stars)
        if source == reference.source:
            return Registration(unmoved, reference_stars, reference_stars, residual=0.0)
        return register(stars, reference_stars, trust_wcs=self._is_lenient)

    def _survey(self, sources: Sequence[Source]) -> _Survey:
        with thread_pool(threads=1):  # BLAS is slow with threads on matrices this small
            survey = _survey_series(sources, self._load)
        self._fields = survey.fields
        self._fixed = survey.fixed
        return survey


def _find_stars(ccd: CCDData) -> StarField:
    is_bayer = ccd.data.ndim == 2 and get_bayer_pattern(ccd.meta, rows=0) is not None
    return find_star_field(grey_pixels(ccd.data, ccd.mask), ccd.wcs, is_bayer=is_bayer)


def _survey_series(sources: Sequence[Source], load: Callable[[Source], CCDData | None]) -> _Survey:
    """Find the first of a few frames that another aligns with, so that a bad one can't sink the rest.

    Frames are read until two show the sky moving. Whatever stays put between those is no star, even in
    frames so close in time that the stars stay put too.
    """
    fields: dict[Source, StarField] = {}
    matches = []
    fixed = None
    problem = "there are no light frames"
    stride = max(1, len(sources) // (_MAX_SURVEYED - 1))
    for source in dict.fromkeys([*sources[::stride], *sources]):
        try:
            ccd = load(source)
            if ccd is None:
                continue
            field = _find_stars(ccd)
        except ValueError as error:
            problem = f"{source}: {str(error).removeprefix(f'{source}: ')}"
            continue
        for earlier, earlier_field in fields.items():
            registration = _try_to_register(field, earlier_field)
            if registration is not None:
                matches.append((earlier, source))
                if _shows_motion(registration):
                    fixed = find_fixed_sources(field, earlier_field)
                    break
        fields[source] = field
        if fixed is not None or len(fields) == _MAX_SURVEYED:
            break
    if not fields:
        raise ValueError(problem)

    if fixed is None:
        fixed = np.empty((0, 2))
    # Two clouded frames may have matched by their foreground alone.
    star_counts = dict.fromkeys(fields, 0)
    for earlier, later in matches:
        match = _try_to_register(remove_fixed(fields[later], fixed), remove_fixed(fields[earlier], fixed))
        if match is not None:
            star_counts[earlier] = max(star_counts[earlier], len(match.stars))
    for source, count in star_counts.items():
        if count > _MIN_STAR_FRACTION * max(star_counts.values()):
            return _Survey(source, True, fixed, fields)
    return _Survey(max(fields, key=lambda source: len(fields[source])), False, fixed, fields)


def _try_to_register(frame: StarField, reference: StarField) -> Registration | None:
    with suppress(ValueError):
        return register(frame, reference)
    return None


def _shows_motion(registration: Registration) -> bool:
    shifts = np.hypot(*(registration.stars.stars - registration.reference_stars.stars).T)
    return bool(np.count_nonzero(shifts > _MIN_MOTION) > len(shifts) / 2)
