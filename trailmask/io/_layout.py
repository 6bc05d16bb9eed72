"""The index of a file: its science images, and the extensions that belong to each."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from astropy.io import fits

from trailmask.io._hdu_names import ROLE_CARDS, is_ancillary, is_sky
from trailmask.io._values import get_text

Hdu: TypeAlias = Any  # astropy's HDU classes have no public base class

_ANCILLARY_VERSION = 1000  # plus its index: the EXTVER for an ancillary plane that a user chose to search
_IMAGE_WORD = re.compile(r"^(SCI|IMAGE|IM|DATA)|(SCI|IMAGE|DATA)(?=\d*$)")


@dataclass
class Layout:
    """The index of a file's HDUs, by their places in it."""

    length: int
    science: list[int]
    versions: dict[int, int]  # for each image, the EXTVER that trailmask gives to its extensions
    extensions: dict[int, dict[str, int]]  # for each image, its extensions by name


class _Pair(NamedTuple):
    image: int
    name: str
    extension: int


def is_image(hdu: Hdu) -> bool:
    """Whether an HDU has pixels along two axes or more."""
    return bool(hdu.is_image) and len(hdu.shape) >= 2 and all(hdu.shape)


def get_layout(hdus: fits.HDUList) -> Layout:
    """Index a file once, and keep that with it: a mosaic is asked about each of its images in turn."""
    layout = vars(hdus).get("_trailmask_layout")
    if layout is None or layout.length != len(hdus):
        layout = vars(hdus)["_trailmask_layout"] = _make_layout(hdus)
    return layout


def _make_layout(hdus: fits.HDUList) -> Layout:
    images = [index for index, hdu in enumerate(hdus) if is_image(hdu)]
    if any(hdus[index].name == "SCI" for index in images):
        numbered = [index for index in images if hdus[index].name in ("SCI", "PRIMARY")]
        science = numbered
    else:
        numbered = [index for index in images if not is_ancillary(hdus[index].header)]
        # A file of nothing else, such as a master flat named FLAT, is still read.
        science = [index for index in numbered if is_sky(hdus[index].header)] or numbered
    versions = {index: _ANCILLARY_VERSION + index for index in range(len(hdus))}
    versions.update(_number_images(hdus, numbered))

    # trailmask's extensions are numbered among more images than a pipeline's are.
    others = sorted(set(range(len(hdus))).difference(science))
    written = [index for index in others if "SCIHDU" in hdus[index].header]
    native = [index for index in others if "SCIHDU" not in hdus[index].header]
    pairs = [
        *_pair_by_chip_name(hdus, science, native),
        *_pair_by_version(hdus, _number_images(hdus, science), native),
        *_pair_written(hdus, versions, numbered, written),
    ]
    extensions: dict[int, dict[str, int]] = defaultdict(dict)
    for pair in pairs:
        extensions[pair.image][pair.name] = pair.extension
    return Layout(len(hdus), science, versions, dict(extensions))


def _number_images(hdus: fits.HDUList, images: list[int]) -> dict[int, int]:
    """Each image's own EXTVER if those all differ, and otherwise its place among them, from 1."""
    versions = [int(hdus[index].ver) for index in images]
    if len(set(versions)) < len(images):
        versions = list(range(1, len(images) + 1))
    return dict(zip(images, versions))


def _group_by_name(hdus: fits.HDUList, indices: list[int]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for index in indices:
        if name := get_text(hdus[index].header, *ROLE_CARDS).upper():
            groups[name].append(index)
    return groups


def _pair_by_version(hdus: fits.HDUList, versions: dict[int, int], extensions: list[int]) -> list[_Pair]:
    """Pair extensions with images by EXTVER, or in order if it is left out."""
    images = {version: image for image, version in versions.items()}
    pairs = []
    for name, group in _group_by_name(hdus, extensions).items():
        if len(group) == len(versions) and len({hdus[index].ver for index in group}) == 1:
            pairs += [_Pair(image, name, index) for image, index in zip(versions, group)]
            continue
        for index in reversed(group):  # so that the first of two alike is the one kept
            if hdus[index].ver in images:
                pairs.append(_Pair(images[hdus[index].ver], name, index))
    return pairs


def _pair_written(
    hdus: fits.HDUList, versions: dict[int, int], numbered: list[int], extensions: list[int]
) -> list[_Pair]:
    """Pair trailmask's extensions with images."""
    images = {version: image for image, version in versions.items()}
    pairs = []
    for name, group in _group_by_name(hdus, extensions).items():
        for index in reversed(group):
            version = hdus[index].ver
            if len(group) == len(numbered) == 1 and version < _ANCILLARY_VERSION:
                pairs.append(_Pair(numbered[0], name, index))  # one chip, taken out of a mosaic
            elif version in images:
                pairs.append(_Pair(images[version], name, index))
    return pairs


def _pair_by_chip_name(hdus: fits.HDUList, science: list[int], extensions: list[int]) -> list[_Pair]:
    """Pair ``CCD1.DQ`` with ``CCD1`` or ``CCD1.SCI``, and ``DQ1`` with ``SCI1``, under the name ``.DQ``."""
    chips = {_IMAGE_WORD.sub("", hdus[image].name.upper()).strip("._- "): image for image in science}
    chips.update({hdus[image].name.upper(): image for image in science})
    chips.pop("", None)
    pairs = []
    for index in extensions:
        name = hdus[index].name.upper()
        for pattern in (r"(?P<chip>.+)[._ -](?P<role>[A-Z]+)", r"(?P<role>[A-Z]+)[._ -]?(?P<chip>.+)"):
            match = re.fullmatch(pattern, name)
            if match and match["chip"] in chips:
                pairs.append(_Pair(chips[match["chip"]], "." + match["role"], index))
    return pairs
