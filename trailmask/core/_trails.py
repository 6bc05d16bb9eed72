"""The trails of one frame."""

from __future__ import annotations

import pickle
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np

from trailmask.core._labels import KINDS
from trailmask.core._plot import plot_trails
from trailmask.core._regions import trails_to_regions
from trailmask.core._trail import Trail

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.axes import Axes
    from regions import Regions

_SLIVER = 2.5  # a narrower gap between two trails is masked, or a shallow crossing would leave islands
_STEPS = 100  # to a pixel


class Trails(Sequence):
    """The trails of one frame, strongest first: a sequence of `Trail`.

    An integer index gives one `Trail`. A slice, a list of indices or a boolean array gives `Trails`.

    Parameters
    ----------
    trails : iterable of `Trail`
        The trails.
    shape : tuple of int
        The frame's rows and columns.
    wcs : `~astropy.wcs.WCS`, optional
        The frame's world coordinates.
    unit : `~astropy.units.Unit`, optional
        The unit of the frame's pixels.
    limit : float, optional
        The frame's detection limit: the `Trail.surface_brightness` at which a trail of 4 pixels FWHM
        across the frame's shorter side has a signal-to-noise ratio of 10. NaN if nothing could be searched.
    """

    def __init__(
        self,
        trails: Iterable[Trail],
        shape: tuple[int, int],
        *,
        wcs: Any = None,
        unit: Any = None,
        limit: float = np.nan,
    ) -> None:
        self._trails = tuple(trails)
        self.shape, self.wcs, self.unit, self.limit = (shape[0], shape[1]), wcs, unit, limit
        for trail in self._trails:
            if not isinstance(trail, Trail):
                raise TypeError(f"Got {type(trail).__name__}; expected Trail.")
            if trail.shape != self.shape:
                raise ValueError(f"Got a trail from a frame of shape {trail.shape} for one of {self.shape}.")

    def __len__(self) -> int:
        return len(self._trails)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._trails[index]
        return self.with_trails(self._trails[i] for i in np.arange(len(self))[index])

    def __repr__(self) -> str:
        return "\n  ".join([f"<Trails: {len(self)} in a frame of {self.shape}>", *map(repr, self)])

    def __getstate__(self) -> bytes:
        return pickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        # A WCS that comes back from a worker would repeat its header's complaints, or raise them.
        with warnings.catch_warnings(action="ignore"):
            vars(self).update(pickle.loads(state))

    def with_trails(self, trails: Iterable[Trail]) -> Trails:
        return Trails(trails, self.shape, wcs=self.wcs, unit=self.unit, limit=self.limit)

    def of_kind(self, kinds: str | Iterable[str]) -> Trails:
        """Return the trails of the given kinds: ``"satellite"``, ``"meteor"`` or ``"aircraft"``.

        Drawn trails of unknown kind are kept.
        """
        kinds = check_kinds(kinds) | {"unknown"}
        return self.with_trails(trail for trail in self if trail.kind in kinds)

    def to_mask(self, *, executor: Executor | None = None) -> np.ndarray:
        """Return a 2-D boolean array that is `True` on every trail."""
        each = map if executor is None else executor.map
        # One array holds how near each pixel is to a mask and, in its highest value, that it is masked.
        nearness = np.zeros(self.shape[0] * self.shape[1], np.uint8)

        def steps_of(trail: Trail) -> tuple[np.ndarray, np.ndarray]:
            rows, columns, outside = trail.mask_pixels(_SLIVER)
            return rows * self.shape[1] + columns, np.ceil(outside.clip(0) * _STEPS).astype(np.uint8)

        for places, steps in each(steps_of, self):
            earlier = nearness[places]
            near = np.maximum(earlier, np.uint8(_SLIVER * _STEPS) - steps)
            nearness[places] = np.where(steps <= earlier, np.uint8(255), near)
        return np.equal(nearness, 255, out=nearness.view(bool)).reshape(self.shape)

    def to_table(self) -> Table:
        """Return a table with a row for each trail. :ref:`catalogue` lists its columns."""
        from astropy.table import Column, Table

        table = Table(meta={"limit": self.limit})
        table["kind"] = np.array([trail.kind for trail in self], "U9")
        ends = np.array([trail.points[[0, -1]] for trail in self]).reshape(-1, 2, 2)
        for end in (0, 1):
            table[f"x{end}"], table[f"y{end}"] = ends[:, end].T
        for name, values in _sky_positions(self.wcs, ends).items():
            table[name] = Column(values, unit="deg")
        pixels = dict.fromkeys(["length", "width", "fwhm"], "pix")
        light = dict.fromkeys(["flux", "flux_err", "surface_brightness", "surface_brightness_err"], self.unit)
        for name, unit in (pixels | {"angle": "deg", "snr": None} | light | {"score": None}).items():
            table[name] = np.array([getattr(trail, name) for trail in self], float)
            table[name].unit = unit
        for kind in KINDS:
            table[f"p_{kind}"] = np.array([trail.probabilities.get(kind, np.nan) for trail in self], float)
        table["width_capped"] = np.array([trail.width_capped for trail in self], bool)
        return table

    def to_regions(self) -> Regions:
        """Return the centre lines as `regions.Regions`, to correct in DS9. See :ref:`labels`."""
        return trails_to_regions(self)

    def plot(self, frame: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw each trail's outline and kind.

        Parameters
        ----------
        frame : `~astropy.nddata.NDData` or array_like, optional
            The frame to show under the outlines.
        ax : `~matplotlib.axes.Axes`, optional
            Where to draw. The default is the current axes.

        Returns
        -------
        `~matplotlib.axes.Axes`
        """
        return plot_trails(self, self.shape, frame, ax)


def check_kinds(kinds: str | Iterable[str]) -> set[str]:
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    if unknown := kinds.difference(KINDS):
        raise ValueError(f"Got the kinds {sorted(unknown)}; expected some of {', '.join(KINDS)}.")
    return kinds


def _sky_positions(wcs: Any, ends: np.ndarray) -> dict[str, Any]:
    """The ICRS positions of both ends, if the WCS has any."""
    if wcs is None or not getattr(wcs, "has_celestial", wcs.pixel_n_dim == 2):
        return {}
    from astropy.coordinates import SkyCoord

    wcs = wcs if wcs.pixel_n_dim == 2 else wcs.celestial
    sky = wcs.pixel_to_world(*ends.T)
    if not isinstance(sky, SkyCoord):
        return {}
    return {f"{name}{end}": getattr(sky.icrs, name).deg[end] for end in (0, 1) for name in ("ra", "dec")}
