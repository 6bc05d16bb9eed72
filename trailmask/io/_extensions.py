"""The FITS extensions that hold masks and trails. ``docs/format.rst`` defines them."""

from __future__ import annotations

import numpy as np
from astropy.io import fits
from astropy.io.fits.hdu.base import ExtensionHDU

from trailmask import __version__
from trailmask.core import BIT_CARD, FORMAT_VERSION, Trails, check_bit, is_bitmask, on_every_plane
from trailmask.io._hdus import companion, get_extver, squeezed
from trailmask.io._keywords import ORIGIN_CARD
from trailmask.io._plane_storage import Storage, make_plane_hdu
from trailmask.io._trail_bit import choose_trail_value
from trailmask.io._trail_table import table_to_trails, trails_to_table

__all__ = [
    "OWN_NAMES",
    "REWRITTEN_NAMES",
    "make_extensions",
    "own_extension",
    "stored_plane",
    "table_to_trails",
    "users_plane",
]

OWN_NAMES = ("TRAILMASK", "TRAILS", "PREMASK", "PREDQ", "TRAILPAD")
REWRITTEN_NAMES = ("MASK", "DQ", *OWN_NAMES)
_VALUE_CARDS = {"MASK": "TRAILVAL", "DQ": "TRAILDQ"}  # in TRAILMASK: what trails set in each plane


def own_extension(hdus: fits.HDUList, name: str, index: int) -> ExtensionHDU | None:
    """Find one of the extensions that trailmask wrote for an image.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    name : str
        One of `OWN_NAMES`.
    index : int
        The image's HDU.

    Raises
    ------
    ValueError
        If another program wrote an extension of this name, or a later trailmask did.
    """
    hdu = companion(hdus, name, index)
    if hdu is None:
        return None
    version = hdu.header.get("TRAILFMT")
    if not isinstance(version, int):
        raise ValueError(f"its {name} extension was not written by trailmask")
    if version > FORMAT_VERSION:
        raise ValueError(f"its {name} extension has format {version}; upgrade trailmask to read it")
    return hdu


def stored_plane(hdus: fits.HDUList, name: str, index: int) -> np.ndarray | None:
    """Read an image's MASK or DQ extension as it is stored, trails included.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
    name : {"MASK", "DQ"}
    index : int
        The image's HDU.

    Returns
    -------
    ndarray or None
        In the shape of the image's HDU.
    """
    hdu = companion(hdus, name, index)
    if hdu is None:
        return None
    shape = hdus[index].shape
    if not hdu.header["NAXIS"] and "PIXVALUE" in hdu.header:  # how Hubble's files store a constant plane
        return np.full(shape, hdu.header["PIXVALUE"], np.int16)
    if hdu.is_image and squeezed(hdu.shape) == squeezed(shape):
        return hdu.data.reshape(shape)
    if hdu.is_image and squeezed(hdu.shape) == shape[-2:]:
        return _broadcast(hdu.data.reshape(shape[-2:]), shape)
    if name == "MASK":
        raise ValueError(f"its MASK extension doesn't match the image's shape {shape}")
    return None


def users_plane(hdus: fits.HDUList, name: str, index: int) -> np.ndarray | None:
    """Read a plane as `stored_plane` does, but without the trails. Any later edits are kept."""
    plane = stored_plane(hdus, name, index)
    trail_mask = own_extension(hdus, "TRAILMASK", index)
    if plane is None or trail_mask is None:
        return plane
    trail_value = trail_mask.header.get(_VALUE_CARDS[name])
    if not trail_value:
        return plane

    on_trail = _broadcast(trail_mask.data != 0, plane.shape)
    backup = own_extension(hdus, f"PRE{name}", index)
    original = 0 if backup is None else backup.data[on_trail]
    current = plane[on_trail]
    restored = plane.copy()
    if is_bitmask(plane):
        other_bits = current ^ (current & trail_value)
        restored[on_trail] = other_bits | (original & trail_value)
    else:
        restored[on_trail] = np.where(current == trail_value, original, current)
    return restored


