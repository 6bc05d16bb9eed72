"""Write a stack as FITS or TIFF, whole or not at all."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from astropy.io import fits
from astropy.table import Table
from PIL import Image

from trailmask.core import FlaggedCCDData, as_planes
from trailmask.imaging import nan_to_zero
from trailmask.io import STACK_CARD, decoding, get_row_order, get_source_format
from trailmask.night.output._preview import MAX_SIDE, render_preview, tile_previews
from trailmask.night.output._table import table_to_hdu, write_csv
from trailmask.utils import atomic_path

_PREVIEW_SUFFIX = ".preview.jpg"
_TABLE_SUFFIX = ".frames.csv"
_SOFTWARE = "trailmask stack"
_JPEG_QUALITY = 92
_WHITE_LEVEL = 65535.0  # adu
_JPEG_WHITE_LEVEL = 255.0
_MAX_SCALED_PEAK = 4.0


class StackPaths(NamedTuple):
    """Where one stack's files go."""

    stack: Path
    preview: Path | None = None
    table: Path | None = None

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> StackPaths:
        """Return the paths of a stack that comes with its preview and its table."""
        return cls(*(folder / f"{name}{suffix}" for suffix in (".fits", _PREVIEW_SUFFIX, _TABLE_SUFFIX)))

    def list_all(self) -> list[Path]:
        """List the files that will be written."""
        return [path for path in self if path is not None]


def is_tiff(path: Path) -> bool:
    """Return whether a file is named as a TIFF file."""
    return path.suffix.lower() in (".tif", ".tiff")


def is_own_picture(path: Path) -> bool:
    """Return whether a file is a preview or a TIFF stack that this package wrote."""
    with suppress(OSError, ValueError), decoding():  # a damaged file is named when it is read
        if path.name.endswith(_PREVIEW_SUFFIX):
            with Image.open(path) as picture:
                return picture.info.get("comment") == _SOFTWARE.encode()
        if is_tiff(path):
            with tifffile.TiffFile(path) as file:
                return file.pages.first.software == _SOFTWARE
    return False


def write_stack(
    stacks: Iterable[tuple[int, FlaggedCCDData]],
    paths: StackPaths,
    *,
    n_detectors: int,
    tabulate: Callable[[], Table],
) -> None:
    """Write a stack, holding only one detector in memory.

    Parameters
    ----------
    stacks : iterable of (int, `~trailmask.FlaggedCCDData`)
        Each detector's number, from 0, with its stack. There is at least one.
    paths : StackPaths
    n_detectors : int
        With more than one, each goes to a ``SCI`` extension, and has the same version as its other planes.
    tabulate : callable
        Gives the table of the frames, once all are stacked.
    """
    previews = []
    preview_side = MAX_SIDE // math.ceil(math.sqrt(n_detectors))

    def preview_each() -> Iterator[tuple[int, FlaggedCCDData]]:
        for detector, stack in stacks:
            if paths.preview:
                previews.append(render_preview(stack, preview_side))
            yield detector, stack

    with atomic_path(paths.stack) as temporary:
        if is_tiff(paths.stack):
            [(_, stack)] = preview_each()
            _write_tiff(stack, temporary)
        elif n_detectors == 1:
            [(_, stack)] = preview_each()
            _write_fits([*stack.to_hdu(), table_to_hdu(tabulate())], temporary)
        else:
            _write_mosaic(preview_each(), tabulate, temporary)
    if paths.preview:
        with atomic_path(paths.preview) as temporary:
            picture = Image.fromarray(tile_previews(previews))
            picture.save(temporary, quality=_JPEG_QUALITY, subsampling="4:4:4", comment=_SOFTWARE)
    if paths.table:
        write_csv(tabulate(), paths.table)


def _write_fits(hdus: list, path: Path) -> None:
    fits.HDUList(hdus).writeto(path, output_verify="silentfix+warn", checksum=True)


def _write_mosaic(
    stacks: Iterable[tuple[int, FlaggedCCDData]], tabulate: Callable[[], Table], path: Path
) -> None:
    for detector, stack in stacks:
        if not path.exists():
            primary = fits.PrimaryHDU()
            primary.header.append(stack.meta.cards[STACK_CARD])
            _write_fits([primary], path)
        science, *others = stack.to_hdu()
        for hdu in [fits.ImageHDU(science.data, science.header, name="SCI"), *others]:
            hdu.ver = detector + 1
            _append_hdu(hdu, path)
    _append_hdu(table_to_hdu(tabulate()), path)


def _append_hdu(hdu: fits.ImageHDU | fits.BinTableHDU, path: Path) -> None:
    with fits.open(path, mode="append", memmap=False, checksum=True) as hdus:
        hdu.verify("silentfix+warn")
        hdu.add_checksum()
        hdus.append(hdu)


def _write_tiff(stack: FlaggedCCDData, path: Path) -> None:
    """As 32-bit floats from 0 to 1, which is what picture editors, Siril and PixInsight expect."""
    planes = nan_to_zero(as_planes(stack.data).astype(np.float32, copy=False))
    peak = float(planes.max())
    white = _JPEG_WHITE_LEVEL if get_source_format(stack.meta) == "JPEG" else _WHITE_LEVEL
    # A flat can lift stars above the camera's white, and frames from 0 to 1 are scaled already.
    white = max(peak, white if peak > _MAX_SCALED_PEAK else 1.0)
    planes /= white
    if get_row_order(stack.meta) == "BOTTOM-UP":
        planes = planes[:, ::-1]
    is_grey = len(planes) == 1
    tifffile.imwrite(
        path,
        planes[0] if is_grey else np.moveaxis(planes, 0, -1),
        photometric="minisblack" if is_grey else "rgb",
        description=f"1.0 stands for {white!r} {stack.unit}",
        software=_SOFTWARE,
        metadata=None,
    )
