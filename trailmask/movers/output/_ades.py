"""Write movers in ADES, the Minor Planet Center's Astrometry Data Exchange Standard, version 2022."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

import numpy as np
from astropy import units as u
from astropy.table import Row, Table
from astropy.time import Time

from trailmask import __version__
from trailmask.movers.output._link import check_sky_positions, make_object_name
from trailmask.utils import atomic_path

# XML elements in order, each a tag with its text or its children.
_Fields: TypeAlias = Sequence[tuple[str, "str | _Fields"]]

_PACKED_DESIGNATION = re.compile(
    r"""[0-9A-Za-z]\d{4} | ~\w{4}                       # numbered minor planets
    | \d{4}[PCDXAI] | [JSUNME]\d{3}S                    # numbered comets and natural satellites
    | (PL|T[123])S\d{4}                                 # surveys
    | _\w{6} | [PCDXAIS]?[I-L]\d\d[A-Z]\w\d\w           # provisional designations
    """,
    re.VERBOSE,
)
_TRACKLET_NAME = re.compile(r"[-A-Za-z0-9_]{1,8}")
_PERSON = r"[^|]{1,100}"
_MAX_REMARK_LENGTH = 200
_MAGNITUDES_PER_FRACTION = 1.0857  # 2.5 / ln 10


@dataclass(frozen=True)
class AdesOptions:
    """What an ADES file says beside the measurements, as `write_ades` documents it.

    Making one raises a ValueError for anything that ADES can't hold, so it can be done before a search.
    """

    station: str
    submitter: str
    aperture: u.Quantity | float
    design: str
    detector: str
    catalogue: str
    zero_point: float | None
    band: str | None
    measurers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 0.005 <= self.aperture_metres < 100:
            raise ValueError(f"Got an aperture of {self.aperture_metres:g} m; expected 0.005 to 100.")
        _check_text("station", self.station, r"[A-Za-z0-9]{3,4}")
        _check_text("submitter", self.submitter, _PERSON)
        _check_text("design", self.design, r"[^|]{1,35}")
        _check_text("detector", self.detector, r"CCD|CMO")
        _check_text("catalogue", self.catalogue, r"[.A-Za-z0-9_]{1,8}")
        for name in self.measurers:
            _check_text("measurer", name, _PERSON)
        if (self.zero_point is None) != (self.band is None):
            raise ValueError("Magnitudes need both zero_point and band.")
        if self.band is not None:
            _check_text("band", self.band, r"[A-Za-z0-9]{1,3}")

    @property
    def aperture_metres(self) -> float:
        return u.Quantity(self.aperture, u.m).value


def write_ades(
    movers: Table,
    path: str | os.PathLike,
    *,
    station: str,
    submitter: str,
    aperture: u.Quantity | float,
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

    Examples
    --------
    >>> from pathlib import Path
    >>> from trailmask.movers import find_movers, write_ades
    >>> from trailmask.simulate import make_series
    >>> frames = make_series([(100, 120, 20, -10, 2000)], frames=6)
    >>> movers = find_movers(frames, "40 arcsec/h", implants=0)
    >>> write_ades(movers, "asteroid.xml", station="G37", submitter="A. Observer", aperture=0.4)
    >>> Path("asteroid.xml").read_text("utf-8").count("<optical>")
    3
    """
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it.")
    names = [measurers] if isinstance(measurers, str) else list(measurers)
    options = AdesOptions(station, submitter, aperture, design, detector, catalogue, zero_point, band, names)
    write_observations(Table(movers), Path(path), options)


def write_observations(movers: Table, path: Path, options: AdesOptions) -> None:
    """Write the file of `write_ades`, in place of any that exists."""
    check_sky_positions(movers)
    if not len(movers):
        raise ValueError("There are no movers to write.")
    observations = []
    for row, (name, remarks) in zip(movers, _name_tracklets(movers)):
        photometry = _format_photometry(row, options)
        for astrometry in _format_astrometry(row):
            fields = [("trkSub", name), ("mode", options.detector), ("stn", options.station)]
            fields += [*astrometry, ("astCat", options.catalogue), *photometry]
            if remarks:
                fields.append(("remarks", remarks))
            observations.append(("optical", fields))

    root = ElementTree.Element("ades", version="2022")
    block = ElementTree.SubElement(root, "obsBlock")
    _add_elements(block, [("obsContext", _format_context(options)), ("obsData", observations)])
    ElementTree.indent(root)
    with atomic_path(path) as temporary:
        ElementTree.ElementTree(root).write(temporary, "UTF-8", xml_declaration=True)


