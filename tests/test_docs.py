import runpy
from pathlib import Path

import numpy as np


def test_worked_reduction_gets_the_light_curve_right():
    result = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reduction.py"))
    curve, variation = result["curve"], result["variation"]
    assert curve["star_trail"][:, 0].sum() == 2
    ratios = curve["flux"] / variation
    assert np.abs((ratios - ratios.mean()) * variation / curve["flux_err"]).max() < 3.5
    assert curve["flux_err"].max() < 0.01
