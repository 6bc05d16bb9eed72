"""Region files: as we export them, as people type them, and as DS9 saves them."""

import shutil
import subprocess

import numpy as np
import pytest
import regions
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.wcs import WCS
from PIL import Image

import trailmask
from helpers import DATA, LINE, covered, end_error, sky, with_trails
from trailmask.cli import main
from trailmask.evaluation._folder import labelled_frames
from trailmask.io import read_drawing, regions_to_drawing

ARC = [(x, 150 + 0.0012 * (x - 256) ** 2) for x in np.linspace(0, 511, 40)]
DRAWN = "line(1,101,512,381)"
BLANK = np.zeros((512, 512))
EVERY_SHAPE = """image
line(10,20,200,120) # line=0 1 tag={trail=1} tag={width=6.5} text={a; b # c line(1,2,3,4)}
# segment(50,160,225,280,280,390) tag={kind=meteor}
# vector(300,60,150,30) vector=1
# projection(50,460,200,500,0)
# projection(250,460,400,480,12)
# ruler(450,160,500,300) ruler=fk5 arcsec
box(380,380,120,10,110)
ellipse(100,380,60,5,-20)
polygon(300,10,420,10,420,22)
-circle(105,70,20)
-box(137,220,40,20,70)
# text(30,30) text={line(1,2,3,4)}
# compass(100,100,20) compass=fk5 {N} {E} 1 1
# composite(100,100,20) || composite=1 tag={width=9}
line(330,200,370,240) ||
line(370,240,420,280)
# -composite(100,100,20) || composite=1
line(20,300,40,340) ||
line(20,440,40,400)
"""

needs_ds9 = pytest.mark.skipif(
    not (shutil.which("ds9") and shutil.which("xvfb-run")), reason="needs DS9 and xvfb-run"
)


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


def run_ds9(arguments):
    # On any error DS9 waits for a click.
    subprocess.run(["xvfb-run", "-a", "timeout", "60", "ds9", *arguments.split(), "-exit"], check=True)


def write_labelled(folder, name, data, text=None, header=None):
    path = folder / f"{name}.fits"
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, header)
    if text is not None:
        path.with_suffix(".reg").write_bytes(text if isinstance(text, bytes) else text.encode())


def draw(tmp_path, text, frame=BLANK):
    path = tmp_path / "a.reg"
    path.write_text(text)
    return read_drawing(path, frame)


def write_picture(path, data):
    Image.fromarray((data - 950).clip(0, 255).astype("u1")).save(path, quality=95)
    return trailmask.read(path)


def test_exported_regions_come_back_as_labels(tmp_path):
    data = with_trails(ARC, [(100, 511), (150, 300)])
    write_labelled(tmp_path / "night", "a", data)
    write_labelled(tmp_path / "night", "b", sky())
    command = ["mask", "night", "-o", "labelled", "--export", "regions"]
    assert main(command) == 0
    first, second = labelled_frames(tmp_path / "labelled")
    assert not second.trails
    assert len(first.trails) == 2
    for trail, label in zip(trailmask.find_trails(data), first.trails):
        np.testing.assert_allclose(label.points, trail.points, atol=0.01)
        assert (label.width, label.kind) == (pytest.approx(trail.width, abs=0.06), trail.kind)
    (tmp_path / "labelled" / "b.fits.reg").write_text("corrected")
    main(command)
    assert (tmp_path / "labelled" / "b.fits.reg").read_text() == "corrected"


@pytest.mark.parametrize(
    "text",
    [
        DRAWN,
        f"# Region file format: DS9\r\nglobal color=green width=1\r\nphysical\r\n{DRAWN} # line=0 0\r\n",
        f"\ufeffimage;{DRAWN} # tag={{Width = 8.7}}",
        f"image\n{DRAWN} # line=1 1 color=#f00 text='a;b'\n# line(1,1,90,90); line(5,1,9,90)\n# vector too",
        f"image\n{DRAWN}".encode("utf-16"),
        f"image\n{DRAWN} # text={{météore}}".encode("cp1252"),
        "IMAGE\n+LINE 1 101 512 381",
        "fk5\nline(1i,101i,512i,381i)",
        "image\nline(256.5,241,512,381)\nline(256.5,241,1,101)",
        "image;line(1,101,256.5,241)||line(256.5,241,512,381);",
        "image\n# segment(1,101,256.5,241,512,381)",
        "image\n# vector(1,101,582.684,28.7203) vector=1",
        "image\n# projection(1,101,512,381,0)",
        "image\n# ruler(1,101,512,381) ruler=image image",
        "sky",
    ],
)
def test_regions_as_people_save_them(tmp_path, frame, wcs, text):
    if text == "sky":
        text = "fk5\nline({:.8f},{:.8f},{:.8f},{:.8f})".format(*wcs.all_pix2world(LINE, 0).ravel())
    write_labelled(tmp_path, "a", frame, text, wcs.to_header())
    (labelled,) = labelled_frames(tmp_path)
    (trail,) = labelled.trails
    assert end_error(trail, LINE) < 0.1
    assert trail.width == pytest.approx(8.7, abs=1.5)


