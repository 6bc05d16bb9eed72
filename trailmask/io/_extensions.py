"""The FITS extensions that hold masks and trails. ``docs/format.rst`` defines them."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits

from trailmask import __version__
from trailmask.core import (
    BIT_CARD,
    FORMAT_VERSION,
    KINDS,
    Trail,
    Trails,
    check_bit,
    is_bitmask,
    on_every_plane,
)
from trailmask.io._hdus import companion, squeezed, version_of
from trailmask.io._keywords import ORIGIN_CARD

OWN_NAMES = ("TRAILMASK", "TRAILS", "PREMASK", "PREDQ")
REWRITTEN_NAMES = ("MASK", "DQ", *OWN_NAMES)
_VALUE_CARDS = {"MASK": "TRAILVAL", "DQ": "TRAILDQ"}  # what a trail sets in each plane
_ARRAYS = ("x", "y", "widths", "brightness")
_SCALARS = ("fwhm", "snr", "score", "flux_err", "surface_brightness", "surface_brightness_err")


def own_extension(hdus: fits.HDUList, name: str, index: int) -> Any:
    """One of trailmask's extensions of an image HDU, or None."""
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
    """The values of an image's MASK or DQ extension, in the image's shape."""
    hdu, shape = companion(hdus, name, index), hdus[index].shape
    if hdu is None:
        return None
    if not hdu.header["NAXIS"] and "PIXVALUE" in hdu.header:  # how Hubble's files store a constant plane
        return np.full(shape, hdu.header["PIXVALUE"], np.int16)
    if not hdu.is_image or not _fits_image(hdu.shape, shape):
        if name == "DQ":
            return None
        raise ValueError(f"its MASK extension doesn't match the image's shape {shape}")
    return hdu.data.reshape(shape) if hdu.data.size == np.prod(shape) else _spread(hdu.data, shape)


def users_plane(hdus: fits.HDUList, name: str, index: int) -> np.ndarray | None:
    """The MASK or DQ plane as it would be without trailmask, with any later edits kept."""
    plane, trail = stored_plane(hdus, name, index), own_extension(hdus, "TRAILMASK", index)
    if plane is None or trail is None or not (value := trail.header.get(_VALUE_CARDS[name])):
        return plane
    before = own_extension(hdus, f"PRE{name}", index)
    on_trail = _spread(trail.data != 0, plane.shape)
    plane, now, then = plane.copy(), plane[on_trail], 0 if before is None else before.data[on_trail]
    plane[on_trail] = (
        now ^ (now & value) | (then & value) if is_bitmask(plane) else np.where(now == value, then, now)
    )
    return plane


def make_extensions(
    hdus: fits.HDUList,
    index: int,
    trails: Trails,
    mask: np.ndarray,
    bit: int | None,
    dq_bit: int | None,
    origin: str,
) -> list[Any]:
    """MASK, TRAILMASK and TRAILS; DQ if it changes; and a copy of what the user had in those two."""
    own = [_image("TRAILMASK", mask.view(np.uint8)), _catalogue(trails)]
    cards = own[0].header
    if bit:
        cards[BIT_CARD] = bit, "bit that marks trails in the flags"
    own[1].header[ORIGIN_CARD] = origin, "digest of the input and options"

    planes = {name: users_plane(hdus, name, index) for name in _VALUE_CARDS}
    if dq_bit and not is_bitmask(planes["DQ"]):
        raise ValueError(f"HDU {index} has no integer DQ plane to take the bit")
    fits_mask = bit and is_bitmask(plane := planes["MASK"]) and bit <= np.iinfo(plane.dtype).max
    values = {"MASK": bit if fits_mask else 1, "DQ": dq_bit}
    earlier = own_extension(hdus, "TRAILMASK", index)
    shared = []
    for name, before in planes.items():
        if value := values[name]:
            cards[_VALUE_CARDS[name]] = value, f"value set in {name} on trails"
            if before is not None and before.any():
                own.append(_image(f"PRE{name}", before))
        elif earlier is None or _VALUE_CARDS[name] not in earlier.header:
            continue
        old = companion(hdus, name, index)
        marked = _marked(before, _spread(mask, hdus[index].shape), value or 0)
        # Pipelines that read DQ expect it to stay uncompressed.
        compress = name == "MASK" or isinstance(old, fits.CompImageHDU)
        shared.append(_image(name, marked, None if old is None else old.header, compress))
    for hdu in own:
        hdu.header["TRAILFMT"] = FORMAT_VERSION, "version of trailmask's format"
        hdu.header["TRAILVER"] = __version__, "version of trailmask"
    for hdu in shared + own:
        hdu.ver = version_of(hdus, index)
        hdu.header["SCIHDU"] = index, "the image's HDU, counted from 0"
    return shared + own


