"""The speed of the search for movers, and its depth and photometry on implants."""

import warnings

import numpy as np
from astropy.table import vstack
from measuring import seconds

from trailmask.movers import find_movers, search_movers
from trailmask.movers.search._shift_stack import shift_and_stack, velocity_grid
from trailmask.simulate import make_series
from trailmask.utils import thread_pool

_SIDE = 2048  # pixels
_BAND = 256  # rows for each thread
_FRAMES = 20
_MOVERS = 20
_IMPLANTS = 4000


def speed(options):
    rng = np.random.default_rng(options.seed)
    _time_shift_and_stack(rng)

    positions = rng.uniform(50, 2000, size=(_MOVERS, 2))
    rates = rng.uniform(8, 15, size=(_MOVERS, 2))
    truth = np.column_stack([positions, rates, np.geomspace(200, 5000, num=_MOVERS)])
    frames = make_series(truth, frames=_FRAMES, shape=(_SIDE, _SIDE), seed=options.seed)
    table, time = _run_timed(lambda: find_movers(frames, "25 pix/h"))
    velocities = table.meta["velocities"]
    print(f"find_movers, {velocities} velocities: {time:.1f} s, {len(table)} rows for {_MOVERS} movers")


def depth(options):
    """In a real series, real movers count among the false ones unless they are told apart by eye."""
    series = options.series or [(make_series(frames=8, shape=(1024, 1024), seed=options.seed), "60 pix/h")]
    tables = []
    for frames, rate in series:
        with warnings.catch_warnings(action="ignore"):
            search = search_movers(frames, rate, implants=_IMPLANTS)
        cost = search.efficiency["search"].limit - search.efficiency["vetting"].limit
        candidates = len(search.movers) + len(search.rejected)
        print(f"\n{candidates} candidates, {len(search.movers)} after vetting, which costs {cost:.3f} mag")
        tables.append(search.implants[search.implants["counted"]])
        _print_implants(tables[-1])
    if len(tables) > 1:
        print("\nAll together")
        _print_implants(vstack(tables))


def _run_timed(job):
    results = []
    time = seconds(lambda: results.append(job()))
    return results[0], time


def _time_shift_and_stack(rng):
    grid = velocity_grid(max_displacement=32.5, fwhm=3)
    times = np.linspace(-0.5, 0.5, num=_FRAMES)
    shifts = np.rint(grid[:, None] * times[:, None]).astype(int)
    margin = int(shifts.max())
    shape = (_FRAMES, _SIDE + 2 * margin, _SIDE + 2 * margin)
    psi = rng.standard_normal(shape, np.float32).clip(-4, 4)
    phi = rng.uniform(1, 1.5, size=shape).astype(np.float32)

    def search_with_numpy():
        best = np.zeros((_SIDE, _SIDE), np.float32)
        for frame_shifts in shifts + margin:
            psi_sum, phi_sum = np.zeros((2, _SIDE, _SIDE), np.float32)
            for frame, (x, y) in enumerate(frame_shifts):
                psi_sum += psi[frame, y : y + _SIDE, x : x + _SIDE]
                phi_sum += phi[frame, y : y + _SIDE, x : x + _SIDE]
            np.maximum(best, psi_sum / np.sqrt(phi_sum), out=best)
        return best

    def search_band(top):
        rows = np.s_[:, top : top + _BAND + 2 * margin]
        window = np.s_[margin : margin + _BAND, margin : margin + _SIDE]
        snr, _ = shift_and_stack(psi[rows], phi[rows], shifts, np.ones(len(grid)), window)
        return snr

    def search_in_threads():
        with thread_pool(None) as pool:
            return np.concatenate(list(pool.map(search_band, range(0, _SIDE, _BAND))))

    search_band(top=0)  # compiles
    ours, fast = _run_timed(search_in_threads)
    plain, slow = _run_timed(search_with_numpy)
    print(f"{_FRAMES} frames of {_SIDE} x {_SIDE}, {len(grid)} velocities")
    print(f"shift and stack: {fast:.2f} s; plain numpy: {slow:.1f} s, {slow / fast:.0f} times as long")
    print(f"greatest difference in S/N: {np.abs(ours - plain).max():.3f}")


def _print_implants(implants):
    found = implants["lost_at"] == ""
    snr = implants["snr"]
    for name, chosen in [("10", abs(snr - 10) < 0.5), ("14 and up", snr >= 14)]:
        print(f"found at S/N {name}: {found[chosen].mean():.3f} of {chosen.sum()}")
    bright = implants[found & (snr > 15)]
    for name, column in [("matched filter", "found_flux"), ("regressor", "found_flux_net")]:
        errors = np.array(bright[column] / bright["flux"] - 1)
        pulls = np.abs(bright[column] - bright["flux"]) / bright[column + "_err"]
        print(
            f"{name:15} bias {errors.mean():+.2%}, scatter {errors.std():.2%},",
            f"inside the error {np.mean(pulls < 1):.1%}",
        )
    wrong = np.abs(bright["found_flux"] - bright["flux"]) > 4 * bright["flux"] / bright["snr"]
    flagged = bright["contaminated"]
    print(
        f"flagged: {flagged[wrong].sum()} of {wrong.sum()} fluxes off by 4 sigma of the sky,",
        f"and {flagged[~wrong].mean():.1%} of the rest",
    )