@pytest.mark.parametrize(
    "text",
    ["polygon(1,91,512,371,512,391,1,111)", "box(256.5,241,583,20,28.72)", "# projection(1,91,512,371,18)"],
)
def test_outlines_are_masked_at_their_full_width(tmp_path, frame, text):
    (tmp_path / "a.reg").write_text(f"image\n{text}")
    (trail,) = trailmask.read_regions("a.reg", frame)
    assert covered(trail.to_mask(), LINE) == 1
    assert trail.width == pytest.approx(19, abs=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image\nline(1,2,3", "line 2.*brackets"),
        ("image\nline(1,2,3)", "3 numbers"),
        ("image\nline(1,2,3,nan)", "not a number"),
        ("image\nline(1,2,3,1e30)", "nowhere near"),
        (f"image\n{DRAWN} {DRAWN}", "line of its own"),
        ("image\ncircle(5,5,5)", "draw trails as lines"),
        ("image\n-panda(5,5,0,360,4,0,20,1)", "draw trails as lines"),
        ("image\n# segment(1,2,3,4,5)", "5 numbers"),
        (f"# tile 2\nimage\n{DRAWN}", "several detectors"),
        (f"wcsa;{DRAWN}", "image coordinates"),
        ("<?xml version='1.0'?>", "not DS9's"),
        ("fk5\nline(150,2,150.1,2)", "no WCS"),
        (f"image\n{DRAWN} # tag={{width=6,5}}", "width=6,5"),
        (f"image\n{DRAWN} # tag={{kind=ufo}}", "kind=ufo"),
    ],
)
def test_unclear_regions_are_refused_by_name(tmp_path, text, words):
    with pytest.raises(ValueError, match=rf"a\.reg.*{words}"):
        draw(tmp_path, text)


@pytest.mark.parametrize("trail", ["line(1,101,512,101) # tag={width=10}", "box(256.5,101,511,10,0)"])
@pytest.mark.parametrize(
    "exclusion",
    [
        "-box(251,101,100,60,0)",
        "-circle(251,101,50)",
        "ellipse(251,101,80,50,90) # include=0",
        "-polygon(201,1,301,1,301,200,201,200)",
    ],
)
def test_an_excluded_shape_takes_away_what_it_covers(tmp_path, trail, exclusion):
    (tmp_path / "a.reg").write_text(f"image\n{exclusion}\n{trail}")
    unmasked = np.flatnonzero(~trailmask.read_regions("a.reg", sky()).to_mask()[100])
    assert unmasked[[0, -1]] == pytest.approx([200, 300], abs=1)
    assert len(unmasked) == np.ptp(unmasked) + 1

    from_file = read_drawing(tmp_path / "a.reg", BLANK)
    from_objects = regions_to_drawing(regions.Regions.read("a.reg"), BLANK)
    assert_same_drawing(from_objects, from_file, tolerance=0.01)


def test_an_excluded_line_takes_away_its_own_trail_only(tmp_path):
    text = "image\nline(1,101,512,101)\nline(201,1,201,512)\n-line(1,102,512,100)\n-line(300,300,400,400)"
    (label,) = draw(tmp_path, text).trails
    np.testing.assert_array_equal(label.points, [(200, 0), (200, 511)])


def test_a_line_of_no_length_marks_nothing(tmp_path):
    assert draw(tmp_path, "image\nline(5,5,5,5)").trails == []


def test_shuffled_lines_are_joined_into_their_trails(tmp_path):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 500, 200)
    curves = [np.column_stack([x, 30 * number + 1e-3 * x**2]) + 1 for number in range(5)]
    segments = np.concatenate([np.stack([curve[:-1], curve[1:]], axis=1) for curve in curves])
    lines = ["line({},{},{},{})".format(*rng.permutation(ends).flat) for ends in rng.permutation(segments)]
    joined = [label.points + 1 for label in draw(tmp_path, "\n".join(lines)).trails]
    joined = [points if points[0, 0] < points[-1, 0] else points[::-1] for points in joined]
    np.testing.assert_allclose(sorted(joined, key=lambda points: points[0, 1]), curves)


def assert_same_drawing(found, expected, tolerance):
    assert [label.kind for label in found.trails] == [label.kind for label in expected.trails]
    np.testing.assert_equal(
        [label.width for label in found.trails], [label.width for label in expected.trails]
    )
    assert len(found.outlines) == len(expected.outlines)
    lines = [(a.points, b.points) for a, b in zip(found.trails, expected.trails)]
    for points, expected_points in lines + list(zip(found.outlines, expected.outlines)):
        distances = np.linalg.norm(points[:, None] - expected_points, axis=2)
        assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < tolerance


