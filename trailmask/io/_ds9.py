"""Parse a DS9 region file.

The regions package can't serve: it passes over segments, vectors, projections and rulers without a word,
and knows no physical coordinates, which are DS9's default.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from trailmask.imaging import line_normals
from trailmask.io._ds9_coordinates import PIXEL_SYSTEMS, SKY_FRAMES, CoordinateMap, find_system
from trailmask.io._shapes import ANNOTATIONS, Shape, make_box, make_ellipse, parse_tags

# DS9 writes these behind a '#', to hide them from older programs. Any other shape there is a comment.
_HIDDEN_SHAPE = re.compile(
    r"#\s*([-+]?(segment|vector|projection|ruler|composite|compass|text)\s*\(\s*[-+.\d]|tile \d+\s*$)",
    re.IGNORECASE,
)
_QUOTED = r"""\{[^{}]*\}|(?<==)\s*"[^"]*"|(?<==)\s*'[^']*'"""  # a bare quote is an arcsecond or arcminute
# It ends at a semicolon or, in a composite that is written on one line, at '||' before the next shape.
_STATEMENT = re.compile(rf"(?:{_QUOTED}|\|\|(?!\s*[-+]?[a-zA-Z]+\()|[^;|])+(?:\|\|)?")
_COMMAND = re.compile(r"(?:#\s*)?(?P<sign>[-+!]?)\s*(?P<name>[a-zA-Z]\w*)(?P<rest>.*)")
_ARGUMENTS = re.compile(r"\s*\(([^()]*)\)(.*)|([^#|{()]*)([#|{].*|)")
_PROPERTY = re.compile(rf"\b(\w+)\s*=({_QUOTED}|\s*\S+)")
_COORDINATE_COUNTS = {
    "line": 4,
    "ruler": 4,
    "projection": 4,
    "vector": 2,
    "circle": 2,
    "ellipse": 2,
    "box": 2,
}
_SIZE_COUNTS = {"projection": (0, 1), "vector": (2,), "circle": (1,), "ellipse": (2, 3), "box": (2, 3)}
_MAX_LINE_THICKNESS = 1.5  # pixels: a thicker projection is a box


def parse_ds9(text: str, coordinates: CoordinateMap) -> list[Shape]:
    """Read every shape in a region file, or raise a ValueError that quotes the line at fault.

    Parameters
    ----------
    text : str
        The file's content.
    coordinates : `CoordinateMap`
        The coordinate systems of the frame that it was drawn on.

    Returns
    -------
    list of `Shape`
        In DS9's image coordinates, less 1. Text and compasses are left out.
    """
    parser = _Parser(coordinates)
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            for statement in _split_statements(line):
                parser.read_statement(statement)
        except ValueError as error:
            quote = line.strip()[:60]
            raise ValueError(f"it can't be read whole; in line {number}, {quote!r}: {error}") from error
    return parser.shapes


def _split_statements(line: str) -> Iterator[str]:
    for match in _STATEMENT.finditer(line):
        statement = match[0].strip()
        if statement.startswith("#") and not _HIDDEN_SHAPE.match(statement):
            return
        if statement:
            yield statement


