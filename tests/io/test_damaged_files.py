"""Damage anywhere in a file gives an error that names it, or the frame as it was."""

import bz2
import gzip
import warnings

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import LINE, with_trails

DATA = with_trails(LINE, shape=(160, 160)).astype(np.uint16)


def plain(path):
    fits.writeto(
        path,
        DATA,
        fits.Header({"OBJECT": "M 31", "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": 1e-4}),
    )


def packed(module):
    def write(path):
        plain(path.with_name("whole.fits"))
        path.write_bytes(module.compress(path.with_name("whole.fits").read_bytes()))

    return write


def masked(path):
    plain(path)
    trailmask.mask_files(path, None)


WRITERS = {
    "a.fits": plain,
    "masked.fits": masked,
    "a.fits.fz": lambda path: fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(DATA)]).writeto(path),
    "a.fits.gz": packed(gzip),
    "a.fits.bz2": packed(bz2),
    "a.tif": lambda path: tifffile.imwrite(path, DATA, compression="zlib"),
    "a.png": lambda path: Image.fromarray(DATA).save(path),
    "a.jpg": lambda path: Image.fromarray((DATA // 8).astype(np.uint8)).save(path),
}


def read_or_refuse(path):
    with warnings.catch_warnings(action="ignore"):
        try:
            return trailmask.read(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and len(str(error)) > len(str(path)) + 8


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused_or_whole(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole, content = trailmask.read(path), path.read_bytes()
    refused = 0
    for size in np.random.default_rng(0).integers(len(content), size=25):
        path.write_bytes(content[:size])
        if (ccd := read_or_refuse(path)) is None:
            refused += 1
        else:
            assert np.array_equal(ccd.data, whole.data)
    assert refused >= 15


@pytest.mark.parametrize("name", WRITERS)
def test_a_corrupted_file_raises_nothing_but_a_named_error(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    content, rng = path.read_bytes(), np.random.default_rng(1)
    headers = [
        0,
        *(start for start in range(0, len(content), 2880) if content.startswith(b"XTENSION", start)),
    ]
    refused = 0
    for attempt in range(60):
        start = rng.choice(headers) + rng.integers(1600) if attempt % 3 else rng.integers(len(content))
        damage = bytes(rng.integers(*[(0, 256), (48, 58)][attempt % 2], rng.integers(1, 30), np.uint8))
        path.write_bytes((content[:start] + damage + content[start + len(damage) :])[: len(content)])
        refused += read_or_refuse(path) is None
    assert refused
