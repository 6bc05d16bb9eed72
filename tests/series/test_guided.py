"""A well-guided series, in which only the trails move."""

import numpy as np
import pytest

from trailmask.series._register import register
from trailmask.series._stars import find_star_field
from trailmask.simulate import add_trail, make_frame

SHAPE = (400, 600)
CORNERS = np.array([[50.0, 50], [550, 350]])


def cross(rng):
    return np.array([(0, rng.uniform(0, SHAPE[0])), (SHAPE[1] - 1, rng.uniform(0, SHAPE[0]))])


def add_satellites(data, rng):
    for _ in range(4):
        add_trail(data, cross(rng), 10 ** rng.uniform(1, 2.3))


def add_flashes(data, rng):
    for _ in range(rng.integers(1, 3)):
        start, end = cross(rng)
        for fraction in np.arange(0.03, 1, 0.04):
            point = start + fraction * (end - start)
            add_trail(data, [point, point + 0.1], 500)


@pytest.mark.parametrize("add", [add_satellites, add_flashes])
@pytest.mark.parametrize("seed", range(6))
def test_frames_are_not_aligned_on_their_trails(add, seed):
    rng = np.random.default_rng(seed)
    fields = []
    for exposure in range(2):
        data = make_frame(SHAPE, trails=0, seed=2 * seed + exposure, field=seed).data
        add(data, rng)
        fields.append(find_star_field(data.astype(np.float32), None))
    np.testing.assert_allclose(register(*fields).alignment.to_frame(CORNERS), CORNERS, atol=0.5)