class _Parser:
    """Holds what one statement passes on to the next."""

    def __init__(self, coordinates: CoordinateMap) -> None:
        self.shapes: list[Shape] = []
        self._coordinates = coordinates
        self._system = "physical"
        self._global_properties: list[tuple[str, str]] = []
        self._composite_properties: list[tuple[str, str]] = []

    def read_statement(self, statement: str) -> None:
        command = _COMMAND.fullmatch(statement)
        if command is None:
            raise ValueError("this is not DS9's region format")
        name = command["name"].lower()
        rest = command["rest"]
        if name == "global":
            self._global_properties += _parse_properties(rest)
        elif (name in PIXEL_SYSTEMS or name in SKY_FRAMES) and rest.lstrip()[:1] in ("", "#"):
            self._system = name
        elif name == "linear" or re.fullmatch(r"wcs\w", name):
            raise ValueError("save it in image coordinates, or in the frame's main WCS")
        elif name == "tile":
            if rest.strip() != "1":
                raise ValueError("it covers several detectors; save a file for each, or use sky coordinates")
        else:
            self._read_shape(name, rest, has_minus=command["sign"] in ("-", "!"))

    def _read_shape(self, name: str, rest: str, *, has_minus: bool) -> None:
        match = _ARGUMENTS.fullmatch(rest)
        if match is None:
            raise ValueError("its brackets don't match")
        words = (match[1] or match[3] or "").lower().replace(",", " ").split()
        trailer = (match[2] or match[4] or "").strip()
        if re.match(r"[-+!&*]*\s*[a-zA-Z]+\(", trailer):
            raise ValueError("put each shape on a line of its own")

        properties = self._global_properties + self._composite_properties + _parse_properties(trailer)
        if has_minus:
            properties.append(("include", "0"))
        if name == "composite":
            self._composite_properties = properties
            return
        if not trailer.startswith("||"):
            self._composite_properties = []
        if name in ANNOTATIONS:
            return

        system = find_system(words[0], self._system) if words else self._system
        name, points = self._trace_shape(name.replace("rotbox", "box"), words, system)
        tags = parse_tags(value for key, value in properties if key == "tag")
        excluded = dict(properties).get("include") == "0"
        self.shapes.append(Shape(name, points, tags, excluded, is_on_sky=system in SKY_FRAMES))

    def _trace_shape(self, name: str, words: list[str], system: str) -> tuple[str, np.ndarray]:
        """A shape's vertices, and which of `Shape`'s names it goes by."""
        points, sizes = self._split_arguments(name, words, system)
        coordinates = self._coordinates
        if name == "polygon":
            return "polygon", points
        if name == "vector":
            step = coordinates.parse_length(sizes[0], system) * coordinates.parse_direction(sizes[1], system)
            return "line", np.array([points[0], points[0] + step])
        if name == "projection" and sizes:
            # It thickens to the left of its line only.
            thickness = coordinates.parse_length(sizes[0], system)
            if abs(thickness) > _MAX_LINE_THICKNESS:
                return "polygon", np.concatenate([points, (points + thickness * line_normals(points))[::-1]])
        if name == "circle":
            radius = coordinates.parse_length(sizes[0], system)
            return "circle", make_ellipse(points[0], (2 * radius, 2 * radius), np.array([1.0, 0.0]))
        if name in ("box", "ellipse"):
            width = coordinates.parse_length(sizes[0], system, axis=0)
            height = coordinates.parse_length(sizes[1], system, axis=1)
            direction = coordinates.parse_direction(sizes[2] if len(sizes) > 2 else "0", system)
            if name == "box":
                return "polygon", make_box(points[0], (width, height), direction)
            return "polygon", make_ellipse(points[0], (2 * width, 2 * height), direction)
        return "line", points

    def _split_arguments(self, name: str, words: list[str], system: str) -> tuple[np.ndarray, list[str]]:
        """A shape's positions in pixels, and the sizes and angle that follow them."""
        if name in _COORDINATE_COUNTS:
            count = _COORDINATE_COUNTS[name]
        elif name in ("segment", "polygon"):
            min_count = 4 if name == "segment" else 6
            count = max(min_count, len(words) // 2 * 2)
        else:
            raise ValueError(f"got a {name[:40]}; draw trails as lines, boxes or polygons")
        if len(words) - count not in _SIZE_COUNTS.get(name, (0,)):
            raise ValueError(f"a {name} can't have {len(words)} numbers")
        return self._coordinates.parse_positions(words[:count], system), words[count:]


def _parse_properties(text: str) -> list[tuple[str, str]]:
    return [(key.lower(), value.strip().strip("{}\"'")) for key, value in _PROPERTY.findall(text)]
