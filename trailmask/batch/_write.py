"""Write a frame's mask extensions: after a copy of its bytes, or in a file of their own."""

from __future__ import annotations

import io
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from astropy.io import fits
from astropy.io.fits.hdu.base import ExtensionHDU

from trailmask.io import BLOCK, OWN_NAMES, FrameFile, companion

Extensions = dict[int, dict[str, bytes]]  # by the index of their image, and then by name


def serialise_hdu(hdu: ExtensionHDU) -> bytes:
    """Return an extension as it is stored, which takes far less memory than its pixels."""
    buffer = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(buffer, output_verify="silentfix+ignore", checksum=True)
    return buffer.getvalue()[BLOCK:]


def write_copy(frame: FrameFile, extensions: Extensions, path: Path) -> None:
    """Write a FITS frame's HDUs byte for byte, with new extensions, and compressed as the frame is.

    astropy would scale or quantise the pixels again.
    """
    file = frame.stored
    assert file is not None
    # An old extension gives its place to the new one, so that no HDU changes its number.
    replacements = {}
    appended = []
    for index, by_name in extensions.items():
        for name in dict.fromkeys([*by_name, *OWN_NAMES]):
            old = companion(file.hdus, name, index)
            if old is None:
                appended.append(by_name.get(name, b""))
            else:
                replacements[file.hdus.index(old)] = by_name.get(name, b"")

    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("wb"))
        if file.wrapper:
            stream = stack.enter_context(file.wrapper(stream, "wb"))
        for position in range(len(file.hdus)):
            if position in replacements:
                stream.write(replacements[position])
            else:
                stream.writelines(file.chunks(position))
        stream.writelines(appended)
        stream.write(file.tail())


def write_mask_file(header: fits.Header, extensions: Extensions, path: Path) -> None:
    """Write the extensions after an empty primary HDU that has the cards of `header`."""
    primary = fits.PrimaryHDU(header=header)
    primary.header.set("EXTEND", True, after="NAXIS")
    with path.open("wb") as stream:
        stream.write(primary.header.tostring().encode())
        for by_name in extensions.values():
            stream.writelines(by_name.values())
