"""What the commands take from a shell, and what they print to it."""

import io
import sys
from pathlib import Path

import cv2
import pytest
from astropy.io import fits
from astropy.table import Table

from helpers import with_trails
from trailmask import cli
from trailmask.cli import main
from trailmask.io import expand_inputs
from trailmask.masking import TrailFinder

PIXELS = with_trails([(0, 30), (191, 70)], shape=(192, 192))
COMMANDS = ["demo", "mask", "stack", "movers", "evaluate", "train"]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


def write_frames(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        fits.writeto(name, PIXELS)


def use_cp1252(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setattr(sys, "stderr", console)
    return console.buffer


def test_wildcards_are_expanded_and_brackets_are_names_first():
    write_frames("M31 [Ha]/a.fits", "M31 [Ha]/b[1].fits", "M31 [Ha]/b1.fits", "M31 H/other.fits")
    assert main(["mask", "M31 [Ha]/b[1].fits", "M31 [Ha]/?.fits", "--in-place", "--masks-only"]) == 0
    assert sorted(path.name for path in Path().rglob("*.mask.fits")) == [
        "a.fits.mask.fits",
        "b[1].fits.mask.fits",
    ]
    assert [path.name for path in expand_inputs([Path("M31 [Ha]/*.fits")])] == [
        "a.fits",
        "b1.fits",
        "b[1].fits",
    ]
    assert [path.name for path in expand_inputs([Path("M31 H/[mno]ther.fits")])] == ["other.fits"]
    with pytest.raises(FileNotFoundError, match=r"\*\.cr2 doesn't exist"):
        expand_inputs([Path("*.cr2")])


@pytest.mark.parametrize("command", COMMANDS)
def test_help_on_a_cp1252_console(command, monkeypatch):
    printed = use_cp1252(monkeypatch)
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: trailmask {command}".encode() in printed.getvalue()


def test_a_name_that_a_cp1252_console_lacks(monkeypatch):
    write_frames("night/星.fits")
    printed = use_cp1252(monkeypatch)
    assert main(["mask", "night"]) == 0
    assert rb"\u661f.fits: 1 trail" in printed.getvalue()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "error", [MemoryError(), cv2.error("(-4:Insufficient memory) in 'OutOfMemoryError'")]
)
def test_running_out_of_memory_ends_in_a_message(command, error, monkeypatch, capsys):
    def run(_):
        raise error

    module = getattr(cli, f"_{command}")
    monkeypatch.setattr(module, "add_arguments", lambda _: None)
    monkeypatch.setattr(module, "run", run)
    assert main([command]) == 1
    assert "out of memory" in capsys.readouterr().err


def test_a_frame_too_large_for_memory_fails_alone(monkeypatch, capsys):
    def find(*_, **__):
        raise MemoryError

    write_frames("a.fits")
    monkeypatch.setattr(TrailFinder, "find", find)
    assert main(["mask", "a.fits"]) == 1
    assert "a.fits: FAILED: out of memory" in capsys.readouterr().err


def test_reports_and_tables_hold_no_absolute_path(tmp_path):
    home = tmp_path / "Ann Observer"
    write_frames(home / "one/lights/a.fits", home / "two/lights/a.fits", home / "two/lights/b.fits")
    (home / "two/lights/b.reg").write_text("nonsense(")
    options = ["-o", home / "out", "--report", "--table", "t.csv", "--corrections", "replace"]
    assert main(["mask", *map(str, [home / "one/lights", home / "two/lights", *options])]) == 1
    assert list(Table.read("t.csv")["file"]) == ["one/lights/a.fits", "two/lights/a.fits"]
    report = (home / "out/report.html").read_text("utf-8")
    assert "b.reg" in report
    assert "Observer" not in report
    assert tmp_path.name not in report
