"""Lay the masks that another file holds over a frame's own HDUs."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy.io import fits

from trailmask.core import BIT_CARD, is_bitmask
from trailmask.io._digests import USER_PLANES, digest_user_planes
from trailmask.io._extensions import (
    OWN_NAMES,
    REWRITTEN_NAMES,
    make_extensions,
    own_extension,
    table_to_trails,
    users_plane,
)
from trailmask.io._hdus import companion

PLANES_CARD = "OWNHASH"


def merge_masks(hdus: fits.HDUList, masks: fits.HDUList, index: int) -> fits.HDUList:
    """Return a frame's HDUs with one image's extensions taken from a mask file or a copy.

    That file has the frame's MASK and DQ planes as they were when it was written. Bad pixels that the
    user has since added to either file are kept.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
        The frame. It is not changed.
    masks : `~astropy.io.fits.HDUList`
        The mask file or copy.
    index : int
        The image's HDU in the frame.
    """
    extensions = [hdu for hdu in masks if hdu.name in REWRITTEN_NAMES and hdu.header.get("SCIHDU") == index]
    merged = _replace_extensions(_blank_extensions(hdus, OWN_NAMES, index), extensions, index)
    table = own_extension(merged, "TRAILS", index)
    trail_plane = own_extension(merged, "TRAILMASK", index)
    if trail_plane is None or all(companion(hdus, name, index) is None for name in USER_PLANES):
        return merged
    planes_when_written = table.header.get(PLANES_CARD)
    is_masked_in_place = companion(hdus, "TRAILMASK", index) is not None
    if digest_user_planes(hdus, index) == planes_when_written and not is_masked_in_place:
        return merged

    # If nobody has edited the other file the frame alone counts, so bad pixels can be taken away too.
    is_edited = digest_user_planes(merged, index) != planes_when_written
    planes = []
    for name in USER_PLANES:
        plane = users_plane(hdus, name, index)
        if plane is None:
            continue
        if is_edited and any(hdu.name == name for hdu in extensions):
            plane = _unite(plane, users_plane(merged, name, index))
        planes.append(_make_plane(plane, like=companion(hdus, name, index)))
    unmasked = _replace_extensions(_blank_extensions(merged, OWN_NAMES, index), planes, index)
    rebuilt = make_extensions(
        unmasked,
        index,
        table_to_trails(table, None),
        trail_plane.data != 0,
        trail_plane.header.get(BIT_CARD),
        trail_plane.header.get("TRAILDQ"),
        "",
    )
    return _replace_extensions(unmasked, [table, *(hdu for hdu in rebuilt if hdu.name != "TRAILS")], index)


def _unite(plane: np.ndarray, other: np.ndarray | None) -> np.ndarray:
    if other is None:
        return plane
    if is_bitmask(plane) and is_bitmask(other):
        return plane | other.astype(plane.dtype)
    return np.where(plane != 0, plane, other != 0).astype(plane.dtype)


def _make_plane(values: np.ndarray, *, like: Any) -> fits.ImageHDU:
    header = like.header.copy(strip=True)
    header.remove("PIXVALUE", ignore_missing=True)
    return fits.ImageHDU(values, header, name=like.name)


def _blank_extensions(hdus: fits.HDUList, names: tuple[str, ...], index: int) -> fits.HDUList:
    """Empty HDUs take their places, so that no image changes its number."""
    dropped = [companion(hdus, name, index) for name in names]
    return fits.HDUList([fits.ImageHDU() if hdu in dropped else hdu for hdu in hdus])


def _replace_extensions(hdus: fits.HDUList, extensions: list[Any], index: int) -> fits.HDUList:
    merged = list(hdus)
    for extension in extensions:
        old = companion(hdus, extension.name, index)
        if old is None:
            merged.append(extension)
        else:
            merged[merged.index(old)] = extension
    return fits.HDUList(merged)
