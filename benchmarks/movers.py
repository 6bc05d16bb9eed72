"""The speed of the search for movers, and its depth and photometry on implants."""

import warnings

import numpy as np
from astropy.table import vstack
from measuring import seconds

from trailmask.movers import find_movers, search_movers
from trailmask.movers._shift_stack import best_tracks, velocity_grid
from trailmask.simulate import make_series
from trailmask.utils._threads import thread_pool

_SIDE, _FRAMES, _IMPLANTS = 2048, 20, 4000


def speed(options):
    rng, grid = np.random.default_rng(options.seed), velocity_grid(32.5, 3)
    shifts = np.rint(grid[:, None] * np.linspace(-0.5, 0.5, _FRAMES)[:, None]).astype(int)
    margin, ones = int(shifts.max()), np.ones(len(grid))
    psi = rng.standard_normal((_FRAMES, _SIDE + 2 * margin, _SIDE + 2 * margin), np.float32).clip(-4, 4)
    phi, results = rng.uniform(1, 1.5, psi.shape).astype(np.float32), {}

    def plain():
        results["plain"] = best = np.zeros((_SIDE, _SIDE), np.float32)
        for one in shifts + margin:
            signal, weight = np.zeros((2, _SIDE, _SIDE), np.float32)
            for frame, (x, y) in enumerate(one):
                signal += psi[frame, y : y + _SIDE, x : x + _SIDE]
                weight += phi[frame, y : y + _SIDE, x : x + _SIDE]
            np.maximum(best, signal / np.sqrt(weight), out=best)

    def band(top):
        rows = np.s_[:, top : top + 256 + 2 * margin]
        return best_tracks(
            psi[rows], phi[rows], shifts, ones, np.s_[margin : margin + 256, margin : margin + _SIDE]
        )[0]

    def ours():
        with thread_pool(None) as pool:
            results["ours"] = np.concatenate(list(pool.map(band, range(0, _SIDE, 256))))

    band(0)
    fast, slow = seconds(ours), seconds(plain)
    print(f"{_FRAMES} frames of {_SIDE} x {_SIDE}, {len(grid)} velocities")
    print(f"shift and stack: {fast:.2f} s; plain numpy: {slow:.1f} s, {slow / fast:.0f} times as long")
    print(f"greatest difference in S/N: {np.abs(results['ours'] - results['plain']).max():.3f}")

    truth = np.column_stack(
        [rng.uniform(50, 2000, (20, 2)), rng.uniform(8, 15, (20, 2)), np.geomspace(200, 5000, 20)]
    )
    frames = make_series(truth, frames=_FRAMES, shape=(_SIDE, _SIDE), seed=options.seed)
    time = seconds(lambda: results.update(table=find_movers(frames, "25 pix/h")))
    table = results["table"]
    print(
        f"find_movers, {table.meta['velocities']} velocities: {time:.1f} s, {len(table)} rows for 20 movers"
    )


def depth(options):
    """In a real series, real movers count among the false ones unless they are told apart by eye."""
    series = options.series or [(make_series(frames=8, shape=(1024, 1024), seed=options.seed), "60 pix/h")]
    tables = []
    for frames, rate in series:
        with warnings.catch_warnings(action="ignore"):
            search = search_movers(frames, rate, implants=_IMPLANTS)
        lost = search.efficiency["search"].limit - search.efficiency["vetting"].limit
        counts = len(search.movers) + len(search.rejected), len(search.movers)
        print("\n{} candidates, {} after vetting,".format(*counts), f"which costs {lost:.3f} mag")
        tables.append(search.implants[search.implants["counted"]])
        _print_implants(tables[-1])
    if len(tables) > 1:
        print("\nAll together")
        _print_implants(vstack(tables))


def _print_implants(implants):
    found, snr = implants["lost_at"] == "", implants["snr"]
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
    wrong, flagged = (
        np.abs(bright["found_flux"] - bright["flux"]) > 4 * bright["flux"] / bright["snr"],
        bright["contaminated"],
    )
    print(
        f"flagged: {flagged[wrong].sum()} of {wrong.sum()} fluxes off by 4 sigma of the sky,",
        f"and {flagged[~wrong].mean():.1%} of the rest",
    )
