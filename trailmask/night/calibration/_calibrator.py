"""Calibrate lights, making each master once."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Hashable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from trailmask.core import FlaggedCCDData
from trailmask.io import record_steps
from trailmask.night.calibration._check import check_sky, measure_sky
from trailmask.night.calibration._conventions import flat_has_bias
from trailmask.night.calibration._correction import Correction, make_correction
from trailmask.night.calibration._exposure import Exposure, choose_readout, read_exposure
from trailmask.night.calibration._hot_pixels import (
    MAX_SAMPLED_FRAMES,
    compute_excess,
    find_hot_pixels,
    replace_pixels,
)
from trailmask.night.calibration._masters import Master, make_master
from trailmask.night.calibration._matching import Match
from trailmask.night.calibration._sets import FrameSet
from trailmask.night.frames import Frame, Readout
from trailmask.utils import bounded_map, thread_pool

_MIN_SAMPLED_FRAMES = 3
_SECTION_CARDS = ("BIASSEC", "DATASEC", "TRIMSEC")


class Calibrator:
    """Calibrates lights, from several threads at once.

    Parameters
    ----------
    threads : int or None
        For making masters.
    check : bool
        Whether to refuse a light whose sky comes out negative, or less flat than it was.

    Attributes
    ----------
    left_out : dict
        The calibration frames that were found faulty, each with the cause.
    """

    def __init__(self, *, threads: int | None, check: bool = True) -> None:
        self.left_out: dict[Frame, str] = {}
        self._threads = threads
        self._check = check
        self._lock = threading.Lock()
        self._masters: dict[tuple[FrameSet, Readout | None], Master] = {}
        self._corrections: dict[Hashable, Correction] = {}

    def prepare(self, matches: Mapping[Frame, Match]) -> None:
        """Make the masters for some lights, find their hot pixels, and forget what earlier lights needed.

        Raises
        ------
        ValueError
            If a master can't be made, or doesn't fit.
        """
        self._corrections.clear()
        needed = {frames for match in matches.values() for frames in (match.bias, match.dark)}
        self._masters = {key: master for key, master in self._masters.items() if key[0] in needed}
        alike = defaultdict(list)
        for light, match in matches.items():
            alike[_get_key(light, match)].append(light)
        for lights in alike.values():
            match = matches[lights[0]]
            sample = _read_any(lights)
            if sample is None:  # each will be named when it is loaded
                continue
            correction = self._get_correction(sample, match)
            if needs_hot_pixel_search(lights, match):
                with thread_pool(self._threads) as pool:
                    correction.hot_pixels = _search_lights(lights, pool)
        # The corrections hold what they need.
        self._masters = {key: master for key, master in self._masters.items() if self._is_in_use(master)}

    def load(self, light: Frame, match: Match, *, trim: bool = True) -> FlaggedCCDData:
        """Read a light and calibrate it.

        Parameters
        ----------
        light : Frame
        match : Match
        trim : bool
            Whether to cut the overscan off. Otherwise it is masked.

        Returns
        -------
        `~trailmask.FlaggedCCDData`
            In float32.
        """
        exposure = read_exposure(light, light.readout)
        correction = self._get_correction(exposure, match)
        before = measure_sky(exposure.pixels)
        correction.apply(exposure)
        if correction.hot_pixels:
            replace_pixels(exposure.pixels, *correction.hot_pixels, is_bayer=light.is_bayer)
        if self._check and (match.bias or match.dark or match.flat):
            has_raw_dark = bool(match.dark) and not match.dark[0].is_processed
            is_zeroed = exposure.zero_level or match.bias or has_raw_dark or "bias" in light.applied
            unsafe_inverse_flat = None if is_zeroed else correction.inverse_flat
            check_sky(before, exposure.pixels, unsafe_inverse_flat=unsafe_inverse_flat)
        steps = {"bias": match.bias or match.dark, "dark": match.dark, "flat": match.flat}
        record_steps(exposure.ccd.meta, light.applied | {step for step, frames in steps.items() if frames})
        return _remove_overscan(exposure, trim=trim)

    def _is_in_use(self, master: Master) -> bool:
        offsets = [correction.offset for correction in self._corrections.values()]
        return any(offset is not None and np.may_share_memory(offset, master.pixels) for offset in offsets)

    def _get_correction(self, sample: Exposure, match: Match) -> Correction:
        key = _get_key(sample.frame, match)
        with self._lock:
            if key not in self._corrections:
                with thread_pool(self._threads) as pool:
                    correction = self._correct_offset(sample, match, pool)
                    if match.flat:
                        correction.set_flat(self._make_flat(match, sample, pool), sample)
                self._corrections[key] = correction
            return self._corrections[key]

    def _correct_offset(self, sample: Exposure, match: Match, pool: Executor) -> Correction:
        dark = self._get_master(match.dark, sample, pool)
        is_dark_enough = dark is not None and match.dark_use == "subtract" and not dark.frame.is_processed
        if is_dark_enough and "bias" not in sample.frame.applied:
            return make_correction(None, dark, match.dark_use, sample)
        return make_correction(self._get_master(match.bias, sample, pool), dark, match.dark_use, sample)

    def _get_master(self, frames: FrameSet, sample: Exposure, pool: Executor) -> Master | None:
        if not frames:
            return None
        readout = choose_readout(frames[0], sample)
        if (frames, readout) not in self._masters:
            master = make_master(frames, lambda frame: read_exposure(frame, readout), pool, self.left_out)
            self._masters[frames, readout] = _check_shape(master, sample)
        return self._masters[frames, readout]

    def _make_flat(self, match: Match, light: Exposure, pool: Executor) -> Master:
        first = match.flat[0]
        readout = choose_readout(first, light)
        sample = read_exposure(first, readout)
        is_master = first.is_combined or (first.is_float and len(match.flat) == 1)
        bias = self._get_master(match.flat_matches[0].bias, sample, pool) if is_master else None
        corrections = {}
        if flat_has_bias(sample, bias, is_master=is_master):
            corrections = {own: self._correct_offset(sample, own, pool) for own in set(match.flat_matches)}
        del sample
        own_matches = dict(zip(match.flat, match.flat_matches))

        def load(flat: Frame) -> Exposure:
            exposure = read_exposure(flat, readout)
            if corrections:
                corrections[own_matches[flat]].apply(exposure)
            return exposure

        return _check_shape(make_master(match.flat, load, pool, self.left_out), light)


def needs_hot_pixel_search(lights: list[Frame], match: Match) -> bool:
    """Whether lights are as the sensor gave them, have no dark, and are enough to show its hot pixels."""
    light = lights[0]
    is_raw = len(light.shape) == 2 and light.file_format != "JPEG" and "dark" not in light.applied
    return is_raw and not match.dark and len(lights) >= _MIN_SAMPLED_FRAMES


def _search_lights(lights: list[Frame], pool: Executor) -> tuple[np.ndarray, ...]:
    if len(lights) < _MIN_SAMPLED_FRAMES:
        return ()
    n_frames = MAX_SAMPLED_FRAMES if len(lights) >= MAX_SAMPLED_FRAMES else _MIN_SAMPLED_FRAMES
    chosen = [lights[index] for index in np.linspace(0, len(lights) - 1, n_frames).round().astype(int)]
    is_bayer = lights[0].is_bayer
    damaged = []

    def measure(light: Frame) -> np.ndarray:
        try:
            pixels = read_exposure(light, light.readout).pixels
        except ValueError:
            damaged.append(light)
            raise
        return compute_excess(pixels, is_bayer=is_bayer)

    excesses = (future.result() for future in bounded_map(measure, chosen, pool, max_pending=1))
    try:
        return find_hot_pixels(excesses, n_frames, pool, is_bayer=is_bayer)
    except ValueError:
        if not damaged:
            raise
    return _search_lights([light for light in lights if light not in damaged], pool)


def _get_key(light: Frame, match: Match) -> Hashable:
    """Lights with the same key share a correction."""
    storage = (light.file_format, light.is_float, light.shape, light.readout, light.row_order)
    return replace(match, notes=()), light.camera, light.detector, light.applied, storage


def _read_any(lights: list[Frame]) -> Exposure | None:
    for light in lights:
        with suppress(ValueError):
            return read_exposure(light, light.readout)
    return None


def _check_shape(master: Master, sample: Exposure) -> Master:
    if master.pixels.shape != sample.pixels.shape:
        raise ValueError(
            f"{sample.frame} has the shape {sample.pixels.shape} without its overscan, "
            f"but {master.frame} has {master.pixels.shape}"
        )
    return master


def _remove_overscan(exposure: Exposure, *, trim: bool) -> FlaggedCCDData:
    ccd = exposure.ccd
    if exposure.readout is None:
        return ccd
    if not trim:
        is_overscan = np.ones(ccd.shape, bool)
        exposure.trim(is_overscan)[:] = False
        ccd.mask = is_overscan if ccd.mask is None else ccd.mask | is_overscan
        return ccd
    ccd = ccd[exposure.readout.trim.slices]
    ccd.data = np.ascontiguousarray(ccd.data)
    for keyword in [keyword for keyword in ccd.meta if keyword.startswith(_SECTION_CARDS)]:
        ccd.meta.remove(keyword, ignore_missing=True, remove_all=True)
    return ccd
