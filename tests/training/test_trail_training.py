"""Training the networks that find trails."""

import shutil

import numpy as np
import pytest
from astropy.io import fits

from helpers import LINE, covered, sky, with_trails
from trailmask import Trail, find_trails
from trailmask.cli import main
from trailmask.core import LabelledFrame
from trailmask.detect import FEATURE_COUNT, Calibration, Network, extract_features, model_files
from trailmask.imaging import Pyramid
from trailmask.utils import MODELS, thread_pool

pytest.importorskip("torch")

SEGMENTER = model_files(None).segmenter
BRIEF = ["--steps", "4", "--scenes", "20", "--verifier-steps", "2", "--threads", "1"]


@pytest.fixture
def labelled(tmp_path):
    for setup in ("one", "two"):
        (tmp_path / "labelled" / setup).mkdir(parents=True)
        fits.writeto(tmp_path / "labelled" / setup / "trail.fits", with_trails(LINE, peak=30))
        (tmp_path / "labelled" / setup / "trail.reg").write_text("image\nline(1,101,512,381)")
        fits.writeto(tmp_path / "labelled" / setup / "clean.fits", sky())
    return tmp_path / "labelled"


def test_paper_preset_has_the_papers_size():
    from trailmask.training.trails._unet import PRESETS, UNet

    size = sum(weights.numel() for weights in UNet(PRESETS["paper"]).parameters())
    assert size == pytest.approx(2.1e6, rel=0.03)


def test_fine_tuning_writes_new_networks_that_still_find_trails(labelled, tmp_path, caplog):
    model = tmp_path / "model"
    command = ["train", str(labelled), "-o", str(model), *BRIEF, "--hold-out", "two", "--fine-tune"]
    assert main(command) == 0
    assert "2 real frames to train on" in caplog.text
    assert "held-out setups" in (model / "scores.md").read_text()
    for new, old in zip(model_files(model), model_files(None)):
        assert new.read_bytes() != old.read_bytes()
    assert covered(find_trails(with_trails(LINE, seed=5), model=model).to_mask(), LINE) == 1
    assert main(command) == 1


def test_a_segmenter_trained_from_nothing_learns_to_mark_trails(tmp_path):
    model = tmp_path / "model"
    assert main(["train", "-o", str(model), "--steps", "80", "--verifier-steps", "0", "--scenes", "1"]) == 0
    snr_image = Pyramid(with_trails(LINE, peak=20))[1].snr_image
    with thread_pool(1) as pool:
        probability = Network(model_files(model)[0]).segment(snr_image, pool)
    on_trail = Trail(LINE, 3, snr_image.shape).to_mask()[::2, ::2]
    assert np.median(probability[on_trail]) > 4 * np.median(probability)


def test_training_never_replaces_the_networks_that_it_starts_from(tmp_path, capsys):
    model = shutil.copytree(MODELS, tmp_path / "model")
    (model / "segmenter.pt").touch()  # as if a run had been stopped
    assert main(["train", "-o", str(model), "--start", str(model), *BRIEF]) == 1
    assert "would replace the input" in capsys.readouterr().err


def test_the_same_candidates_are_collected_by_any_number_of_processes():
    from trailmask.training.trails._candidates import collect_examples
    from trailmask.training.trails._scenes import SceneSource
    from trailmask.training.trails._workers import map_jobs

    source = SceneSource([], real_fraction=0)
    jobs = [[[0, 1, 0], [0, 1, 1]], [[0, 1, 2], [0, 1, 3]]]
    alone, together = (
        np.concatenate([part.features for part in map_jobs(collect_examples, source, SEGMENTER, jobs, count)])
        for count in (1, 2)
    )
    assert len(alone) > 0
    np.testing.assert_array_equal(alone, together)


def test_a_stopped_run_keeps_the_candidates_that_it_has_collected(tmp_path, monkeypatch):
    from trailmask.training.trails import _stages

    def stop(*args, **kwargs):
        raise KeyboardInterrupt

    command = ["train", "-o", str(tmp_path), "--start", str(MODELS), *BRIEF, "--steps", "0", "--scenes", "4"]
    with monkeypatch.context() as patch:
        patch.setattr(_stages, "train_verifier", stop)
        assert main(command) == 130
    monkeypatch.setattr(_stages, "collect_examples", stop)
    assert main(command) == 0
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in model_files(None)}


def test_training_and_detection_measure_the_same_features(monkeypatch):
    from trailmask.training.trails._candidates import start_search

    # The gradient makes this the orientation that detection chooses.
    data = (
        with_trails(LINE, peak=30, shape=(400, 512)) + np.linspace(0, 50, 512) + np.arange(400)[:, None] / 8
    )
    with thread_pool(1) as pool:
        context = start_search(LabelledFrame(data.astype("f4")), Network(SEGMENTER), pool)
        in_training = extract_features(context.search.finish()[0], context)
    seen = []
    monkeypatch.setattr(Calibration, "score", lambda self, evidence: seen.append(evidence) or 0)
    find_trails(data.astype("f4"))
    assert len(in_training) == FEATURE_COUNT
    assert any(in_training.items() <= evidence.items() for evidence in seen)


def test_calibration_recovers_the_weights_that_made_the_labels():
    from trailmask.training.trails._calibration import Observation, fit_calibration

    rng = np.random.default_rng(0)
    observations = []
    for a, b in rng.normal(size=(4000, 2)):
        is_trail = rng.random() < 1 / (1 + np.exp(-(0.5 + 2 * a - a * b)))
        label = rng.choice(3, p=np.exp([0, b, -b]) / np.exp([0, b, -b]).sum()) if is_trail else -1
        observations.append(Observation({"a": a, "b": b}, label, weight=1, setup=None))
    kinds = {"satellite": {}, "meteor": {"b": 0}, "aircraft": {"b": 0}}
    prior = Calibration({"constant": 0, "a": 0, "a * b": 0}, kinds, threshold=0.5)
    fitted = fit_calibration(observations, prior, penalty=0.01)
    assert fitted.trail == pytest.approx({"constant": 0.5, "a": 2, "a * b": -1}, abs=0.15)
    assert [fitted.kinds[kind]["b"] for kind in ("meteor", "aircraft")] == pytest.approx([1, -1], abs=0.15)
