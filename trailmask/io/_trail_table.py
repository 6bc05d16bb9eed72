"""The TRAILS extension: a frame's catalogue, with each trail's centre line, widths and light curve."""

from __future__ import annotations

import numpy as np
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS

from trailmask.core import KINDS, Trail, Trails

# Each array column, and the column that says how much of each row is in use.
_LENGTH_COLUMNS = {"x": "n_points", "y": "n_points", "widths": "n_widths", "brightness": "n_brightness"}
_SCALAR_COLUMNS = ("fwhm", "snr", "score", "flux_err", "surface_brightness", "surface_brightness_err")
_FORMAT_BY_DTYPE_KIND = {"U": "9A", "b": "L", "f": "D"}


def trails_to_table(trails: Trails) -> fits.BinTableHDU:
    """Make the TRAILS extension of a frame's trails."""
    columns = []
    for name, column in trails.to_table().columns.items():
        column_format = _FORMAT_BY_DTYPE_KIND[column.dtype.kind]
        columns.append(fits.Column(name, column_format, unit=str(column.unit or ""), array=column.data))

    arrays = {
        "x": [trail.points[:, 0] for trail in trails],
        "y": [trail.points[:, 1] for trail in trails],
        "widths": [trail.widths for trail in trails],
        "brightness": [trail.brightness for trail in trails],
    }
    lengths = {}
    for name, rows in arrays.items():
        columns.append(_make_padded_column(name, rows))
        lengths[_LENGTH_COLUMNS[name]] = np.array([len(row) for row in rows], np.int32)
    columns += [fits.Column(name, "J", array=values) for name, values in lengths.items()]

    table = fits.BinTableHDU.from_columns(columns, name="TRAILS")
    table.header["SCIROWS"], table.header["SCICOLS"] = trails.shape
    if np.isfinite(trails.limit):
        table.header["TRAILLIM"] = trails.limit, "detection limit: peak of a trail above the sky"
    return table


def _make_padded_column(name: str, rows: list[np.ndarray]) -> fits.Column:
    """Pad with NaN: SExtractor 2.25 and SWarp 2.38 refuse a file with any variable-length column."""
    length = max([2, *map(len, rows)])  # astropy would read a column of length 1 as scalars
    padded = np.full((len(rows), length), np.nan)
    for padded_row, row in zip(padded, rows):
        padded_row[: len(row)] = row
    return fits.Column(name, f"{length}D", array=padded)


def table_to_trails(table: fits.BinTableHDU, wcs: WCS | None) -> Trails:
    """Read the trails in a TRAILS extension of any format version.

    Parameters
    ----------
    table : `~astropy.io.fits.BinTableHDU`
        The extension.
    wcs : `~astropy.wcs.WCS` or None
        The frame's world coordinates.

    Returns
    -------
    `~trailmask.Trails`
    """
    shape = table.header["SCIROWS"], table.header["SCICOLS"]
    trails = [_row_to_trail(row, shape) for row in table.data]
    unit = u.Unit(table.columns["flux"].unit or "")
    return Trails(trails, shape, wcs=wcs, unit=unit, limit=table.header.get("TRAILLIM", np.nan))


def _row_to_trail(row: fits.FITS_record, shape: tuple[int, int]) -> Trail:
    arrays = {}
    for name, length_column in _LENGTH_COLUMNS.items():
        # Format 1 has variable-length columns, and so no lengths.
        length = row[length_column] if length_column in row.array.names else None
        arrays[name] = np.array(row[name][:length], float)
    probabilities = {kind: float(row[f"p_{kind}"]) for kind in KINDS}
    return Trail(
        np.column_stack([arrays["x"], arrays["y"]]),
        arrays["widths"],
        shape,
        probabilities={kind: value for kind, value in probabilities.items() if np.isfinite(value)},
        brightness=arrays["brightness"],
        width_capped=bool(row["width_capped"]),
        **{name: float(row[name]) for name in _SCALAR_COLUMNS},
    )
