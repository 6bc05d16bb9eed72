"""Debayer and resample a frame on to the reference's grid, in tiles that stay in the cache."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import debayer, nanmedian
from trailmask.series._alignment import Alignment

_BAND_ROWS = 256
_TILE_COLUMNS = 512
_MESH_STEP = 16  # pixels between the points at which the map is evaluated
_MARGIN = 10  # pixels around a tile's source: 3 to resample, 5 to debayer, and 2 to fill bad pixels from
_MIN_SHIFT = 1e-3  # pixels; a frame that moves less is copied
_MAX_AREA_CHANGE = 4.0  # across the frame; a map that stretches more is extrapolated beyond its stars
_MIN_MASKED_WEIGHT = 0.05  # of a bad pixel in a new one, to mask it; its neighbours stand in below that
_MAX_SAMPLED_AREA = 1.5  # of the frame's pixels in a new one; with more, sampling would skip some
_OUTSIDE = -10.0  # a coordinate that no frame has


class Warp:
    """The resampling of one frame.

    Parameters
    ----------
    alignment : `Alignment`
        Where the frame lies.
    shape : tuple of int
        The frame's rows and columns.
    gain : float, optional
        Multiplies the values, as is needed to keep the flux when the pixels change size.
    is_bayer, pattern : optional
        Whether to debayer, and the colours as `~trailmask.imaging.debayer` takes them.
    """

    def __init__(
        self,
        alignment: Alignment,
        shape: tuple[int, int],
        *,
        gain: float = 1.0,
        is_bayer: bool = False,
        pattern: np.ndarray | None = None,
    ) -> None:
        self.shape = alignment.shape
        self.gain = gain
        self.pixel_area = alignment.pixel_area
        self._source_shape = shape
        self.is_bayer = is_bayer
        self.pattern = pattern
        # The points lie where `cv2.resize` expects them, with one more on every side.
        y, x = ((np.arange(-1, size // _MESH_STEP + 2) + 0.5) * _MESH_STEP - 0.5 for size in self.shape)
        points = np.stack(np.meshgrid(x, y), axis=-1)
        mesh = alignment.to_frame(points.reshape(-1, 2)).reshape(points.shape)
        self._is_unmoved = bool(np.abs(mesh - points).max() < _MIN_SHIFT)
        self._mesh = np.where(_is_folded(mesh)[..., None], np.nan, mesh).astype(np.float32)

    def count_planes(self, planes: np.ndarray) -> int:
        """Return how many planes a (plane, row, column) frame has once it is resampled."""
        return 3 if self.is_bayer and self.pattern is not None else len(planes)

    def split_rows(self) -> list[slice]:
        """Return the bands of the new grid that `resample` takes."""
        return [
            slice(top, min(top + _BAND_ROWS, self.shape[0])) for top in range(0, self.shape[0], _BAND_ROWS)
        ]

    def resample(self, planes: np.ndarray, bad: np.ndarray | None, rows: slice) -> np.ndarray:
        """Return one band of the new grid as float32 (plane, row, column), with NaN where it has no value.

        ``bad`` has the shape of ``planes``. No light of a bad, NaN or infinite pixel reaches the result.
        """
        # With the rows first, a spool takes the band without a copy.
        band = np.empty((rows.stop - rows.start, self.count_planes(planes), self.shape[1]), np.float32)
        band = band.swapaxes(0, 1)
        for left in range(0, self.shape[1], _TILE_COLUMNS):
            columns = slice(left, min(left + _TILE_COLUMNS, self.shape[1]))
            self._resample_tile(planes, bad, self._locate(rows, columns), band[:, :, columns])
        if self.gain != 1:
            band *= np.float32(self.gain)
        return band

    def interpolate(self, plane: np.ndarray) -> np.ndarray:
        """Resample a (row, column) array bilinearly, as suits a mask or a variance. It is NaN outside."""
        x, y = self._locate(slice(0, self.shape[0]), slice(0, self.shape[1]))
        moved = self._remap(plane.astype(np.float32), x, y, cv2.INTER_LINEAR)
        moved[self._is_outside(x, y)] = np.nan
        return moved

    def move_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the new pixels that `resample` would leave out for the bad ones of a (row, column) mask."""
        return self.interpolate(mask) > _MIN_MASKED_WEIGHT

    def _locate(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """The frame's x and y at each pixel of a tile, whose corner is a multiple of the mesh's step."""
        part = self._mesh[
            rows.start // _MESH_STEP : rows.stop // _MESH_STEP + 3,
            columns.start // _MESH_STEP : columns.stop // _MESH_STEP + 3,
        ]
        coordinates = []
        for axis in range(2):
            fine = cv2.resize(part[..., axis], None, fx=_MESH_STEP, fy=_MESH_STEP)
            cv2.patchNaNs(fine, _OUTSIDE)
            fine = fine[_MESH_STEP:, _MESH_STEP:]
            coordinates.append(fine[: rows.stop - rows.start, : columns.stop - columns.start])
        return coordinates[0], coordinates[1]

    def _is_outside(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        height, width = self._source_shape
        return (x < -0.5) | (y < -0.5) | (x > width - 0.5) | (y > height - 0.5)

    def _remap(
        self, plane: np.ndarray, x: np.ndarray, y: np.ndarray, kernel: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        return cv2.remap(
            plane, x, y, cv2.INTER_NEAREST if self._is_unmoved else kernel, out, cv2.BORDER_REPLICATE
        )

    def _resample_tile(
        self,
        planes: np.ndarray,
        bad: np.ndarray | None,
        coordinates: tuple[np.ndarray, np.ndarray],
        out: np.ndarray,
    ) -> None:
        x, y = coordinates
        outside = self._is_outside(x, y)
        if outside.all():
            out[...] = np.nan
            return
        rows, columns = _find_span(y), _find_span(x)
        x, y = x - np.float32(columns.start), y - np.float32(rows.start)
        source = planes[:, rows, columns].astype(np.float32, order="C")
        is_bad = ~np.isfinite(source)
        if bad is not None:
            is_bad |= bad[:, rows, columns] != 0

        masks = []
        for index in np.flatnonzero(is_bad.any(axis=(1, 2))):
            _fill_from_neighbours(source[index], is_bad[index], step=2 if self.is_bayer else 1)
            weights = self._remap(is_bad[index].astype(np.float32), x, y, cv2.INTER_LINEAR)
            masks.append((out if self.is_bayer else out[index], weights > _MIN_MASKED_WEIGHT))
        if self.is_bayer:
            source = debayer(source[0], self.pattern)
        # Colour planes are interpolated already, so a smaller kernel loses nothing, in a quarter of the time.
        kernel = cv2.INTER_LANCZOS4 if len(source) == 1 else cv2.INTER_CUBIC
        for plane, result in zip(source, out):
            if self.pixel_area > _MAX_SAMPLED_AREA:
                # The variance that makes one of the frame's pixels as wide as a new one.
                plane = cv2.GaussianBlur(plane, (0, 0), np.sqrt((self.pixel_area - 1) / 12))
            self._remap(plane, x, y, kernel, result)
        for result, mask in masks:
            np.copyto(result, np.nan, where=mask)
        if outside.any():
            np.copyto(out, np.nan, where=outside)


def _find_span(coordinates: np.ndarray) -> slice:
    """The source pixels that a tile needs along one axis. An even start keeps the Bayer pattern."""
    first = max(int(coordinates.min()) - _MARGIN, 0)
    return slice(first - first % 2, int(coordinates.max()) + _MARGIN)


def _is_folded(mesh: np.ndarray) -> np.ndarray:
    along_rows, along_columns = np.gradient(mesh, axis=(0, 1))
    areas = along_rows[..., 0] * along_columns[..., 1] - along_rows[..., 1] * along_columns[..., 0]
    ratios = areas / np.median(areas)
    return (ratios > _MAX_AREA_CHANGE) | (ratios < 1 / _MAX_AREA_CHANGE)


def _fill_from_neighbours(plane: np.ndarray, is_bad: np.ndarray, *, step: int) -> None:
    """Give each bad pixel the median of the good ones of its colour around it, or else of the whole tile."""
    np.copyto(plane, np.nan, where=is_bad)
    rows, columns = np.divmod(np.flatnonzero(is_bad), plane.shape[1])
    down, right = step * (np.indices((3, 3)).reshape(2, -1) - 1)
    neighbours = np.pad(plane, step, constant_values=np.nan)[
        rows[:, None] + down + step, columns[:, None] + right + step
    ]
    values = nanmedian(neighbours)
    is_deep = np.isnan(values)
    if is_deep.any():
        levels = np.array(
            [[nanmedian(plane[y::step, x::step].ravel()) for x in range(step)] for y in range(step)]
        )
        values[is_deep] = np.nan_to_num(levels)[rows[is_deep] % step, columns[is_deep] % step]
    plane[rows, columns] = values