@needs_ds9
@pytest.mark.parametrize(("parity", "arcsec_per_pixel"), [(-1, 1), (1, 60)])
def test_every_system_that_ds9_saves_in(tmp_path, parity, arcsec_per_pixel):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = "RA---TAN", "DEC--TAN"
    wcs.wcs.crval = 150, 62
    wcs.wcs.crpix = 200, 300
    wcs.wcs.cd = np.array([[0.8 * parity, 0.6], [-0.6 * parity, 0.8]]) * arcsec_per_pixel / 3600
    header = wcs.to_header()
    header.update(LTV1=-10, LTV2=-20, LTM1_1=0.5, LTM2_2=0.5, DTV1=2048, DTM2_2=-1, ATV2=7)
    write_labelled(tmp_path, "a", BLANK, EVERY_SHAPE, header)
    systems = {name: f"-regions system {name}" for name in ("image", "physical", "detector", "amplifier")}
    for name in ("icrs", "fk5", "fk4", "galactic", "ecliptic"):
        for notation in ("degrees", "sexagesimal"):
            systems[name + notation] = (
                f"-regions system wcs -regions sky {name} -regions skyformat {notation}"
            )
    saves = " ".join(f"{choice} -regions save {name}.reg" for name, choice in systems.items())
    run_ds9(f"a.fits -regions load a.reg {saves}")

    frame = trailmask.read("a.fits")
    expected = read_drawing(tmp_path / "a.reg", frame)
    assert (len(expected.trails), len(expected.outlines)) == (8, 4)
    for name in systems:
        # A cut moves in steps of half a pixel.
        assert_same_drawing(read_drawing(tmp_path / f"{name}.reg", frame), expected, tolerance=0.6)


@needs_ds9
def test_ds9_shows_a_pictures_regions_on_its_trail(tmp_path, frame):
    """DS9 has one loader for all pictures, but Debian's build opens no JPEG or TIFF."""
    picture = write_picture("a.png", frame)
    assert main(["mask", "a.png", "--export", "regions"]) == 0
    run_ds9("-png a.png -regions load masked/a.png.reg -regions save saved.reg -save fits shown.fits")
    shown = fits.getdata("shown.fits")
    (label,) = read_drawing(tmp_path / "saved.reg", shown).trails
    assert end_error(label, trailmask.find_trails(shown)[0].points) < 2
    (trail,) = trailmask.read_regions("saved.reg", picture)
    assert end_error(trail, LINE) < 2


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_lines_drawn_on_a_picture_count_from_its_bottom(tmp_path, frame, name):
    picture = write_picture(name, frame)
    (tmp_path / "a.reg").write_text("image\nline(1,412,512,132) # line=0 0")
    (trail,) = trailmask.read_regions("a.reg", picture)
    assert end_error(trail, LINE) < 0.01
    (labelled,) = labelled_frames(tmp_path)
    assert end_error(labelled.trails[0], LINE) < 0.01

    made_in_python = regions.LinePixelRegion(*(regions.PixCoord(x, y) for x, y in LINE))
    for shapes in (regions.Regions.read("a.reg"), regions.Regions([made_in_python])):
        assert end_error(regions_to_drawing(shapes, picture).trails[0], LINE) < 0.01
    (label,) = draw(tmp_path, f"image\n{DRAWN} # tag={{origin=upper}}", picture).trails
    assert end_error(label, LINE) < 0.01


def test_seeds_drawn_on_a_picture_find_a_faint_trail(tmp_path):
    line = [(100, 100), (300, 160)]
    picture = write_picture("a.png", with_trails(line, peak=0.3))
    (tmp_path / "a.reg").write_text("image\nline(101,412,301,352)")
    (trail,) = trailmask.find_trails(picture, seeds="a.reg")
    assert covered(trail.to_mask(), line) > 0.75


def test_to_regions_comes_back_in_place(tmp_path, frame):
    picture = write_picture("a.png", frame)
    assert main(["mask", "a.png"]) == 0
    from_fits = CCDData(frame, unit="adu")
    for ccd, trails, shown in [
        (from_fits, trailmask.find_trails(from_fits), LINE),
        (picture, trailmask.find_trails(picture)[:1], [(0, 411), (511, 131)]),
        (picture, trailmask.read_trails("a.png"), [(0, 411), (511, 131)]),
    ]:
        shapes = trails.to_regions()
        shapes.write("a.reg", overwrite=True)
        assert end_error(read_drawing(tmp_path / "a.reg", BLANK).trails[0], shown) < 2
        for drawing in (regions_to_drawing(shapes, ccd), read_drawing(tmp_path / "a.reg", ccd)):
            assert end_error(drawing.trails[0], LINE) < 2


@pytest.mark.parametrize(
    ("name", "added_line"),
    [("picture.png.reg", "line(11,51,81,61)"), ("saved_by_ds9.reg", "line(11,14,81,4) # line=0 0")],
)
def test_format_1_regions_of_a_picture_mean_the_same(tmp_path, name, added_line):
    """A line that is typed into the file counts from the top; one that is drawn in DS9, from the bottom."""
    picture = trailmask.read(DATA / "format_1" / "picture.png")
    text = (DATA / "format_1" / name).read_text()
    exported, added = draw(tmp_path, text + added_line, picture).trails
    assert end_error(exported, [(0, 12), (95, 40)]) < 0.2
    assert end_error(added, [(10, 50), (80, 60)]) == 0
