"""The trails of one frame."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np

from trailmask.core._catalogue import make_catalogue
from trailmask.core._labels import KINDS
from trailmask.core._plot import plot_trails
from trailmask.core._rasterise import rasterise_trails
from trailmask.core._regions import trails_to_regions
from trailmask.core._trail import Trail
from trailmask.core._types import FrameLike

if TYPE_CHECKING:
    from astropy.table import Table
    from astropy.units import UnitBase
    from astropy.wcs import WCS
    from matplotlib.axes import Axes
    from regions import Regions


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
    source_format : str, optional
        The format that the frame was read from. DS9 shows every one but ``"FITS"`` with the rows reversed.

    Examples
    --------
    >>> from trailmask import Trail, Trails
    >>> shape = (50, 100)
    >>> trails = Trails([Trail([(0, 10), (99, 10)], 3, shape), Trail([(50, 0), (50, 49)], 5, shape)], shape)
    >>> trails.to_table()["length"].tolist()
    [99.0, 49.0]
    >>> int(trails[:1].to_mask().sum())
    300
    """

    def __init__(
        self,
        trails: Iterable[Trail],
        shape: tuple[int, int],
        *,
        wcs: WCS | None = None,
        unit: UnitBase | None = None,
        limit: float = np.nan,
        source_format: str = "FITS",
    ) -> None:
        self._trails = tuple(trails)
        self.shape = (shape[0], shape[1])
        self.wcs = wcs
        self.unit = unit
        self.limit = limit
        self.source_format = source_format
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
        positions = np.arange(len(self))[index]
        return self.with_trails(self._trails[position] for position in positions)

    def __repr__(self) -> str:
        return "\n  ".join([f"<Trails: {len(self)} in a frame of {self.shape}>", *map(repr, self)])

    def with_trails(self, trails: Iterable[Trail]) -> Trails:
        """Return other trails in the same frame, with its shape, WCS, unit and detection limit."""
        return Trails(
            trails,
            self.shape,
            wcs=self.wcs,
            unit=self.unit,
            limit=self.limit,
            source_format=self.source_format,
        )

    def of_kind(self, kinds: str | Iterable[str]) -> Trails:
        """Return the trails of the given kinds: ``"satellite"``, ``"meteor"`` or ``"aircraft"``.

        Drawn trails of unknown kind are kept.
        """
        kinds = check_kinds(kinds) | {"unknown"}
        return self.with_trails(trail for trail in self if trail.kind in kinds)

    def to_mask(self, *, executor: Executor | None = None) -> np.ndarray:
        """Return a 2-D boolean array that is `True` on every trail, and in narrow gaps between two.

        Parameters
        ----------
        executor : `concurrent.futures.ThreadPoolExecutor`, optional
            Threads on which to trace the trails.
        """
        return rasterise_trails(self, self.shape, executor)

    def to_table(self) -> Table:
        """Return a table with a row for each trail. :ref:`catalogue` lists its columns."""
        return make_catalogue(self, wcs=self.wcs, unit=self.unit, limit=self.limit)

    def to_regions(self) -> Regions:
        """Return the centre lines as `regions.Regions`, in DS9's pixels. See :ref:`region-files`."""
        return trails_to_regions(self, flip=self.source_format != "FITS")

    def plot(self, frame: FrameLike | None = None, *, ax: Axes | None = None) -> Axes:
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
    """Return one or several kinds of trail as a set, or raise a ValueError for any that is none."""
    kinds = {kinds} if isinstance(kinds, str) else set(kinds)
    unknown = kinds.difference(KINDS)
    if unknown:
        raise ValueError(f"Got the kinds {sorted(unknown)}; expected some of {', '.join(KINDS)}.")
    return kinds
