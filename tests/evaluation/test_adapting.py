"""Labels, scoring and users' own networks."""

import json

import numpy as np
import pytest
from astropy.io import fits

from helpers import LINE, covered, sky, with_trails
from trailmask import find_trails
from trailmask.cli import main
from trailmask.evaluation import evaluate, labelled_frames
from trailmask.masking import TrailFinder

ARC = [(x, 150 + 0.0012 * (x - 256) ** 2) for x in np.linspace(0, 511, 40)]
DRAWN = "line(1,101,512,381)"


def label(folder, name, data, regions=None, header=None):
    path = folder / f"{name}.fits"
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, header)
    if regions is not None:
        path.with_suffix(".reg").write_bytes(regions if isinstance(regions, bytes) else regions.encode())


def test_misnamed_region_file_is_refused(tmp_path, frame):
    label(tmp_path, "a", frame)
    (tmp_path / "A1.reg").write_text(f"image\n{DRAWN}")
    with pytest.raises(ValueError, match="belongs to no frame"):
        list(labelled_frames(tmp_path))


@pytest.fixture
def labelled(tmp_path):
    folder = tmp_path / "labelled"
    label(folder / "one", "found", with_trails(LINE, peak=30), f"image\n{DRAWN}")
    label(folder / "one", "missed", sky(), f"image\n{DRAWN}")
    label(folder / "two", "false", with_trails(LINE, peak=5))
    label(folder / "two", "ignored", with_trails(LINE), f"image\n{DRAWN} # tag={{ignore}}")
    return folder


def test_scores(labelled, capsys):
    rows = {row["group"]: tuple(row)[1:6] for row in evaluate(labelled_frames(labelled), TrailFinder())}
    assert rows["all"] == pytest.approx((2, 1, 0.5, 0.5, 0.5), abs=0.02)
    assert rows["peak over 10 sigma"] == pytest.approx((1, 0, 1, 1, 1), abs=0.04)
    assert rows["peak 2 to 10 sigma"][:2] == (0, 1)
    assert rows["setup one"][:4] == (2, 0, 0.5, 1)
    assert main(["evaluate", str(labelled)]) == 0
    assert "setup two" in capsys.readouterr().out


def own_model(path, operator="Sigmoid", shape=(1, 1, 256, 256)):
    """A network that marks whatever is bright."""
    onnx = pytest.importorskip("onnx")
    size = ",".join(map(str, shape))
    text = f"""<ir_version: 8, opset_import: ["": 17]> own (float[{size}] x) => (float[{size}] y)
        <float gain = {{10}}, float bar = {{1.7}}> {{ a = Sub(x, bar) b = Mul(a, gain) y = {operator}(b) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize("shape", [(1, 1, 256, 128), ("n", 1, "h", "w")])
def test_own_network_is_used(tmp_path, shape):
    from trailmask.detect import Network
    from trailmask.utils import thread_pool

    model = own_model(tmp_path / "own.onnx", shape=shape)
    assert covered(find_trails(with_trails(ARC), model=model).to_mask(), ARC) > 0.95
    # Tiled and averaged, a network that sees one pixel at a time must give the plain answer.
    significance = np.random.default_rng(0).normal(4, 3, (602, 1110)).astype("f4")
    expected = 1 / (1 + np.exp(-10 * (np.arcsinh(significance / 2) - 1.7)))
    with thread_pool(2) as pool:
        tiled = Network(model).segment(significance, pool)
    np.testing.assert_allclose(tiled, expected.reshape(301, 2, 555, 2).mean(axis=(1, 3)), atol=1e-4)


def test_network_that_breaks_the_contract_is_refused(tmp_path, frame):
    (tmp_path / "text.onnx").write_text("hello")
    for model, words in [
        (tmp_path / "text.onnx", "not an ONNX model"),
        (own_model(tmp_path / "colour.onnx", shape=(1, 3, 256, 256)), r"expected one float32 input"),
        (own_model(tmp_path / "logits.onnx", "Identity"), "expected probabilities"),
    ]:
        with pytest.raises(ValueError, match=words):
            find_trails(frame, model=model)
    with pytest.raises(FileNotFoundError):
        find_trails(frame, model=tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2]",
        '{"a.fits": 3}',
        '{"a.fits": [[1, 2]]}',
        '{"a.fits": [[[1, 2], [3]]]}',
        "{",
        '{"a.fits": [[]]}',
    ]
    + ['{"a.fits": [[[1, 2], [3, 4], [5, null]]]}', '{"a.fits": [[[0, 0], [1e9, 0], [5, 5]]]}'],
)
def test_misshapen_polygons_are_refused_by_name(tmp_path, frame, text, capsys):
    label(tmp_path, "a", frame)
    (tmp_path / "polygons.json").write_text(text)
    assert main(["evaluate", str(tmp_path)]) == 1
    assert "polygons.json is not of the form" in capsys.readouterr().err


def test_a_manifest_gives_setups_and_kinds(tmp_path, frame):
    entries = []
    for name, kind in [("a", "satellite"), ("b", "meteor"), ("c", "unknown")]:
        label(tmp_path, name, frame)
        entries.append({"file": f"{name}.fits", "setup": name, "trails": [{"points": LINE, "kind": kind}]})
    label(tmp_path, "unlabelled", frame)
    entries.append({"file": "unlabelled.fits", "roles": ["series"]})
    (tmp_path / "manifest.json").write_text(json.dumps(entries))
    rows = {row["group"]: row for row in evaluate(labelled_frames(tmp_path), TrailFinder())}
    assert [rows[group]["kinds"] for group in ("all", "satellite", "meteor")] == [0.5, 1, 0]
    assert (rows["all"]["trails"], rows["all"]["false"], rows["setup c"]["recall"]) == (3, 0, 1)


def test_evaluate_uses_the_provider(labelled, capsys):
    assert main(["evaluate", str(labelled), "--provider", "abacus"]) == 1
    assert "'abacus'" in capsys.readouterr().err
