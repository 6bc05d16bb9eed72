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
from trailmask.io._layout import Hdu

PLANES_CARD = "OWNHASH"
Extensions = dict[int, list[Hdu]]  # by the index of their image


def merge_masks(hdus: fits.HDUList, masks: fits.HDUList, indices: list[int]) -> fits.HDUList:
    """Return a frame's HDUs with the extensions of some images taken from a mask file or a copy.

    That file has the frame's MASK and DQ planes as they were when it was written. Bad pixels that the
    user has since added to either file are kept.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
        The frame. It is not changed.
    masks : `~astropy.io.fits.HDUList`
        The mask file or copy.
    indices : list of int
        The images' HDUs in the frame.
    """
    stored: Extensions = {index: [] for index in indices}
    for hdu in masks:
        if hdu.name in REWRITTEN_NAMES and hdu.header.get("SCIHDU") in stored:
            stored[hdu.header["SCIHDU"]].append(hdu)
    merged = _replace_extensions(hdus, stored)
    outdated = [index for index in indices if _has_other_planes(hdus, merged, index)]
    if not outdated:
        return merged
    planes = {index: _update_planes(hdus, merged, index) for index in outdated}
    unmasked = _replace_extensions(merged, planes)
    return _replace_extensions(unmasked, {index: _mark_trails(unmasked, merged, index) for index in outdated})


def _has_other_planes(hdus: fits.HDUList, merged: fits.HDUList, index: int) -> bool:
    """Whether the frame's MASK or DQ is no longer what the other file was written from."""
    has_planes = any(companion(hdus, name, index) is not None for name in USER_PLANES)
    if not has_planes or own_extension(merged, "TRAILMASK", index) is None:
        return False
    is_masked_in_place = companion(hdus, "TRAILMASK", index) is not None
    return is_masked_in_place or digest_user_planes(hdus, index) != _get_planes_digest(merged, index)


def _get_planes_digest(hdus: fits.HDUList, index: int) -> str | None:
    table = own_extension(hdus, "TRAILS", index)
    return None if table is None else table.header.get(PLANES_CARD)


def _update_planes(hdus: fits.HDUList, merged: fits.HDUList, index: int) -> list[Hdu]:
    """The image's MASK and DQ without trails, and with the bad pixels of both files."""
    # If nobody has edited the other file the frame alone counts, so bad pixels can be taken away too.
    is_edited = digest_user_planes(merged, index) != _get_planes_digest(merged, index)
    planes = []
    for name in USER_PLANES:
        own_hdu = companion(hdus, name, index)
        other_hdu = companion(merged, name, index)
        plane = users_plane(hdus, name, index)
        if plane is None:
            plane = users_plane(merged, name, index)
        elif is_edited and other_hdu is not own_hdu:
            plane = _unite(plane, users_plane(merged, name, index))
        if plane is not None:
            planes.append(_make_plane(plane, like=other_hdu if own_hdu is None else own_hdu))
    return planes


def _mark_trails(unmasked: fits.HDUList, merged: fits.HDUList, index: int) -> list[Hdu]:
    """The extensions that would have been written for the trails of `merged` with these planes."""
    table: Any = own_extension(merged, "TRAILS", index)
    trail_plane: Any = own_extension(merged, "TRAILMASK", index)
    extensions = make_extensions(
        unmasked,
        index,
        table_to_trails(table, None),
        trail_plane.data != 0,
        trail_plane.header.get(BIT_CARD),
        trail_plane.header.get("TRAILDQ"),
        origin="",
    )
    return [table, *(hdu for hdu in extensions if hdu.name != "TRAILS")]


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


def _replace_extensions(hdus: fits.HDUList, extensions: Extensions) -> fits.HDUList:
    """Put new extensions in place of the old. Of our own, none stays, and no image changes its number."""
    positions = {id(hdu): position for position, hdu in enumerate(hdus)}
    merged = list(hdus)
    for index, new_hdus in extensions.items():
        by_name = {hdu.name: hdu for hdu in new_hdus}
        for name in dict.fromkeys([*by_name, *OWN_NAMES]):
            old = companion(hdus, name, index)
            if old is not None:
                merged[positions[id(old)]] = by_name.get(name, fits.ImageHDU())
            elif name in by_name:
                merged.append(by_name[name])
    return fits.HDUList(merged)
