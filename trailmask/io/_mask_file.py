"""Mask one FITS file: copy its bytes, and add the extensions."""

from __future__ import annotations

import hashlib
import io
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from trailmask import __version__
from trailmask._bits import check_bit, is_bitmask
from trailmask._extras import require
from trailmask._find import find_trails
from trailmask._labels import KINDS
from trailmask._trails import Trails, check_kinds
from trailmask.detect._network import Network, model_files
from trailmask.io._atomic import atomic_path
from trailmask.io._extensions import OWN_NAMES, make_extensions, own_extension, trails_in, users_mask
from trailmask.io._fits_file import BLOCK, FitsFile, open_fits
from trailmask.io._hdus import HduKey, choose, companion
from trailmask.io._read import read_image
from trailmask.io._regions import write_regions


@dataclass(frozen=True)
class Options:
    hdus: list[HduKey] | None = None
    kinds: tuple[str, ...] = KINDS
    bit: int | None = None
    model: Path | None = None
    threads: int | None = None
    overwrite: bool = False
    regions: bool = False

    def __post_init__(self) -> None:
        check_kinds(self.kinds)
        if self.bit is not None:
            check_bit(self.bit)
        if self.regions:
            require("regions", "all")
        Network(model_files(self.model)[0])


@dataclass(frozen=True)
class Outcome:
    """The trails of each image, by its HDU's index, and whether an earlier output was kept."""

    trails: dict[int, Trails]
    kept: bool = False


def mask_file(source: Path, output: Path, options: Options) -> Outcome:
    """Write `source` with its masks to `output`, which may be `source` itself."""
    outcome = _mask_fits(source, output, options)
    for index, trails in outcome.trails.items() if options.regions else ():
        path = output.with_name(
            f"{output.name}.reg" if len(outcome.trails) == 1 else f"{output.name}.{index}.reg"
        )
        # A region file that exists may hold somebody's corrections.
        if options.overwrite or not path.exists():
            write_regions(trails, path)
    return outcome


def _mask_fits(source: Path, output: Path, options: Options) -> Outcome:
    with open_fits(source) as file:
        indices = choose(file.hdus, options.hdus)
        origin = _origin(file, indices, options)
        if output.exists() and not options.overwrite:
            if earlier := _earlier_trails(output, indices, origin):
                return Outcome(earlier, kept=True)
            if output != source:
                raise FileExistsError(
                    f"{output} exists and came from another input or other options; use --overwrite"
                )

        found, new = {}, {}
        for index in indices:
            before = users_mask(file.hdus, index)
            ccd = read_image(file.hdus, index, before)
            if options.bit and is_bitmask(ccd.flags):
                check_bit(options.bit, ccd.flags.dtype)
            trails = find_trails(ccd, kinds=options.kinds, model=options.model, threads=options.threads)
            found[index] = trails
            extensions = make_extensions(file.hdus, index, trails, before, options.bit, origin)
            new[index] = {hdu.name: _serialised(hdu) for hdu in extensions}
            del file.hdus[index].data  # a mosaic is held one image at a time
        _write(file, new, source, output)
    return Outcome(found)


def _write(file: FitsFile, new: dict[int, dict[str, bytes]], source: Path, output: Path) -> None:
    """Copy every HDU byte for byte: astropy would scale or quantise the pixels again."""
    # An old extension gives its place to the new one, so that no HDU changes its number.
    replaced = {
        file.hdus.index(old): new[index].pop(name, b"")
        for index in new
        for name in ("MASK", *OWN_NAMES)
        if (old := companion(file.hdus, name, index)) is not None
    }
    with atomic_path(output.resolve()) as temporary, temporary.open("wb") as raw:
        with file.wrapper(raw, "wb") if file.wrapper else nullcontext(raw) as stream:
            for position in range(len(file.hdus)):
                stream.writelines([replaced[position]] if position in replaced else file.chunks(position))
            stream.writelines(data for extensions in new.values() for data in extensions.values())
            stream.write(file.tail())
        if output == source:
            shutil.copymode(source, temporary)


def _serialised(hdu: Any) -> bytes:
    buffer = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(buffer, output_verify="silentfix+ignore", checksum=True)
    return buffer.getvalue()[BLOCK:]


def _origin(file: FitsFile, indices: list[int], options: Options) -> str:
    """A digest of all that decides the output. Masking a file doesn't change it."""
    digest = hashlib.sha256(repr((__version__, indices, sorted(options.kinds), options.bit)).encode())
    for path in model_files(options.model):
        digest.update(path.read_bytes())
    ours = {id(companion(file.hdus, name, index)) for index in indices for name in ("MASK", *OWN_NAMES)}
    for position, hdu in enumerate(file.hdus):
        for chunk in file.chunks(position) if id(hdu) not in ours else ():
            digest.update(chunk)
    for index in indices:
        if (mask := users_mask(file.hdus, index)) is not None and mask.any():
            digest.update(np.ascontiguousarray(mask, mask.dtype.newbyteorder("<")).data)
    return digest.hexdigest()[:32]


def _earlier_trails(output: Path, indices: list[int], origin: str) -> dict[int, Trails] | None:
    try:
        with open_fits(output) as file:
            tables = [own_extension(file.hdus, "TRAILS", index) for index in indices]
            if any(table is None or table.header["TRAILSRC"] != origin for table in tables):
                return None
            return {index: trails_in(table, None) for index, table in zip(indices, tables)}
    except ValueError:
        return None
