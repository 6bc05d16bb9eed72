"""Training the mover networks."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

pytest.importorskip("torch")

import torch

from trailmask.cli import main
from trailmask.movers import CLASSIFIER, REGRESSOR, find_movers
from trailmask.simulate import make_series
from trailmask.training.loop import restore
from trailmask.training.movers import _run
from trailmask.training.movers._examples import simulate_examples
from trailmask.training.movers._networks import Classifier, Regressor
from trailmask.utils import MODELS, load_session


@pytest.fixture(scope="module")
def examples():
    return simulate_examples(range(3))


@pytest.fixture
def lights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lights").mkdir()
    for number, frame in enumerate(make_series([(120, 100, 0, 30, 900)], frames=8)):
        frame.write(f"lights/{number}.fits")
    return "lights"


@pytest.mark.parametrize(("network_type", "name"), [(Classifier, CLASSIFIER), (Regressor, REGRESSOR)])
def test_the_bundled_weights_give_the_same_answers_in_torch(examples, network_type, name):
    network = network_type().eval()
    restore(network, MODELS / name)
    stamps = examples.stamps[:16].astype(np.float32)
    (expected,) = load_session(MODELS / name).run(None, {"stamps": stamps})
    with torch.no_grad():
        np.testing.assert_allclose(network(torch.from_numpy(stamps)), expected, rtol=1e-3, atol=1e-4)


def test_flux_labels_are_in_the_unit_that_the_bundled_regressor_reads(examples):
    known = examples.flux > 0
    stamps = examples.stamps[known].astype(np.float32)
    flux, _ = load_session(MODELS / REGRESSOR).run(None, {"stamps": stamps})[0].T
    assert known.sum() >= 10
    assert np.median(flux / examples.flux[known]) == pytest.approx(1, abs=0.1)


def test_retraining_gives_networks_that_still_find_the_movers(lights, monkeypatch):
    monkeypatch.setattr(_run, "_RETRAINING_TILES", 6)
    assert main(["movers", lights, "--max-rate", "40", "--implants", "0", "--retrain", "mine"]) == 0
    (own,) = Table.read("movers/movers.ecsv")
    (bundled,) = find_movers(lights, "40 arcsec/h", implants=0)
    (reloaded,) = find_movers(lights, "40 arcsec/h", implants=0, model="mine")
    assert own["flux"] == pytest.approx(bundled["flux"])
    assert own["flux_net"] != pytest.approx(bundled["flux_net"])
    assert own["flux_net"] == pytest.approx(reloaded["flux_net"])


def test_retraining_never_replaces_the_networks_that_it_starts_from(lights, capsys):
    Path("mine").mkdir()
    shutil.copy(MODELS / CLASSIFIER, "mine")
    assert main(["movers", lights, "--max-rate", "40", "--model", "mine", "--retrain", "mine"]) == 1
    assert "replace the input" in capsys.readouterr().err
