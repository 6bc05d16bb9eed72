"""Look up the images of a file, and their extensions."""

from __future__ import annotations

from typing import TypeAlias

from astropy.io import fits

from trailmask.core import frame_shape
from trailmask.io._layout import Hdu, get_layout, is_image

HduKey: TypeAlias = int | str | tuple[str, int]

_MAX_LISTED = 8  # HDUs named in an error message


def science_indices(hdus: fits.HDUList) -> list[int]:
    """List the HDUs that hold exposures of the sky, by their indices from 0."""
    return list(get_layout(hdus).science)


def select_hdus(hdus: fits.HDUList, keys: list[HduKey] | None) -> list[int]:
    """Find the images that a user named, or else all science images.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    keys : list of int, str or (str, int), or None
        Indices, names, or names with versions. A bare name means every HDU of that name.

    Returns
    -------
    list of int
        At least one index, in the file's order.

    Raises
    ------
    ValueError
        If there is no such image, or one is too large or is a cube.
    """
    if keys:
        indices = sorted({index for key in keys for index in _find_images(hdus, key)})
    else:
        indices = science_indices(hdus)
    if not indices:
        raise ValueError(f"no science image among its HDUs ({_list_names(hdus)})")
    for index in indices:
        frame_shape(squeezed(hdus[index].shape))
    return indices


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the leading axes of length 1 from an HDU's shape."""
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape


def get_extver(hdus: fits.HDUList, index: int) -> int:
    """Find the EXTVER for the extensions that trailmask writes for an image HDU."""
    return get_layout(hdus).versions[index]


def companion(hdus: fits.HDUList, name: str, index: int) -> Hdu | None:
    """Find the extension of an upper-case name that belongs to an image HDU, or None."""
    position = get_layout(hdus).extensions.get(index, {}).get(name)
    return None if position is None else hdus[position]


def list_companions(hdus: fits.HDUList, index: int) -> dict[str, Hdu]:
    """List the extensions that belong to an image HDU, by name. ``CCD1.DQ`` is listed as ``.DQ``."""
    return {name: hdus[position] for name, position in get_layout(hdus).extensions.get(index, {}).items()}


def _find_images(hdus: fits.HDUList, key: HduKey) -> list[int]:
    if isinstance(key, str):
        key = key.upper()
    elif isinstance(key, tuple):
        key = (key[0].upper(), key[1])
    found = []
    for index, hdu in enumerate(hdus):
        name = hdu.name.upper()
        if key in (index, name, (name, hdu.ver)):
            found.append(index)
    if not found or not all(is_image(hdus[index]) for index in found):
        raise ValueError(f"no image in HDU {key!r} (the file has {_list_names(hdus)})")
    return found


def _list_names(hdus: fits.HDUList) -> str:
    names = [f"{index} {hdu.name}" for index, hdu in enumerate(hdus)]
    if len(names) > _MAX_LISTED:
        names[_MAX_LISTED:] = ["…"]
    return ", ".join(names)
