"""Users' examples and the mover networks rely on these frames, so their pixels must not change."""

import numpy as np
import pytest

from trailmask.simulate import make_frame, make_series, simulated_series


def fingerprint(pixels):
    """A sum that changes by about 1 for each unit of change in the noise, but not with rounding."""
    values = np.nan_to_num(pixels).ravel().astype(float)
    return values @ np.cos(np.arange(values.size)) / np.sqrt(values.size)


def test_plain_frames_are_those_of_the_first_release():
    assert fingerprint(make_frame((200, 260), trails=2, seed=3, field=1).data) == pytest.approx(
        7.967, abs=0.01
    )
    series = make_series([(40, 50, 30, -9, 500)], frames=3, shape=(90, 100), seed=2)
    assert fingerprint(np.array(series)) == pytest.approx(26.001, abs=0.01)


def test_training_series_are_those_that_the_mover_networks_learned_from():
    found = [fingerprint(simulated_series(64, np.random.default_rng(seed)).cube) for seed in range(6)]
    assert found == pytest.approx([-0.395, -2.192, 1.65, 6.825, -2.893, 26.756], abs=0.1)


def test_a_mover_has_its_flux_and_place_on_the_sky_in_every_frame():
    series = make_series([(30, 40, 60, -24, 1e6)], frames=4, shape=(80, 80), stars=0)
    y, x = np.indices((80, 80))
    for index, frame in enumerate(series):
        light = frame.data - 1000.0
        assert light.sum() == pytest.approx(1e6, rel=0.01)
        position = frame.wcs.pixel_to_world(np.average(x, weights=light), np.average(y, weights=light))
        np.testing.assert_allclose(
            series[0].wcs.world_to_pixel(position), [30 + 5 * index, 40 - 2 * index], atol=0.1
        )