def _marked(plane: np.ndarray | None, on_trail: np.ndarray, value: int) -> np.ndarray:
    if plane is None:
        return on_trail.view(np.uint8)
    plane, now = plane.copy(), plane[on_trail]
    if value:
        plane[on_trail] = (
            now | check_bit(value, plane.dtype) if is_bitmask(plane) else np.where(now == 0, value, now)
        )
    return plane


def table_to_trails(table: fits.BinTableHDU, wcs: Any) -> Trails:
    shape = table.header["SCIROWS"], table.header["SCICOLS"]
    trails = [
        Trail(
            np.column_stack([row["x"], row["y"]]),
            row["widths"],
            shape,
            probabilities={kind: float(row[f"p_{kind}"]) for kind in KINDS if np.isfinite(row[f"p_{kind}"])},
            brightness=np.array(row["brightness"], float),
            width_capped=bool(row["width_capped"]),
            **{name: float(row[name]) for name in _SCALARS},
        )
        for row in table.data
    ]
    unit = u.Unit(table.columns["flux"].unit or "")
    return Trails(trails, shape, wcs=wcs, unit=unit, limit=table.header.get("TRAILLIM", np.nan))


def _fits_image(shape: tuple[int, ...], image: tuple[int, ...]) -> bool:
    return squeezed(shape) in (squeezed(image), image[-2:])


def _spread(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return on_every_plane(plane, squeezed(shape)).reshape(shape)


def _image(name: str, data: np.ndarray, header: fits.Header | None = None, compress: bool = True) -> Any:
    if header is not None:
        header = header.copy(strip=True)
        for stale in ("CHECKSUM", "DATASUM", "BLANK", "PIXVALUE", "NPIX1", "NPIX2"):
            header.remove(stale, ignore_missing=True)
    if not compress or not is_bitmask(data) or data.itemsize > 4:  # Rice would round or refuse these
        return fits.ImageHDU(data, header, name)
    # Tall tiles compress many times faster than astropy's default of single rows.
    tile = (*(1,) * (data.ndim - 2), min(256, data.shape[-2]), data.shape[-1])
    return fits.CompImageHDU(np.ascontiguousarray(data), header, name, "RICE_1", tile)


def _catalogue(trails: Trails) -> fits.BinTableHDU:
    columns = [
        fits.Column(
            name,
            {"U": "9A", "b": "L", "f": "D"}[column.dtype.kind],
            str(column.unit or ""),
            array=column.data,
        )
        for name, column in trails.to_table().columns.items()
    ]
    arrays = np.empty((len(_ARRAYS), len(trails)), object)
    for i, trail in enumerate(trails):
        for j, values in enumerate([*trail.points.T, trail.widths, trail.brightness]):
            arrays[j, i] = values
    columns += [fits.Column(name, "PD()", array=values) for name, values in zip(_ARRAYS, arrays)]
    hdu = fits.BinTableHDU.from_columns(columns, name="TRAILS")
    hdu.header["SCIROWS"], hdu.header["SCICOLS"] = trails.shape
    if np.isfinite(trails.limit):
        hdu.header["TRAILLIM"] = trails.limit, "detection limit: peak of a trail above the sky"
    return hdu
