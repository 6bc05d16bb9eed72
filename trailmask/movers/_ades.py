"""Write movers in the Minor Planet Center's ADES format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from astropy import units as u
from astropy.table import Table
from astropy.time import Time

from trailmask import __version__
from trailmask.movers._link import object_name, require_positions
from trailmask.utils import atomic_path

_PACKED = re.compile(
    r"[0-9A-Za-z]\d{4}|~\w{4}|\d{4}[PCDXAI]|[JSUNME]\d{3}S|(PL|T[123])S\d{4}|_\w{6}|[PCDXAIS]?[I-L]\d\d[A-Z]\w\d\w"
)
_PATTERNS = {
    "station": r"[A-Za-z0-9]{3,4}",
    "catalogue": r"[.A-Za-z0-9_]{1,8}",
    "detector": r"CCD|CMO",
    "band": r"[A-Za-z0-9]{1,3}",
    "design": r"[^|]{1,35}",
}


def write_ades(
    movers: Table,
    path: str | os.PathLike,
    *,
    station: str,
    submitter: str,
    aperture: Any,
    design: str = "reflector",
    detector: str = "CCD",
    catalogue: str = "UNK",
    measurers: Iterable[str] = (),
    zero_point: float | None = None,
    band: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write two or three positions of each mover, from separate sub-stacks, as ADES XML. Nothing is sent.

    Parameters
    ----------
    movers : `~astropy.table.Table`
        Rows from `find_movers` or `link_movers`. Implants are refused. A ``name`` column is used, but a name
        that ADES can't hold, or that resembles a packed designation, is replaced and goes into the remarks.
    path : path-like
        The file to write.
    station : str
        The observatory's MPC code.
    submitter : str
        Your name, as in ``"A. Observer"``.
    aperture : `~astropy.units.Quantity` or float
        The telescope's, in metres if it has no unit.
    design, detector : str, optional
        The telescope's design, and ``"CCD"`` or ``"CMO"`` (for CMOS).
    catalogue : str, optional
        The star catalogue behind the frames' WCS, such as ``"Gaia3"``.
    measurers : iterable of str, optional
        The default is the submitter.
    zero_point, band : optional
        The magnitude of one unit of flux, and its band. With both, magnitudes are written, except for
        contaminated rows.
    overwrite : bool, optional
        Whether to replace a file.
    """
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it.")
    context = ades_context(station, submitter, aperture, design, detector, measurers)
    _checked("catalogue", catalogue)
    if (zero_point is None) != (band is None) or (band is not None and not _checked("band", band)):
        raise ValueError("Magnitudes need both zero_point and band.")
    if not len(movers := require_positions(Table(movers))):
        raise ValueError("There are no movers to write.")

    root = ElementTree.Element("ades", version="2022")
    block = ElementTree.SubElement(root, "obsBlock")
    _add(block, "obsContext", context)
    data = ElementTree.SubElement(block, "obsData")
    for row, (name, remarks) in zip(movers, _names(movers)):
        light = _light(row, zero_point, band)
        for position in _positions(row):
            fields = [
                ("trkSub", name),
                ("mode", detector),
                ("stn", station),
                *position,
                ("astCat", catalogue),
            ]
            _add(data, "optical", fields + light + [("remarks", remarks)] * bool(remarks))
    ElementTree.indent(root)
    with atomic_path(Path(path)) as temporary:
        ElementTree.ElementTree(root).write(temporary, "UTF-8", xml_declaration=True)


def ades_context(
    station: str, submitter: str, aperture: Any, design: str, detector: str, measurers: Iterable[str] = ()
) -> list:
    metres = u.Quantity(aperture, u.m).value
    if not 0.005 <= metres < 100:
        raise ValueError(f"Got an aperture of {metres:g} m; expected 0.005 to 100.")
    measurers = [measurers] if isinstance(measurers, str) else list(measurers) or [submitter]
    telescope = [
        ("design", _checked("design", design)),
        ("aperture", f"{metres:.3f}"),
        ("detector", _checked("detector", detector)),
    ]
    return [
        ("observatory", [("mpcCode", _checked("station", station))]),
        ("submitter", [("name", _checked("submitter", submitter))]),
        ("measurers", [("name", _checked("measurer", name)) for name in measurers]),
        ("telescope", telescope),
        ("software", [("objectDetection", f"trailmask {__version__}")]),
    ]


def _checked(field: str, text: str) -> str:
    pattern = _PATTERNS.get(field, r"[^|]{1,100}")
    if not (isinstance(text, str) and text.strip() and text.isprintable() and re.fullmatch(pattern, text)):
        raise ValueError(f"Got {field}={text!r}; ADES takes text of the form {pattern}.")
    return text


def _add(parent: ElementTree.Element, tag: str, content: str | list) -> None:
    element = ElementTree.SubElement(parent, tag)
    if isinstance(content, str):
        element.text = content
    else:
        for child in content:
            _add(element, *child)


def _names(movers: Table) -> Iterator[tuple[str, str]]:
    """Each row's name and remarks. Rows of one object keep one name."""
    given = (
        [str(name) for name in np.ma.filled(movers["name"], "")]
        if "name" in movers.colnames
        else [""] * len(movers)
    )
    fresh = (name for name in map(object_name, count(1)) if name not in given)
    renamed: dict[str, str] = {}
    for name in given:
        if not name:
            yield next(fresh), ""
        elif re.fullmatch(r"[-A-Za-z0-9_]{1,8}", name) and not _PACKED.fullmatch(name):
            yield name, ""
        else:
            renamed[name] = renamed.get(name) or next(fresh)
            yield renamed[name], "named " + re.sub(r"[^ -{}~]", "?", name)[:200]


def _positions(row: Any) -> Iterator[list[tuple[str, str]]]:
    names = ("obs_mjd", "obs_ra", "obs_dec", "obs_ra_err", "obs_dec_err")
    columns = [np.ma.filled(row[name], np.nan) if name in row.colnames else np.nan for name in names]
    for mjd, ra, dec, *errors in zip(*np.broadcast_arrays(*columns)):
        if np.isfinite([mjd, ra, dec]).all():
            time = Time(mjd, format="mjd", precision=2).isot + "Z"
            fields = [("obsTime", time), ("ra", f"{round(ra, 6) % 360:.6f}"), ("dec", f"{dec:.6f}")]
            # One without the other passes the schema, but not the Minor Planet Center.
            if all(0 < error < 999 for error in errors):
                fields += [
                    (tag, f"{max(error, 0.001):.3f}") for tag, error in zip(("rmsRA", "rmsDec"), errors)
                ]
            yield fields


def _light(row: Any, zero_point: float | None, band: str | None) -> list[tuple[str, str]]:
    if zero_point is None or band is None or row["contaminated"] or not row["flux"] > 0:
        return []
    if not -5 <= (magnitude := zero_point - 2.5 * np.log10(row["flux"])) <= 35:
        raise ValueError(f"zero_point={zero_point} gives a magnitude of {magnitude:.1f}.")
    error = np.clip(1.0857 * row["flux_err"] / row["flux"], 0.01, 9)
    return [("mag", f"{magnitude:.2f}"), ("rmsMag", f"{error:.2f}"), ("band", band)]
