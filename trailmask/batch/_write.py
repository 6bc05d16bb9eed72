"""Write a frame's mask extensions: after a copy of its bytes, or in a file of their own."""

from __future__ import annotations

import io
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from astropy.io import fits

from trailmask.io import BLOCK, OWN_NAMES, FrameFile, companion
from trailmask.utils import atomic_path

Extensions = dict[int, dict[str, bytes]]  # by the index of their image, and then by name


def serialise_hdu(hdu: Any) -> bytes:
    buffer = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(buffer, output_verify="silentfix+ignore", checksum=True)
    return buffer.getvalue()[BLOCK:]


def write_copy(frame: FrameFile, new: Extensions, output: Path) -> None:
    """Copy every HDU byte for byte: astropy would scale or quantise the pixels again."""
    file = frame.stored
    assert file is not None
    # An old extension gives its place to the new one, so that no HDU changes its number.
    replaced = {
        file.hdus.index(old): new[index].pop(name, b"")
        for index in new
        for name in {*new[index], *OWN_NAMES}
        if (old := companion(file.hdus, name, index)) is not None
    }
    with atomic_path(output.resolve()) as temporary, temporary.open("wb") as raw:
        with file.wrapper(raw, "wb") if file.wrapper else nullcontext(raw) as stream:
            for position in range(len(file.hdus)):
                stream.writelines([replaced[position]] if position in replaced else file.chunks(position))
            stream.writelines(data for extensions in new.values() for data in extensions.values())
            stream.write(file.tail())
        if output == frame.path:
            shutil.copymode(output, temporary)


def write_mask_file(frame: FrameFile, new: Extensions, output: Path) -> None:
    primary = fits.PrimaryHDU(header=frame.mask_file_header(output))
    primary.header.set("EXTEND", True, after="NAXIS")
    with atomic_path(output) as temporary, temporary.open("wb") as stream:
        stream.write(primary.header.tostring().encode())
        stream.writelines(data for extensions in new.values() for data in extensions.values())
