"""acstools' two trail finders with their defaults, behind the interface of `trailmask.find_trails`."""

import logging
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from acstools import findsat_mrt as mrt_module
from acstools import satdet as satdet_module
from astropy.io import fits
from astropy.nddata import block_reduce
from measuring import best_times
from skies import light, recorded

import trailmask
from trailmask.core import grey_pixels

logging.disable(logging.INFO)
_SATDET_WIDTH = 20  # pixels. Its lines have none; this is twice the padding of its own masks
_MRT_ACCEPTED = 2  # the status of a line that passed all of its checks


def satdet(data):
    """It reads files only."""
    grey = np.nan_to_num(grey_pixels(data))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "a.fits"
        fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(grey)]).writeto(path)
        results, _ = satdet_module.detsat(str(path), chips=[1], n_processes=1, verbose=False)
    lines = [line for lines in results.values() for line in lines]
    return trailmask.Trails([trailmask.Trail(line, _SATDET_WIDTH, grey.shape) for line in lines], grey.shape)


def findsat_mrt(data):
    """Binned by 2 and with the sky taken off, as its documentation advises."""
    grey = grey_pixels(data)
    binned = block_reduce(grey - np.nanmedian(grey), 2)
    with warnings.catch_warnings(action="ignore"):
        finder = mrt_module.TrailFinder(binned, processes=2, save_catalog=False, save_diagnostic=False)
        try:
            finder.run_all()
        except ValueError as error:  # its fit can start out of bounds
            print(f"findsat_mrt failed, so it reports nothing: {error}")
            return trailmask.Trails([], grey.shape)
    rows = [row for row in finder.source_list or () if row["status"] == _MRT_ACCEPTED]
    trails = [
        trailmask.Trail(2 * np.array(row["endpoints"]) + 0.5, max(2 * row["width"], 2), grey.shape)
        for row in rows
    ]
    return trailmask.Trails(trails, grey.shape)


def speed(options):
    data = recorded(light((2048, 2048), options.seed))
    finders = {"trailmask": trailmask.find_trails, "acstools.satdet": satdet}
    times = best_times({name: partial(find, data) for name, find in finders.items()})
    times |= best_times({"acstools.findsat_mrt": partial(findsat_mrt, data)}, rounds=1)
    for name, time in times.items():
        print(f"2048 x 2048, {name:22} {time:7.3f} s {time / times['trailmask']:6.1f} times")
