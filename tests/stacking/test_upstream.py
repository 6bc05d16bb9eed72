"""Run ccdproc's and photutils' own installed tests against our stand-ins.

The module is also the pytest plugin that swaps them in, in a process of its own.
"""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import trailmask

STAND_INS = ["combine", "Combiner", "ccd_process", "transform_image", "wcs_project", "aperture_photometry"]
# Each deliberate difference, as the docs head it and give its reason, with the tests that it must fail.
DIFFERENCES = {
    "Skies are levelled to their mean.": [
        "test_clip_extrema",
        "test_clip_extrema_3d",
        "test_clip_extrema_via_combine",
        "test_clip_extrema_with_other_rejection",
    ],
    "Rejected values carry no weight.": ["test_user_supplied_combine_func_that_relies_on_masks[sum_combine]"],
    "The uncertainty follows the surviving frames.": [
        "test_combiner_uncertainty_average",
        "test_combiner_uncertainty_average_mask",
        "test_combiner_uncertainty_median_mask",
        "test_combiner_uncertainty_sum_mask",
    ],
    "A pixel with no frame left is NaN.": ["test_combiner_mask_sum"],
    "The table has three more columns.": ["test_scalar_aperture"],
}


def pytest_collection_modifyitems(items):
    calls_a_stand_in = re.compile(rf"\b({'|'.join(STAND_INS)})\(")
    items[:] = [item for item in items if calls_a_stand_in.search(inspect.getsource(item.function))]
    for item in items:
        if item.get_closest_marker("remote_data"):
            item.add_marker(pytest.mark.skip(reason="it downloads its data"))
        if "keyword is be ignored" in inspect.getsource(item.function):
            item.add_marker(pytest.mark.skip(reason="it demands a misprint in a warning of photutils 2"))
        for name in vars(item.module).keys() & STAND_INS:
            setattr(item.module, name, getattr(trailmask, name))
        for difference, tests in DIFFERENCES.items():
            if item.name in tests:
                item.add_marker(pytest.mark.xfail(reason=difference, raises=AssertionError, strict=True))


@pytest.mark.parametrize(
    "modules",
    [
        ["ccdproc.tests.test_combiner", "ccdproc.tests.test_ccdproc"],
        ["photutils.aperture.tests.test_photometry"],
    ],
    ids=["ccdproc", "photutils"],
)
def test_upstream_tests_pass_but_for_the_listed_differences(modules, tmp_path):
    (tmp_path / "pytest.ini").touch()
    folders = [Path(__file__).parent, Path(trailmask.__file__).parents[1]]
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-c",
            "pytest.ini",
            "-p",
            Path(__file__).stem,
            "--pyargs",
            *modules,
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    # Only our functions can fail the listed tests, so this shows that they were swapped in.
    assert "xfailed" in run.stdout


def test_docs_give_the_reason_for_each_difference():
    docs = Path(__file__).parents[2] / "docs"
    lines = [
        line
        for page in ("stacking", "photometry")
        for line in (docs / f"{page}.rst").read_text("utf-8").splitlines()
    ]
    assert [lines.count(difference) for difference in DIFFERENCES] == [1] * len(DIFFERENCES)
