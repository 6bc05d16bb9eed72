import numpy as np
import pytest

import trailmask
from trailmask.simulate import make_frame


@pytest.mark.parametrize("trails", [0, 1])
def test_a_stack_comes_back_with_what_was_rejected(tmp_path, trails):
    frames = [make_frame((256, 256), trails=trails, seed=seed) for seed in range(3)]
    stack = trailmask.combine(frames, tmp_path / "stack.fits")
    again = trailmask.read(tmp_path / "stack.fits")
    assert len(again.rejected) == 3 * trails
    assert again.rejected.colnames == stack.rejected.colnames
    for name in stack.rejected.colnames:
        assert again.rejected[name].tolist() == stack.rejected[name].tolist()
    np.testing.assert_array_equal(again.frame_count, stack.frame_count)
