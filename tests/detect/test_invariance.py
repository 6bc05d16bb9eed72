"""What must not change the trails: a frame's orientation and unit, and who else is searching."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from astropy.nddata import NDData

import trailmask
from helpers import LINE, with_trails
from trailmask.simulate import simulated_scene

SHAPES = [(384, 384), (301, 433), (450, 257)]


def scene(seed):
    """A random sky with trails and lookalikes, at the first seed from this one that shows a trail."""
    rows, columns = SHAPES[seed % len(SHAPES)]
    for attempt in range(100 * seed, 100 * seed + 100):
        data = simulated_scene(450, np.random.default_rng(attempt)).data[:rows, :columns]
        if trails := trailmask.find_trails(data):
            return data, trails


def numbers(trails):
    return np.array(
        [[trail.length, trail.width, trail.fwhm, trail.snr, trail.score, trail.flux] for trail in trails]
    )


@pytest.mark.parametrize("seed", range(6))
def test_flipping_or_transposing_moves_the_trails_and_changes_nothing_else(seed):
    data, trails = scene(seed)
    for x, y, transposed in product((1, -1), (1, -1), (False, True)):

        def turned(array, x=x, y=y, transposed=transposed):
            return array[::y, ::x].T if transposed else array[::y, ::x]

        found = trailmask.find_trails(turned(data))
        assert [trail.kind for trail in found] == [trail.kind for trail in trails]
        np.testing.assert_allclose(numbers(found), numbers(trails), rtol=1e-9)
        assert np.count_nonzero(found.to_mask() != turned(trails.to_mask())) <= 2
        assert found.limit == trails.limit


def test_a_turned_frame_keeps_its_colours_mask_and_seeds_together():
    data = np.stack([with_trails(LINE, peak=4, seed=seed, shape=(400, 512)) for seed in range(3)])
    mask = np.zeros(data.shape, bool)
    mask[1, 100:130, 20:60] = True
    trails = trailmask.find_trails(NDData(data, mask=mask), seeds=[LINE])
    seeds = [[(399 - y, x) for x, y in LINE]]
    turned = trailmask.find_trails(NDData(data[:, ::-1].T, mask=mask[:, ::-1].T), seeds=seeds)
    assert len(trails) == 1
    np.testing.assert_allclose(numbers(turned), numbers(trails), rtol=1e-6)


KNOWN_LIMITS = [
    pytest.param(1, marks=pytest.mark.xfail(reason="rounding loses a trail of S/N 8")),
    pytest.param(
        5, marks=pytest.mark.xfail(reason="rounding moves the S/N in a clipped 8-bit picture by 1%")
    ),
]


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 6, 7, *KNOWN_LIMITS])
def test_scale_and_offset_change_only_the_brightness(seed):
    data, trails = scene(seed)
    rng = np.random.default_rng(seed)
    for scale in (1e-12, 1 / 65535, 3.7, 1e9):
        found = trailmask.find_trails((data.astype(float) + rng.uniform(-2000, 2000)) * scale)
        assert [trail.kind for trail in found] == [trail.kind for trail in trails]
        changes = np.abs(numbers(found) / [1, 1, 1, 1, 1, scale] / numbers(trails) - 1).max(axis=1)
        # Rounding the pixels can tip a fit, but by far less than its error.
        assert (changes < [0.005 + 0.4 / trail.snr for trail in trails]).all()
        assert np.count_nonzero(found.to_mask() != trails.to_mask()) < 0.01 * trails.to_mask().sum()


@pytest.mark.parametrize(
    "executor",
    [lambda: ThreadPoolExecutor(4), lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))],
)
def test_threads_and_processes_agree_with_a_single_call(executor):
    frames, expected = zip(*(scene(seed) for seed in range(4)))
    with executor() as pool:
        for found, trails in zip(pool.map(trailmask.find_trails, frames * 2), expected * 2):
            np.testing.assert_array_equal(numbers(found), numbers(trails))
            np.testing.assert_array_equal(found.to_mask(), trails.to_mask())


def test_a_provider_is_taken_by_either_name_and_a_missing_one_is_named(frame, monkeypatch):
    trails = trailmask.find_trails(frame)
    for name in ("cpu", "CPUExecutionProvider"):
        np.testing.assert_array_equal(numbers(trailmask.find_trails(frame, provider=name)), numbers(trails))
    with pytest.raises(ValueError, match=r"'abacus'.*CPUExecutionProvider"):
        trailmask.mask_trails(frame, provider="abacus")
    monkeypatch.setenv("TRAILMASK_PROVIDER", "abacus")
    with pytest.raises(ValueError, match="'abacus'"):
        trailmask.combine([trailmask.simulate.make_frame((64, 64))] * 2)
