"""The search for movers, as users call it."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

from astropy.table import Table

from trailmask.movers._pipeline import run_search
from trailmask.movers.measure import ModelLike, Networks
from trailmask.movers.output import MoverSearch
from trailmask.movers.prepare import Inputs, RateLike, SeriesLike, TimesLike, prepare_search
from trailmask.series import Spool


def find_movers(frames: SeriesLike, max_rate: RateLike, **options: Any) -> Table:
    """Find the asteroids and other moving objects in one night's series, even if no single frame shows them.

    Parameters
    ----------
    frames, max_rate, **options
        As for `search_movers`.

    Returns
    -------
    `~astropy.table.Table`
        A row for each mover, strongest first. ``x`` and ``y`` are in the first frame's pixels at its
        mid-exposure. :ref:`mover-columns` lists the other columns, and the depth in ``meta``.

    Examples
    --------
    >>> from trailmask.movers import find_movers
    >>> from trailmask.simulate import make_series
    >>> frames = make_series([(100, 120, 20, -10, 2000)], frames=6)
    >>> (mover,) = find_movers(frames, max_rate="40 arcsec/h", implants=0)
    >>> round(mover["x"]), round(mover["y"])
    (100, 120)
    """
    return search_movers(frames, max_rate, **options).movers


def search_movers(
    frames: SeriesLike,
    max_rate: RateLike,
    *,
    times: TimesLike | None = None,
    fwhm: float | None = None,
    implants: int | Table = 200,
    model: ModelLike = None,
    provider: str | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
) -> MoverSearch:
    """Search a series for movers, and keep the stamps, the implants and the efficiency too.

    Parameters
    ----------
    frames : iterable, path-like or `ccdproc.ImageFileCollection`
        Three or more frames of one field, as `~trailmask.find_trails` takes them, or their paths or folder.
    max_rate : `~astropy.units.Quantity`, str or float
        The fastest motion to search, as an angle or pixels in a time. A plain number is in pixels for each
        unit of plain ``times``.
    times : `~astropy.time.Time`, `~astropy.units.Quantity` or array_like, optional
        The middle of each exposure. The default comes from the headers: see :ref:`mover-times`.
    fwhm : float, optional
        The seeing in pixels, for frames with no stars. By default each frame's PSF is measured.
    implants : int or `~astropy.table.Table`, optional
        How many synthetic movers measure the depth, or your own: ``x``, ``y``, ``vx``, ``vy`` and ``flux``.
        They are searched apart, and never appear among the movers.
    model : path-like or list of path-like, optional
        Folders from ``trailmask movers --retrain`` or ``trailmask train``, or a segmenter's ONNX file. Any
        network that they lack is the bundled one. See :ref:`mover-models`.
    provider : str, optional
        Where all the networks run, as for `~trailmask.find_trails`.
    executor : `concurrent.futures.Executor`, optional
        Where to search the tiles, as for `~trailmask.mask_files`.
    threads : int, optional
        The default is one for each core.

    Returns
    -------
    `MoverSearch`

    Raises
    ------
    ValueError
        If a frame's time is unclear, too few frames can be aligned, the rate is too low or too high to
        search, or ``model`` holds no network.

    Warns
    -----
    UserWarning
        For each frame that is left out or mostly masked, and before a search that will be long.

    Examples
    --------
    >>> from trailmask.movers import search_movers
    >>> from trailmask.simulate import make_series
    >>> frames = make_series([(100, 120, 20, -10, 2000)], frames=6)
    >>> search = search_movers(frames, max_rate="40 arcsec/h", implants=20)
    >>> len(search.movers), len(search.implants)
    (1, 20)
    """
    networks = Networks.from_model(model, provider=provider, threads=threads)
    inputs = Inputs(frames)
    with Spool() as spool:
        setup = prepare_search(inputs, max_rate, finder=networks.finder, spool=spool, times=times, fwhm=fwhm)
        return run_search(setup, networks, implants=implants, executor=executor)