def _check_text(field: str, text: str, pattern: str) -> None:
    if not (isinstance(text, str) and text.strip() and text.isprintable() and re.fullmatch(pattern, text)):
        raise ValueError(f"Got {field}={text!r}; ADES takes text of the form {pattern}.")


def _add_elements(parent: ElementTree.Element, fields: _Fields) -> None:
    for tag, content in fields:
        element = ElementTree.SubElement(parent, tag)
        if isinstance(content, str):
            element.text = content
        else:
            _add_elements(element, content)


def _format_context(options: AdesOptions) -> _Fields:
    telescope = [
        ("design", options.design),
        ("aperture", f"{options.aperture_metres:.3f}"),
        ("detector", options.detector),
    ]
    return [
        ("observatory", [("mpcCode", options.station)]),
        ("submitter", [("name", options.submitter)]),
        ("measurers", [("name", name) for name in options.measurers or [options.submitter]]),
        ("telescope", telescope),
        ("software", [("objectDetection", f"trailmask {__version__}")]),
    ]


def _name_tracklets(movers: Table) -> Iterator[tuple[str, str]]:
    """Each row's name and remarks. Rows of one object keep one name."""
    given = [""] * len(movers)
    if "name" in movers.colnames:
        given = [str(name) for name in np.ma.filled(movers["name"], "")]
    unused = (name for name in map(make_object_name, count(1)) if name not in given)
    replacements: dict[str, str] = {}
    for name in given:
        if not name:
            yield next(unused), ""
        elif _TRACKLET_NAME.fullmatch(name) and not _PACKED_DESIGNATION.fullmatch(name):
            yield name, ""
        else:
            if name not in replacements:
                replacements[name] = next(unused)
            plain = re.sub(r"[^ -{}~]", "?", name)  # printable ASCII, without the bar
            yield replacements[name], f"named {plain[:_MAX_REMARK_LENGTH]}"


def _format_astrometry(row: Row) -> Iterator[list[tuple[str, str]]]:
    """The fields of each sub-stack's position."""
    names = ("obs_mjd", "obs_ra", "obs_dec", "obs_ra_err", "obs_dec_err")
    columns = [np.ma.filled(row[name], np.nan) if name in row.colnames else np.nan for name in names]
    for mjd, ra, dec, ra_error, dec_error in zip(*np.broadcast_arrays(*columns)):
        if not np.isfinite([mjd, ra, dec]).all():
            continue
        fields = [
            ("obsTime", Time(mjd, format="mjd", precision=2).isot + "Z"),
            ("ra", f"{round(ra, ndigits=6) % 360:.6f}"),
            ("dec", f"{dec:.6f}"),
        ]
        # One without the other passes the schema, but not the Minor Planet Center.
        if 0 < ra_error < 999 and 0 < dec_error < 999:
            fields.append(("rmsRA", f"{max(ra_error, 0.001):.3f}"))
            fields.append(("rmsDec", f"{max(dec_error, 0.001):.3f}"))
        yield fields


def _format_photometry(row: Row, options: AdesOptions) -> list[tuple[str, str]]:
    if options.zero_point is None or options.band is None or row["contaminated"] or not row["flux"] > 0:
        return []
    magnitude = options.zero_point - 2.5 * np.log10(row["flux"])
    if not -5 <= magnitude <= 35:  # the schema's range
        raise ValueError(f"zero_point={options.zero_point} gives a magnitude of {magnitude:.1f}.")
    error = np.clip(_MAGNITUDES_PER_FRACTION * row["flux_err"] / row["flux"], 0.01, 9)
    return [("mag", f"{magnitude:.2f}"), ("rmsMag", f"{error:.2f}"), ("band", options.band)]
