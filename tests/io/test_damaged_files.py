"""Damage anywhere in a file gives an error that names it, or the frame as it was."""

import bz2
import gzip
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from astropy.utils.exceptions import AstropyUserWarning
from PIL import Image

import trailmask
from helpers import LINE, with_trails
from trailmask.io import open_fits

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


def declare(*shape):
    header = fits.PrimaryHDU(np.zeros([1] * len(shape), "f4")).header
    header.update({f"NAXIS{axis}": length for axis, length in enumerate(shape[::-1], start=1)})
    return header.tostring().encode()


@pytest.mark.parametrize("module", [gzip, bz2])
@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (declare(40_000, 40_000), b"\0", "32766"),
        (declare(500, 1000, 1000), b"\0", r"shape \(500, 1000, 1000\)"),
        (declare(10, 10), b"\0", "far past"),
        (declare(10, 10)[:400], b" ", "no END card"),
        (b"", b"\0", "not a FITS file"),
    ],
    ids=["too wide", "cube", "endless data", "endless header", "not FITS"],
)
def test_a_packed_file_is_refused_before_it_is_unpacked(tmp_path, module, start, filler, message):
    # A reader that went through all 100 MB would meet the broken end, and call the file truncated.
    megabyte = module.compress(filler * 2**20)
    (tmp_path / "a.fits").write_bytes(module.compress(start) + megabyte * 100 + megabyte[:20])
    with pytest.raises(ValueError, match=message):
        trailmask.read(tmp_path / "a.fits")


READ_WITH_LITTLE_MEMORY = """
import resource, sys
from trailmask import read
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for path in sys.argv[1:]:
    try:
        read(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory, and sparse files")
def test_a_frame_too_large_for_memory_is_named(tmp_path):
    paths = [tmp_path / name for name in ("a.fits", "a.fits.gz", "a.tif")]
    paths[0].write_bytes(declare(30_000, 30_000))
    os.truncate(paths[0], 2880 + 4 * 30_000**2)
    paths[1].write_bytes(gzip.compress(declare(30_000, 30_000)))
    tifffile.imwrite(paths[2], shape=(30_000, 30_000), dtype="f4")
    command = [sys.executable, "-c", READ_WITH_LITTLE_MEMORY, *paths]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for path, line in zip(paths, lines, strict=True):
        assert line.startswith(f"{path}: the frame is too large for this computer's memory")


@pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")
@pytest.mark.parametrize("name", WRITERS)
def test_nothing_stays_open_or_mapped(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    ccd = trailmask.read(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    with pytest.raises(ValueError) as failure:  # which keeps the reader's variables alive
        trailmask.read(path)
    assert ccd.shape == DATA.shape and name in str(failure.value)
    assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_threads_that_overlap_leave_the_warning_filters_alone(tmp_path):
    plain(path := tmp_path / "a.fits")
    before = list(warnings.filters)
    opened = [threading.Event(), threading.Event()]
    may_close = [threading.Event(), threading.Event()]

    def hold_open(number):
        with open_fits(path):
            opened[number].set()
            may_close[number].wait(timeout=10)
            warnings.warn("a sloppy header", AstropyUserWarning, stacklevel=1)

    with ThreadPoolExecutor(2) as pool:
        jobs = []
        for number in range(2):
            jobs.append(pool.submit(hold_open, number))
            assert opened[number].wait(timeout=10)
        with pytest.raises(AstropyUserWarning):  # the tests make warnings errors
            warnings.warn("this thread's own", AstropyUserWarning, stacklevel=1)
        for job, event in zip(jobs, may_close):  # the first to open is the first to close
            event.set()
            job.result()
    assert warnings.filters == before
