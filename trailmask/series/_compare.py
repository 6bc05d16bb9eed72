"""Judge each frame's trails against the other frames of its series."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from trailmask.core import Trail, Trails
from trailmask.imaging import (
    extract_strip,
    fraction_near,
    nanmedian,
    nanquantiles,
    ridge_kernel,
    robust_std,
    strip_offsets,
)
from trailmask.series._layers import StackFrame
from trailmask.series._sky import measure_skies

MIN_FRAMES = 3
_CHANGE = 0.3  # a fixed line changes by less than this share of its light, as seeing and haze do

Search = Callable[[np.ndarray], Trails]


def compare_frames(
    layers: Sequence[StackFrame],
    search: Search | None,
    scales: np.ndarray | None = None,
    progress: Callable = iter,
) -> None:
    """Drop the lines that every frame shares, and `search` each frame's difference from the others.

    The frames must be on one grid. Those whose `trails` is None serve only for comparison.
    """
    if len(layers) < MIN_FRAMES or not any(
        layer.trails or (search and layer.trails is not None) for layer in layers
    ):
        return
    frames = _GreyFrames(layers, np.ones(len(layers)) if scales is None else scales)
    everything, trail_free = _Sum(frames.shape), _Sum(frames.shape)
    for layer, grey in frames:
        everything.add(grey)
        trail_free.add(_without_trails(grey, layer))

    changing: list[Trail] = []
    fixed: list[Trail] = []
    for layer, grey in frames.only(lambda layer: layer.trails):
        difference = grey - everything.mean_without(grey)
        for trail in layer.trails or ():
            (fixed if _is_fixed(trail, grey, difference) else changing).append(trail)
    known = changing + fixed
    # Geostationary satellites share a track, and one of them may happen to match the mean.
    fixed = [one for one in fixed if not any(overlaps(one, other) for other in changing)]

    for layer, grey in progress(
        frames.only(lambda layer: layer.trails or (search and layer.trails is not None))
    ):
        assert layer.trails is not None
        trails = [trail for trail in layer.trails if trail not in fixed]
        if search is not None:
            found = search(grey - trail_free.mean_without(_without_trails(grey, layer)))
            trails += [new for new in found if not _comes_from_subtracting(new, known)]
        layer.set_trails(Trails(trails, frames.shape))


class _GreyFrames:
    """Each frame in turn as a levelled grey image, with its trails still in it."""

    def __init__(self, layers: Sequence[StackFrame], scales: np.ndarray) -> None:
        self._layers, self._scales = layers, scales
        self._skies = measure_skies(layers, scales, level=True)
        self.shape = layers[0].data.shape[1:]

    def __iter__(self) -> Iterator[tuple[StackFrame, np.ndarray]]:
        return self.only(lambda layer: True)

    def only(self, wanted: Callable[[StackFrame], object]) -> Iterator[tuple[StackFrame, np.ndarray]]:
        for index, layer in enumerate(self._layers):
            if wanted(layer):
                planes = layer.read(slice(None), np.empty(layer.data.shape, np.float32), mask_trails=False)
                planes *= self._scales[index]
                self._skies.level(planes, index, 0)
                yield layer, planes[0] if len(planes) == 1 else planes.mean(axis=0)


class _Sum:
    def __init__(self, shape: tuple[int, int]) -> None:
        self._total, self._count = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)

    def add(self, grey: np.ndarray) -> None:
        good = ~np.isnan(grey)
        np.add(self._total, grey, out=self._total, where=good)
        self._count += good

    def mean_without(self, grey: np.ndarray) -> np.ndarray:
        good, others = ~np.isnan(grey), self._total.copy()
        np.subtract(others, grey, out=others, where=good)
        count = self._count - good
        others[count == 0] = np.nan
        return np.divide(others, count, out=others)


def _without_trails(grey: np.ndarray, layer: StackFrame) -> np.ndarray:
    mask = layer.trail_mask()
    return grey if mask is None else np.where(mask, np.nan, grey)


def overlaps(trail: Trail, other: Trail, share: float = 0.5) -> bool:
    return fraction_near(trail.points, other.points, other.width / 2 + 1) > share


def _comes_from_subtracting(new: Trail, known: list[Trail]) -> bool:
    """The mean of the rest steps where one is masked, and a changing sky leaves the rim of a vignette."""
    is_rim = new.fwhm > 15 and new.length < 25 * new.fwhm
    return is_rim or any(overlaps(new, old, 0.8) for old in known)


def _is_fixed(trail: Trail, grey: np.ndarray, difference: np.ndarray) -> bool:
    """Whether the other frames hold the same light, all along the track and just past its ends."""
    fwhm = max(trail.fwhm, 2.0)
    kernel = ridge_kernel(fwhm)
    count = int(np.clip(trail.length / (12 * fwhm), 3, 30))
    along = np.linspace(-0.1, 1.1, count * int(1.2 * trail.length / count + 1)) * trail.length

    def heights(image: np.ndarray) -> np.ndarray:
        strip = extract_strip(image, trail.points, along, strip_offsets(len(kernel) // 2, 1))
        # The middle of each stretch's values, since stars differ between dithered frames.
        return nanquantiles((strip @ kernel).reshape(count, -1), np.linspace(0.3, 0.7, 9)).mean(axis=1)

    own, change = heights(grey), heights(difference)
    change = change[~np.isnan(change)]
    if len(change) < 2:
        return False
    light, noise = abs(float(nanmedian(own))), robust_std(np.diff(change)) / np.sqrt(2)
    return bool(
        abs(nanmedian(change)) < _CHANGE * light
        and np.quantile(np.abs(change), 0.85) < _CHANGE * light + 3 * noise
    )
