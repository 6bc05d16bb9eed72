"""``model=`` and ``provider=`` reach every network that a search for movers runs."""

import shutil
from pathlib import Path

import onnxruntime
import pytest

from trailmask.cli import main
from trailmask.movers import find_movers
from trailmask.simulate import add_trail, make_series
from trailmask.utils import MODELS

MOVER_FILES = {"mover_classifier.onnx", "mover_regressor.onnx"}
TRAIL_FILES = {path.name for path in MODELS.iterdir() if path.suffix != ".md"} - MOVER_FILES
NETWORKS = MOVER_FILES | {"segmenter.onnx", "verifier.onnx"}


@pytest.fixture(scope="module")
def frames():
    frames = make_series([(100, 120, 20, -10, 2000)], frames=6)
    add_trail(frames[2].data, [(0, 20), (255, 60)], 100)
    return frames


@pytest.fixture
def networks_run(monkeypatch):
    """The files of all the networks that onnxruntime runs."""
    paths = set()
    original = onnxruntime.InferenceSession.run

    def run(session, *arguments, **options):
        paths.add(Path(session._model_path))
        return original(session, *arguments, **options)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    return paths


def copy_models(folder, names):
    folder.mkdir()
    for name in names:
        shutil.copy(MODELS / name, folder)
    return folder.resolve()


@pytest.mark.parametrize(
    "names",
    [MOVER_FILES, TRAIL_FILES, MOVER_FILES | TRAIL_FILES, {"segmenter.onnx"}, {"mover_regressor.onnx"}],
    ids=["movers", "trails", "both", "segmenter", "regressor"],
)
def test_a_folder_replaces_the_networks_that_it_holds(frames, names, tmp_path, networks_run):
    folder = copy_models(tmp_path / "mine", names)
    assert len(find_movers(frames, "40 pix/h", implants=0, model=folder)) == 1
    assert networks_run == {(folder if name in names else MODELS.resolve()) / name for name in NETWORKS}


def test_the_command_takes_a_folder_and_a_segmenter_together(frames, tmp_path, networks_run):
    folder = copy_models(tmp_path / "mine", MOVER_FILES)
    segmenter = Path(shutil.copy(MODELS / "segmenter.onnx", tmp_path / "tuned.onnx")).resolve()
    (tmp_path / "lights").mkdir()
    for number, frame in enumerate(frames):
        frame.write(tmp_path / "lights" / f"{number}.fits")
    command = ["movers", tmp_path / "lights", "--max-rate", "40", "--implants", "0", "-o", tmp_path / "out"]
    assert main(list(map(str, [*command, "--model", folder, "--model", segmenter]))) == 0
    own = {segmenter, *(folder / name for name in MOVER_FILES)}
    assert networks_run == own | {MODELS.resolve() / "verifier.onnx"}


def test_the_provider_reaches_every_network(frames, monkeypatch):
    monkeypatch.setenv("TRAILMASK_PROVIDER", "nonsense")
    with pytest.raises(ValueError, match="provider 'nonsense'"):
        find_movers(frames, "40 pix/h", implants=0)
    assert len(find_movers(frames, "40 pix/h", implants=3, provider="cpu")) == 1


def test_a_model_that_is_missing_ambiguous_or_wrong_is_refused(frames, tmp_path):
    wrong = copy_models(tmp_path / "wrong", [])
    shutil.copy(MODELS / "segmenter.onnx", wrong / "mover_classifier.onnx")
    models = {
        "not an ONNX file, or a folder": copy_models(tmp_path / "empty", []),
        "without the segmenter": copy_models(tmp_path / "half", ["verifier.onnx"]),
        "two models for mover_": [copy_models(tmp_path / name, MOVER_FILES) for name in "ab"],
        "not a mover network": wrong,
    }
    for message, model in models.items():
        with pytest.raises(ValueError, match=message):
            find_movers(frames, "40 pix/h", model=model)
