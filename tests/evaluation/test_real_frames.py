"""The figures on real frames must not fall. The model card gives today's."""

import json

import pytest

from trailmask.evaluation import evaluate, labelled_frames, list_setups
from trailmask.masking import TrailFinder
from trailmask.utils import MODELS

# For each row and column of `evaluate`'s table, about two trails or frames below what was measured.
MIN_FITTED = {
    ("all", "recall"): 0.915,
    ("all", "precision"): 0.51,
    ("all", "kinds"): 0.8,
    ("all", "untouched"): 0.84,
}
MIN_HELD_OUT = {
    ("all", "recall"): 0.67,
    ("all", "precision"): 0.65,
    ("all", "kinds"): 0.73,
    ("all", "untouched"): 0.79,
}


def get_station(setup):
    """The cameras of one observer are named alike. All of UKMON's begin alike, so they need more letters."""
    return setup[:11] if setup.startswith("ukmon-") else setup.split("-")[0]


def choose_held_out(folder):
    """Take every third station of those with a camera type, in the order of type and name."""
    entries = [entry for entry in json.loads((folder / "manifest.json").read_bytes()) if "camera" in entry]
    cameras = {}
    for entry in entries:
        cameras.setdefault(get_station(entry["setup"]), entry["camera"])
    stations = sorted(cameras, key=lambda station: (cameras[station], station))[::3]
    return {entry["setup"] for entry in entries if get_station(entry["setup"]) in stations}


def test_the_model_card_names_the_held_out_setups(real_frames):
    card = (MODELS / "MODEL_CARD.md").read_text("utf-8")
    named = card.split("--hold-out")[1].split("```")[0].replace("\\", "").split()
    assert set(named) == choose_held_out(real_frames)


@pytest.mark.parametrize(("is_held_out", "floors"), [(False, MIN_FITTED), (True, MIN_HELD_OUT)])
def test_figures_on_real_frames(real_frames, is_held_out, floors):
    held_out = choose_held_out(real_frames)
    setups = [setup for setup in list_setups(real_frames) if (setup in held_out) == is_held_out]
    rows = {row["group"]: row for row in evaluate(labelled_frames(real_frames, setups), TrailFinder())}
    figures = {(group, column): rows[group][column] for group, column in floors}
    assert {name: value for name, value in figures.items() if not value >= floors[name]} == {}
