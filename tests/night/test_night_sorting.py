"""Folders as cameras' programs and observatories leave them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from night_camera import SHAPE, Camera, plan
from PIL import Image

from trailmask.night import describe_plan, plan_night
from trailmask.night.frames import guess_frame_type


@pytest.fixture
def camera(tmp_path):
    return Camera(tmp_path / "night")


def count_lights(night):
    return {stack.paths.stack.name: len(stack.lights) for stack in night.stacks}


def list_folders(frames):
    return {frame.path.parent.name for frame in frames}


def save_picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(list(str(path).encode())).integers(0, 255, SHAPE, "u1")).save(path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Darks", "dark"),
        ("darks_300s_-10C", "dark"),
        ("2026-09-12 Flats Ha", "flat"),
        ("Ha flats", "flat"),
        ("biases", "bias"),
        ("offsets", "bias"),
        ("DARKFLAT", "flat dark"),
        ("flat_darks", "flat dark"),
        ("skyflats", "flat"),
        ("masterDark_BIN-1_6248x4176", "dark"),
        ("pp_flat_stacked", "flat"),
        ("dark001", "dark"),
        ("Lights", "light"),
        ("Dark Shark", None),
        ("dark site 2026", None),
        ("Flaming Star", None),
        ("LDN 1235 Dark Shark", None),
        ("IMG_0001", None),
        ("1" * 200 + "x", None),
    ],
)
def test_names(name, expected):
    assert guess_frame_type(name) == expected


def test_nina(camera):
    for target, filter_name in [("M 31", "Ha"), ("M 31", "L"), ("NGC 7000", "Ha")]:
        camera.shoot("light", f"2026-09-12/{target}/LIGHT/{filter_name}", OBJECT=target, FILTER=filter_name)
    camera.shoot("light", "2026-09-13/M31/LIGHT", OBJECT="m31", FILTER="H-alpha")
    camera.shoot("light", "2026-09-12/SNAPSHOT", OBJECT="Snapshot", IMAGETYP="SNAPSHOT")
    for filter_name, seconds in [("Ha", 6), ("L", 0.5)]:
        camera.shoot("flat", f"FlatWizard/FLAT/{filter_name}", seconds=seconds, FILTER=filter_name)
        camera.shoot("dark", f"FlatWizard/DARK/{filter_name}", seconds=seconds, FILTER=filter_name)
    camera.shoot("dark", "DARK")
    night = plan(camera.folder)
    assert count_lights(night) == {"M_31_Ha.fits": 6, "M_31_L.fits": 3, "NGC_7000_Ha.fits": 3}
    for stack in night.stacks:
        filter_name = stack.paths.stack.stem.rpartition("_")[2]
        [match] = set(stack.lights.values())
        assert list_folders(match.dark) == {"DARK"}
        assert list_folders(match.flat) == list_folders(match.flat_matches[0].dark) == {filter_name}


def test_asiair_and_seestar(camera):
    camera.shoot("light", "Autorun/Light/M42", OBJECT="M42")
    save_picture(camera.folder / "Autorun/Light/M42/l0_thn.jpg")
    camera.shoot("light", "Preview/M42", OBJECT="M42")
    camera.shoot("light", "M 94_sub", count=4, OBJECT="M 94")
    save_picture(camera.folder / "M 94_sub/l0.jpg")
    save_picture(camera.folder / "M 94/Stacked_4_M 94.jpg")
    camera.save("M 94/Stacked_4_M 94.fit", np.ones((3, *SHAPE)), OBJECT="M 94", IMAGETYP="Light")
    camera.save("Live/M42/result.fit", np.ones(SHAPE), OBJECT="M42", IMAGETYP="Light", STACKCNT=3)
    (camera.folder / "M 94_sub/._l0.fits").write_bytes(b"from macOS")
    night = plan(camera.folder)
    assert count_lights(night) == {"M42_R.fits": 3, "M_94_R.fits": 4}
    assert not night.inventory.unreadable


def test_folders_name_the_type_target_and_filter_where_headers_do_not(tmp_path):
    camera = Camera(tmp_path / "night", FILTER=None)
    for folder in ("Orion/night 1/lights/Ha", "Orion/night 2/lights/Ha", "Orion/OIII", "Dark Shark/Ha"):
        camera.shoot("light", folder, IMAGETYP=None)
    camera.shoot("dark", "darks", IMAGETYP="LIGHT")
    camera.shoot("flat", "flats/Ha", IMAGETYP=None)
    night = plan(camera.folder)
    assert count_lights(night) == {"Dark_Shark_Ha.fits": 3, "Orion_Ha.fits": 6, "Orion_OIII.fits": 3}
    matches = [next(iter(stack.lights.values())) for stack in night.stacks]
    assert [(len(match.dark), len(match.flat)) for match in matches] == [(3, 3), (3, 3), (3, 0)]


def test_the_pointing_groups_frames_that_each_have_a_name_and_splits_one_name(camera):
    for number in range(3):
        frames = [(f"pluto_{number:03}", "19:28:32"), (f"ceres try {number}", "03:00:00")]
        frames += [("field", "10:00:00"), ("field", "14:00:00")]
        for index, (name, ra) in enumerate(frames):
            camera.save(f"{index}{number}.fits", camera.bias, OBJECT=name, RA=ra, DEC=f"-22:24:0{number}")
    names = ["ceres_try_R.fits", "field_R.fits", "field_R_2.fits", "pluto_R.fits"]
    assert count_lights(plan(camera.folder)) == dict.fromkeys(names, 3)


def test_flats_that_name_no_filter_serve_only_a_night_of_one(camera):
    camera.shoot("light")
    camera.shoot("flat", FILTER=None)
    assert all(match.flat for match in plan(camera.folder).stacks[0].lights.values())
    camera.shoot("light", "more", FILTER="B")
    assert not any(match.flat for stack in plan(camera.folder).stacks for match in stack.lights.values())


def test_two_cameras_give_two_stacks_with_their_own_darks(camera):
    camera.shoot("dark", "a1", INSTRUME="ASI2600MM")
    camera.shoot("dark", "a2", INSTRUME="QHY600")
    camera.shoot("light", "a1", OBJECT="M1", INSTRUME="ASI2600MM")
    camera.shoot("light", "a2", OBJECT="M1", INSTRUME="QHY600")
    night = plan(camera.folder)
    assert list(count_lights(night).values()) == [3, 3]
    for stack in night.stacks:
        assert all(list_folders(match.dark) == list_folders(stack.lights) for match in stack.lights.values())


@pytest.mark.parametrize("target", ["../../etc", "C:\\x", "NUL", "a" * 68, "?*", ".hidden"])
def test_a_target_s_name_cannot_leave_the_folder(camera, target):
    camera.shoot("light", "", OBJECT=target, FILTER=None)
    [stack] = plan(camera.folder).stacks
    assert stack.paths.stack.parent == camera.folder.parent / "results"
    assert stack.paths.stack.stem.replace("_", "").isalnum()
    assert stack.paths.stack.stem != "NUL"


def test_no_exposure_counts_twice(camera):
    for number in range(3):
        cards = {"OBJECT": "M1", "DATE-OBS": f"2026-01-01T20:0{number}:00"}
        camera.save(f"lights/{number}.fits", camera.expose(1000, 1), **cards)
        camera.save(f"mine/r_{number}.fit", camera.response, "f4", PROGRAM="Siril v1.2", **cards)
    shutil.copytree(camera.folder / "lights", camera.folder / "my backup/lights")
    camera.shoot("light", "lights/rejected", OBJECT="M1")
    [stack] = plan(camera.folder).stacks
    assert [light.path for light in stack.lights] == sorted(camera.folder.glob("lights/*.fits"))


@pytest.mark.parametrize("folder", ["masked", "calibrated"])
def test_processed_frames_are_stacked_if_they_are_all_there_is(camera, folder):
    camera.shoot("light", folder)
    assert count_lights(plan(camera.folder)) == {"R.fits": 3}


def test_pictures_are_lights_only_where_there_are_no_others(camera):
    for number in range(3):
        save_picture(camera.folder / f"lights/{number}.jpg")
    assert count_lights(plan(camera.folder)) == {"stack.fits": 3}
    save_picture(camera.folder / "lights/edited.tif")
    assert count_lights(plan(camera.folder)) == {"stack.fits": 4}
    camera.shoot("light", "lights", count=2)
    save_picture(camera.folder / "export.tif")
    assert count_lights(plan(camera.folder)) == {"R.fits": 2}


def test_one_stack_takes_one_filter_and_not_the_subfolders(camera, tmp_path):
    camera.shoot("light", "", FILTER=None, INSFLNAM="V")
    camera.save("a.fits", camera.bias, FILTER=None, INSFLNAM="B")
    camera.shoot("light", "older", FILTER="V")
    camera.shoot("dark")
    [stack] = plan_night([camera.folder], tmp_path / "stack.fits").stacks
    assert [light.path.name for light in stack.lights] == ["l0.fits", "l1.fits", "l2.fits"]
    assert all(match.dark for match in stack.lights.values())
    [cause] = stack.left_out.values()
    assert cause.startswith("its filter is 'B'")
    [stack] = plan_night([camera.folder], tmp_path / "b.fits", reference=camera.folder / "a.fits").stacks
    assert [light.path.name for light in stack.lights] == ["a.fits"]


def test_one_light_that_is_left_of_several_makes_no_stack(camera):
    camera.shoot("dark")
    camera.shoot("light", GAIN=0)
    camera.shoot("light", "more", count=1)
    [stack] = plan_night([camera.folder], camera.folder / "stack.fits", darks=[camera.folder / "dark"]).stacks
    assert "its gain is 0" in stack.refusal


def test_one_folder_may_be_named_for_every_kind(camera):
    for kind in ("light", "bias", "dark", "flat"):
        camera.shoot(kind, "")
    [stack] = plan(camera.folder, bias=camera.folder, darks=camera.folder, flats=camera.folder).stacks
    [match] = set(stack.lights.values())
    assert [
        "".join({frame.path.name[0] for frame in frames})
        for frames in (stack.lights, match.bias, match.dark, match.flat)
    ] == list("lbdf")


def test_named_frames_take_the_place_of_the_night_s_own(camera, tmp_path):
    camera.shoot("light")
    camera.shoot("dark")
    library = camera.shoot("dark", tmp_path / "library/100 s", count=1, IMAGETYP="LIGHT").parent
    [stack] = plan(camera.folder, darks=library).stacks
    assert {frozenset(list_folders(match.dark)) for match in stack.lights.values()} == {frozenset(["100 s"])}


def test_planning_reads_no_pixels(camera, monkeypatch):
    for kind in ("light", "bias", "dark", "flat"):
        camera.shoot(kind)
    monkeypatch.setattr(fits.PrimaryHDU, "data", property(lambda _: pytest.fail("the pixels were read")))
    assert list(describe_plan(plan(camera.folder)))[1:] == [
        "  lights      3 frames of 100 s, filter R",
        "  dark        3 frames of 100 s, -10 °C",
        "  flat        3 frames of 2 s, filter R",
        "  flat's bias 3 frames",
        "  flat's dark 3 frames of 100 s, -10 °C, scaled",
    ]


@pytest.mark.parametrize("output", ["stack.png", "stack.fits.fz", "stack.xisf"])
def test_other_formats_are_refused_as_the_output(camera, output):
    with pytest.raises(ValueError, match="must be a folder, or a FITS or TIFF"):
        plan_night([camera.shoot("light")], Path(output))
