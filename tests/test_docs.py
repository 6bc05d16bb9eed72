import runpy
from pathlib import Path

import numpy as np


def test_worked_reduction_gets_the_light_curve_right():
    result = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reduction.py"))
    crossed, truth = np.array(result["crossed"]), result["true_flux"]
    assert crossed.sum() == 2
    assert (np.array(result["plain"]) / truth)[crossed].min() > 1.3
    assert np.abs((np.array(result["fluxes"]) - truth) / result["errors"]).max() < 3.5
