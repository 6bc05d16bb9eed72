import numpy as np
import pytest
from star_fields import SIZE, draw_stars, expose, scatter_stars

from trailmask import Trail, Trails
from trailmask.series import compare_frames, to_stack_frame
from trailmask.simulate import add_trail

SHAPE = (SIZE, SIZE)
LINE = [(0, 60), (255, 190)]


@pytest.mark.parametrize(
    ("n_stars", "own_peak", "others_peak", "is_kept"),
    [(1500, 40, 0, True), (5, 10, 0, False), (1500, 0, -100, False)],
    ids=["among stars", "on a plain sky", "dark in the others"],
)
def test_a_line_in_a_difference_counts_only_if_the_frame_hid_it(n_stars, own_peak, others_peak, is_kept):
    stars = draw_stars(*scatter_stars(n_stars, flux=(200, 1e3)))
    frames = []
    for number, peak in enumerate([own_peak, *[others_peak] * 4]):
        line = np.zeros(SHAPE)
        add_trail(line, LINE, 1)
        frames.append(to_stack_frame(expose(200 + stars + peak * line, number)))
    frames[0].set_trails(Trails([], SHAPE))
    compare_frames(frames, lambda _: Trails([Trail(LINE, 9, SHAPE, fwhm=3)], SHAPE), only_hidden=True)
    assert len(frames[0].trails) == is_kept
