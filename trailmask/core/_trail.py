"""One detected trail."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from trailmask.imaging import band_around, distances_to_edge, line_length, points_at, zoom_points

_EDGE_EXTENSION = 20  # half-widths; enough for a trail that meets the edge at 3°


@dataclass(frozen=True, eq=False, repr=False)
class Trail:
    """A trail in one frame.

    Brightnesses are in the frame's own unit, and for a colour frame are the mean of its planes.
    To make a trail of your own, give the first three arguments.

    Parameters
    ----------
    points : array_like
        The centre line, as N × 2 positions (x, y) that count from 0.
    widths : float or array_like
        The mask's full width in pixels: one value, or one for each of several equal steps from the first
        point to the last. See `width_at`.
    shape : tuple of int
        The frame's rows and columns.
    fwhm : float
        The full width of the light at half its peak, in pixels.
    snr : float
        The signal-to-noise ratio of the whole trail.
    score : float
        The probability that this is a trail.
    probabilities : dict
        The probability of each kind: ``"satellite"``, ``"meteor"`` and ``"aircraft"``.
    brightness : `~numpy.ndarray`
        The flux per pixel of length, in equal steps from the first point to the last.
    flux_err : float
        The standard error of `flux`.
    surface_brightness, surface_brightness_err : float
        The typical value of a pixel on the centre line, above the sky, and its standard error.
    width_capped : bool
        Whether the mask stops at its limit of 16 FWHM although the light goes further.

    Examples
    --------
    >>> from trailmask import Trail
    >>> trail = Trail([(10, 20), (90, 20)], widths=5, shape=(50, 100))
    >>> trail.length, int(trail.to_mask()[:, 50].sum())
    (80.0, 5)
    """

    points: np.ndarray
    widths: np.ndarray
    shape: tuple[int, int]
    fwhm: float = np.nan
    snr: float = np.nan
    score: float = np.nan
    probabilities: dict[str, float] = field(default_factory=dict)
    brightness: np.ndarray = field(default_factory=lambda: np.full(1, np.nan))
    flux_err: float = np.nan
    surface_brightness: float = np.nan
    surface_brightness_err: float = np.nan
    width_capped: bool = False

    def __post_init__(self) -> None:
        points = np.array(self.points, float)
        widths = np.array(self.widths, float, ndmin=1)
        is_line = points.ndim == 2 and points.shape[1] == 2 and np.isfinite(points).all()
        if not is_line or line_length(points) == 0:
            raise ValueError(f"A trail needs two or more different, finite (x, y) points; got {points}.")
        if not (np.isfinite(widths) & (widths > 0)).all():
            raise ValueError(f"A trail's widths must be positive; got {widths}.")
        # The class is frozen.
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "widths", widths)
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def kind(self) -> str:
        """The likeliest of ``"satellite"``, ``"meteor"`` and ``"aircraft"``; ``"unknown"`` if not judged."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default="unknown")

    @cached_property
    def width(self) -> float:
        """The mask's typical full width, in pixels."""
        return float(np.median(self.widths))

    @property
    def length(self) -> float:
        """The length of the centre line, in pixels."""
        return line_length(self.points)

    @property
    def angle(self) -> float:
        """The direction from end to end, in degrees from the x axis towards the y axis (0 to 180)."""
        dx, dy = self.points[-1] - self.points[0]
        return float(np.degrees(np.arctan2(dy, dx)) % 180)

    @property
    def flux(self) -> float:
        """The sum of the trail's light inside the frame."""
        return float(self.brightness.mean() * self.length)

    def width_at(self, along: np.ndarray) -> np.ndarray:
        """Return the mask's full width at distances from the first point, all in pixels.

        Each of ``widths`` holds at the middle of its step, and the width is linear between those.
        """
        step = self.length / len(self.widths)
        middles = (np.arange(len(self.widths)) + 0.5) * step
        return np.interp(along, middles, self.widths)

    def to_mask(self) -> np.ndarray:
        """Return a 2-D boolean array that is `True` on this trail."""
        mask = np.zeros(self.shape, bool)
        rows, columns, _ = self.mask_pixels()
        mask[rows, columns] = True
        return mask

    def mask_pixels(self, margin: float = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pixels of the mask as a list, which is faster than `to_mask` in a large frame.

        Parameters
        ----------
        margin : float, optional
            Pixels up to this far outside the mask are listed too.

        Returns
        -------
        rows, columns : `~numpy.ndarray`
            Their indices.
        distances : `~numpy.ndarray`
            How far outside the mask each lies, in pixels; 0 or less inside it.
        """
        half_width = self.widths.max() / 2 + margin
        points, added = self.extend_to_edges(half_width)
        band = band_around(points, half_width, self.shape)
        along = band.along - added[0]
        past_end = np.maximum(0, np.maximum(-band.along, along - self.length - added[1]))
        widths = self.width_at(along) if np.ptp(self.widths) else self.widths[0]
        distances = np.sqrt(band.across**2 + past_end**2) - widths / 2
        is_near = distances <= margin
        return band.rows[is_near], band.columns[is_near], distances[is_near]

    def extend_to_edges(self, half_width: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre line, carried on past any edge of the frame that it ends on.

        A trail that leaves the frame at a slant still lights it after its centre has gone.

        Parameters
        ----------
        half_width : float
            How far to each side the trail is to be followed, in pixels.

        Returns
        -------
        points : (N, 2) `~numpy.ndarray`
            The longer line.
        added : (2,) `~numpy.ndarray`
            The length added at each end, in pixels.
        """
        is_on_edge = distances_to_edge(self.points[[0, -1]], self.shape) < 0.5
        added = np.where(is_on_edge, _EDGE_EXTENSION * half_width, 0)
        points = self.points.copy()
        points[[0, -1]] = points_at(self.points, np.array([-added[0], self.length + added[1]]))
        return points, added

    def __repr__(self) -> str:
        ends = " to ".join(f"({x:.0f}, {y:.0f})" for x, y in self.points[[0, -1]])
        return f"<Trail: {self.kind} from {ends}, {self.width:.1f} px wide, S/N {self.snr:.0f}>"


def zoom_trail(trail: Trail, factor: float, shape: tuple[int, ...]) -> Trail:
    """Return a trail in an image of (rows, columns) that has `factor` times as many pixels a side."""
    rows, columns = shape
    return replace(
        trail,
        points=zoom_points(trail.points, factor),
        widths=trail.widths * factor,
        fwhm=trail.fwhm * factor,
        shape=(rows, columns),
    )