def make_extensions(
    hdus: fits.HDUList,
    index: int,
    trails: Trails,
    mask: np.ndarray,
    bit: int | None,
    dq_bit: int | None,
    origin: str,
    *,
    separate: bool = True,
) -> list[ExtensionHDU]:
    """Make the extensions that record an image's trails.

    Parameters
    ----------
    hdus : `~astropy.io.fits.HDUList`
        The frame's file, which is left as it is.
    index : int
        The image's HDU.
    trails : `~trailmask.Trails`
    mask : (rows, columns) ndarray of bool
        True on the trails.
    bit, dq_bit : int or None
        The values that the user wants on trails, in the flags and in DQ.
    origin : str
        A digest of the input and the options.
    separate : bool, optional
        Whether they go into a mask file. If not, they go into the frame's own file, and are stored so
        that SExtractor, SWarp and Siril read it as they did before.

    Returns
    -------
    list of HDUs
        MASK, TRAILMASK and TRAILS; DQ if it changes; and a backup of what the user had in MASK and DQ.
    """
    storage = _choose_storage(hdus[index], separate)
    trail_mask = make_plane_hdu("TRAILMASK", mask.view(np.uint8), storage)
    if bit:
        trail_mask.header[BIT_CARD] = bit, "bit that marks trails in the flags"
    table = trails_to_table(trails)
    table.header[ORIGIN_CARD] = origin, "digest of the input and options"
    own = [trail_mask, table]
    spacers = []
    if not separate and hdus[index].header["BITPIX"] == 8:
        # Siril takes a file's images for a series of exposures, until one has another shape or type.
        spacers.append(make_plane_hdu("TRAILPAD", np.zeros(1, np.uint8), Storage.PLAIN))

    shared = []
    on_trail = _broadcast(mask, hdus[index].shape)
    for name in _list_changed_planes(hdus, index, dq_bit):
        original = users_plane(hdus, name, index)
        old = companion(hdus, name, index)
        header = fits.Header() if old is None else old.header.copy()
        value = choose_trail_value(original, header, bit) if name == "MASK" else dq_bit
        if value:
            original = _widen_to_hold(value, original)
            trail_mask.header[_VALUE_CARDS[name]] = value, f"value set in {name} on trails"
            if original is not None and original.any():
                own.append(make_plane_hdu(f"PRE{name}", original, storage))
        marked = _mark_trails(original, on_trail, value)
        shared.append(make_plane_hdu(name, marked, _choose_shared_storage(old, marked, storage), header))

    for hdu in spacers + own:
        hdu.header["TRAILFMT"] = FORMAT_VERSION, "version of trailmask's format"
        hdu.header["TRAILVER"] = __version__, "version of trailmask"
    extensions = spacers + shared + own
    for hdu in extensions:
        hdu.ver = get_extver(hdus, index)
        hdu.header["SCIHDU"] = index, "the image's HDU, counted from 0"
    return extensions


def _list_changed_planes(hdus: fits.HDUList, index: int, dq_bit: int | None) -> list[str]:
    """MASK, and DQ if it is to gain trails or to lose those of an earlier run."""
    if dq_bit:
        plane = stored_plane(hdus, "DQ", index)
        if not is_bitmask(plane):
            raise ValueError(f"HDU {index} has no integer DQ plane to take the bit")
        check_bit(dq_bit, plane.dtype)
        return ["MASK", "DQ"]
    earlier = own_extension(hdus, "TRAILMASK", index)
    if earlier is not None and _VALUE_CARDS["DQ"] in earlier.header:
        return ["MASK", "DQ"]
    return ["MASK"]


def _choose_storage(image: fits.PrimaryHDU | fits.ImageHDU, separate: bool) -> Storage:
    if separate:
        return Storage.RICE
    # A program that reads the image also copes with compressed planes after it.
    return Storage.RICE_AS_TABLE if isinstance(image, fits.CompImageHDU) else Storage.PLAIN


def _choose_shared_storage(old: ExtensionHDU | None, plane: np.ndarray, storage: Storage) -> Storage:
    """A pipeline finds its own plane stored as it left it, unless that is what SExtractor refuses."""
    if old is None or storage is Storage.RICE:
        return storage
    if not isinstance(old, fits.CompImageHDU):
        return Storage.PLAIN
    is_from_format_1 = storage is Storage.PLAIN and "SCIHDU" in old.header
    return storage if plane.itemsize == 1 or is_from_format_1 else Storage.RICE


def _widen_to_hold(value: int, plane: np.ndarray | None) -> np.ndarray | None:
    """The same bits in a wider type, if a pipeline has left none of its own type free."""
    if not is_bitmask(plane) or value <= np.iinfo(plane.dtype).max:
        return plane
    unsigned = plane.astype(f"u{plane.itemsize}")  # or a sign bit would spread into the new bits
    return unsigned.astype(np.int32 if value <= np.iinfo(np.int32).max else np.int64)


def _mark_trails(plane: np.ndarray | None, on_trail: np.ndarray, value: int | None) -> np.ndarray:
    if plane is None:
        return on_trail.view(np.uint8)
    if not value:
        return plane
    if not is_bitmask(plane):
        return np.where(on_trail & (plane == 0), plane.dtype.type(value), plane)
    marked = plane.copy()
    marked[on_trail] |= value
    return marked


def _broadcast(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only view of a 2-D plane in the shape of an HDU."""
    return on_every_plane(plane, squeezed(shape)).reshape(shape)
