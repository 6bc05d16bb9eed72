"""The FITS extensions that hold masks and trails. ``docs/format.rst`` defines them."""

from __future__ import annotations

from typing import Any

import numpy as np
from astropy import units as u
from astropy.io import fits

from trailmask import __version__
from trailmask._bits import BIT_CARD, is_bitmask
from trailmask._ccddata import FORMAT_VERSION
from trailmask._labels import KINDS
from trailmask._pixels import on_every_plane
from trailmask._trail import Trail
from trailmask._trails import Trails
from trailmask.io._hdus import companion, version_of

OWN_NAMES = ("TRAILMASK", "TRAILS", "PREMASK")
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


def stored_mask(hdus: fits.HDUList, index: int) -> np.ndarray | None:
    """The values of an image's MASK extension, in the image's shape."""
    hdu, shape = companion(hdus, "MASK", index), hdus[index].shape
    if hdu is None:
        return None
    if not hdu.is_image or np.prod(hdu.shape) == 0 or not _fits_image(hdu.shape, shape):
        raise ValueError(f"its MASK extension doesn't match the image's shape {shape}")
    return hdu.data.reshape(shape) if hdu.data.size == np.prod(shape) else _spread(hdu.data, shape)


def users_mask(hdus: fits.HDUList, index: int) -> np.ndarray | None:
    """The MASK extension as it would be without trailmask, with any later edits kept."""
    mask, trail = stored_mask(hdus, index), own_extension(hdus, "TRAILMASK", index)
    if mask is None or trail is None:
        return mask
    before = own_extension(hdus, "PREMASK", index)
    on_trail, value = _spread(trail.data != 0, mask.shape), trail.header["TRAILVAL"]
    now, then = mask[on_trail], 0 if before is None else before.data[on_trail]
    mask = mask.copy()
    mask[on_trail] = (
        now ^ (now & value) | (then & value) if is_bitmask(mask) else np.where(now == value, then, now)
    )
    return mask


def make_extensions(
    hdus: fits.HDUList, index: int, trails: Trails, before: np.ndarray | None, bit: int | None, origin: str
) -> list[Any]:
    """MASK, TRAILMASK, TRAILS and, if the user had masked anything, PREMASK."""
    trail, shape = trails.to_mask(), hdus[index].shape
    old = companion(hdus, "MASK", index)
    value = (
        bit if bit and before is not None and is_bitmask(before) and bit <= np.iinfo(before.dtype).max else 1
    )
    on_trail = _spread(trail, shape)
    if before is None:
        mask = on_trail.view(np.uint8)
    else:
        mask = before.copy()
        now = mask[on_trail]
        mask[on_trail] = now | value if is_bitmask(mask) else np.where(now == 0, value, now)

    own = [_image("TRAILMASK", trail.view(np.uint8)), _catalogue(trails)]
    own[0].header["TRAILVAL"] = value, "value set in MASK on trails"
    if bit:
        own[0].header[BIT_CARD] = bit, "bit that marks trails in the flags"
    own[1].header["TRAILSRC"] = origin, "digest of the input and options"
    if before is not None and before.any():
        own.append(_image("PREMASK", before))
    for hdu in own:
        hdu.header["TRAILFMT"] = FORMAT_VERSION, "version of trailmask's format"
        hdu.header["TRAILVER"] = __version__, "version of trailmask"
    extensions = [_image("MASK", mask, None if old is None else old.header), *own]
    for hdu in extensions:
        hdu.ver = version_of(hdus, index)
        hdu.header["SCIHDU"] = index, "the image's HDU, counted from 0"
    return extensions


def trails_in(table: fits.BinTableHDU, wcs: Any) -> Trails:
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


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """An HDU's shape without leading axes of length 1."""
    return squeezed(shape[1:]) if len(shape) > 2 and shape[0] == 1 else shape


def _fits_image(shape: tuple[int, ...], image: tuple[int, ...]) -> bool:
    return squeezed(shape) in (squeezed(image), image[-2:])


def _spread(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return on_every_plane(plane, squeezed(shape)).reshape(shape)


def _image(name: str, data: np.ndarray, header: fits.Header | None = None) -> Any:
    if header is not None:
        header = header.copy(strip=True)
        for stale in ("CHECKSUM", "DATASUM", "BLANK"):
            header.remove(stale, ignore_missing=True)
    if not is_bitmask(data) or data.itemsize > 4:  # Rice would round or refuse these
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
