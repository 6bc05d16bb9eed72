"""Training the networks that find trails."""

import shutil

import numpy as np
import pytest
from astropy.io import fits

from helpers import LINE, covered, sky, with_trails
from trailmask import Trail, find_trails
from trailmask.cli import main
from trailmask.detect import Network, model_files
from trailmask.imaging import Pyramid
from trailmask.utils import MODELS, thread_pool

pytest.importorskip("torch")

BRIEF = ["--steps", "4", "--scenes", "6", "--verifier-steps", "2", "--threads", "1"]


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


def test_fine_tuning_writes_new_networks_that_still_find_trails(labelled, tmp_path, capsys):
    model = tmp_path / "model"
    command = ["train", str(labelled), "-o", str(model), *BRIEF, "--hold-out", "two", "--fine-tune"]
    assert main(command) == 0
    assert "2 real frames to train on" in capsys.readouterr().out
    for new, old in zip(model_files(model), model_files(None)):
        assert new.read_bytes() != old.read_bytes()
    assert covered(find_trails(with_trails(LINE, seed=5), model=model).to_mask(), LINE) == 1
    assert main(command) == 1


def test_a_segmenter_trained_from_nothing_learns_to_mark_trails(tmp_path):
    model = tmp_path / "model"
    assert main(["train", "-o", str(model), "--steps", "80", "--verifier-steps", "0", "--threads", "1"]) == 0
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
