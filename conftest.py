from importlib.util import find_spec

import matplotlib
import pytest

matplotlib.use("agg")
collect_ignore_glob = [] if find_spec("torch") else ["trailmask/training/*"]


@pytest.fixture(autouse=True)
def _examples_write_elsewhere(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
