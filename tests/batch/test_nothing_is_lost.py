"""No run replaces an input, another output, or what a camera is still writing."""

import os
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest
from astropy.io import fits
from PIL import Image

import trailmask
from helpers import covered, with_trails
from trailmask.batch import Options, _plan, _watch, plan_outputs
from trailmask.cli import main
from trailmask.masking import TrailFinder

LINE = [(0, 30), (191, 70)]
PIXELS = with_trails(LINE, shape=(192, 192))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks at Linux's open files")


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_watch, "POLL_SECONDS", 0.01)
    write_frame("night/a.fits")


def mask(command):
    return main(["mask", *command.split(), "--threads", "1"])


def write_frame(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, PIXELS)


def write_mosaic(path):
    images = [fits.ImageHDU(pixels, name="SCI") for pixels in (PIXELS, PIXELS[::-1])]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(path)
    with fits.open(path) as hdus:
        return Path(path).read_bytes(), hdus[2].fileinfo()["hdrLoc"]


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, capsys, cause):
    before = read_all_files()
    assert mask(command) == 1
    assert cause in capsys.readouterr().err
    assert read_all_files() == before


def watch_night(folder=None, **options):
    make_plan = partial(plan_outputs, [Path("night")], folder, recursive=False, masks_only=True)
    if not options:
        make_plan = partial(make_plan, masks_only=False)
    return closing(_watch.watch(make_plan, Options(**options)))


@pytest.mark.parametrize(
    ("other", "command"),
    [
        ("zero/b.fits", "zero -o . --masks-only --export zero"),
        ("zero/b.fits", "zero -o new/.. --masks-only --export zero"),
        ("night/fill/a.fits", "night -r --in-place --export fill"),
        ("masked/weight/a.weight.fits", "night masked/weight/a.weight.fits --masks-only --export weight"),
    ],
)
def test_an_export_never_replaces_an_input(other, command, capsys):
    write_frame(other)
    assert_refused(f"{command} --overwrite", capsys, "would replace the input")


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("output", ["a.fits.mask.fits", "zero/a.fits"])
@pytest.mark.parametrize("target", ["a.fits", "a.reg"])
def test_nor_does_an_output_that_is_a_link_to_one(link, output, target, capsys):
    Path("night/a.reg").write_text("image\n")
    Path("masked/zero").mkdir(parents=True)
    link(Path("night", target).absolute(), f"masked/{output}")
    assert_refused("night --masks-only --export zero --overwrite", capsys, "would replace the input")


def test_two_outputs_never_share_a_file(capsys):
    assert_refused("night --table masked/a.fits", capsys, "two outputs")
    assert_refused("night --masks-only --table masked/A.FITS.mask.fits", capsys, "two outputs")
    write_mosaic("night/m.fits")
    write_frame("night/m.1.fits")
    assert_refused("night --export png --overwrite", capsys, "m.1.mask.png")


def test_a_picture_and_its_conversion_never_share_an_export(capsys):
    Image.fromarray(PIXELS.astype("u1")).save("night/b.jpg")
    write_frame("night/b.jpg.fits")
    if mask("night --export zero --overwrite") == 0:
        assert len(os.listdir("masked/zero")) == 3
    else:
        assert "two outputs" in capsys.readouterr().err


def test_in_place_leaves_a_read_only_file_alone(capsys):
    Path("night/a.fits").chmod(0o444)
    assert_refused("night --in-place --overwrite", capsys, "read-only")
    assert mask("night --in-place --masks-only") == 0


def test_in_place_leaves_a_hard_linked_file_alone(capsys):
    os.link("night/a.fits", "backup.fits")
    assert_refused("night --in-place --overwrite", capsys, "hard links")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_in_place_keeps_the_owner_group_and_mode_through_a_link():
    os.chown("night/a.fits", 1234, 5678)
    os.chmod("night/a.fits", 0o640)
    os.symlink("night/a.fits", "link.fits")
    assert mask("link.fits --in-place") == 0
    status = os.stat("night/a.fits")
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
    assert fits.getdata("night/a.fits", "MASK").any()


@linux_only
def test_in_place_leaves_a_file_that_is_open_for_writing(capsys):
    with open("night/a.fits", "ab"):
        assert_refused("night --in-place", capsys, "open for writing")


@pytest.mark.parametrize("moment", ["search", "flush"])
def test_in_place_leaves_a_file_that_grows_meanwhile(moment, monkeypatch, capsys):
    original = Path("night/a.fits").read_bytes()
    owner, name = (TrailFinder, "find") if moment == "search" else (os, "fsync")
    function = getattr(owner, name)

    def append_and_call(*arguments, **options):
        with open("night/a.fits", "ab") as camera:
            camera.write(b"more")
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, append_and_call)
    assert mask("night --in-place") == 1
    assert "changed while" in capsys.readouterr().err
    assert list(read_all_files().values()) == [original + b"more"]


@pytest.mark.parametrize("reopens", [False, True])
def test_watch_loses_nothing_when_the_camera_pauses_between_two_ccds(reopens):
    content, second_ccd = write_mosaic("whole.fits")
    with watch_night() as results, open("night/a.fits", "wb", buffering=0) as camera:
        camera.write(content[:second_ccd])
        if reopens:
            camera.close()
        assert list(next(results).trails) == [1]
        with open("night/a.fits", "ab") if reopens else camera as stream:
            stream.write(content[second_ccd:])
        assert list(next(results).trails) == [1, 2]
    assert Path("night/a.fits").read_bytes() == content
    assert covered(trailmask.read("night/a.fits", 2).mask[::-1], LINE) == 1

    assert mask("night --in-place") == 0
    assert covered(fits.getdata("night/a.fits", "MASK", 1), LINE) == 1


def test_watch_refuses_a_late_clash_and_goes_on():
    with watch_night(Path("masked"), exports=("zero",)) as results:
        assert next(results).status == "written"
        write_frame("night/b.fits")
        write_frame("night/c.fits")
        os.link("night/a.fits", "masked/zero/b.fits")
        outcomes = {result.source.name: result for result in (next(results), next(results))}
    assert "would replace the input" in outcomes["b.fits"].message
    assert outcomes["c.fits"].status == "written"


@linux_only
def test_no_open_file_is_renamed_or_replaced(monkeypatch):
    replace = os.replace
    replaced = []

    def replace_as_windows_does(source, target):
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):
                if Path(os.readlink(descriptor)) in (Path(source).resolve(), Path(target).resolve()):
                    raise PermissionError(13, "Access is denied")
        replace(source, target)
        replaced.append(Path(target).name)

    monkeypatch.setattr(os, "replace", replace_as_windows_does)
    everything = "--overwrite --export regions,png,weight --report --table t.fits"
    for place in ["", "--masks-only", "--in-place", "--in-place --masks-only"] * 2:
        assert mask(f"night {place} {everything}") == 0
    Path("night/a.reg").write_text("image\nline(31,91,151,101)\n")
    replaced.clear()
    assert mask("night --in-place --corrections replace") == 0
    assert replaced.count("a.fits") == replaced.count("a.fits.mask.fits") == 2


def test_namesakes_on_two_drives_get_a_folder_each():
    class DrivePath(PureWindowsPath):
        def absolute(self):
            return self

        resolve = absolute

    frames = [DrivePath("C:/night/a.fits"), DrivePath("D:/night/a.fits"), DrivePath("//nas/sky/a.fits")]
    names = _plan._make_unique(dict.fromkeys(frames, Path("a.fits")))
    assert [name.as_posix() for name in names.values()] == [
        "C/night/a.fits",
        "D/night/a.fits",
        "nas/sky/a.fits",
    ]
