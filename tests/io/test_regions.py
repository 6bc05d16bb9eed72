"""Labels, scoring, training and users' own networks."""

import numpy as np
import pytest
from astropy.io import fits

from helpers import LINE, end_error, sky, with_trails
from trailmask import find_trails
from trailmask.cli import main
from trailmask.evaluation._folder import labelled_frames

ARC = [(x, 150 + 0.0012 * (x - 256) ** 2) for x in np.linspace(0, 511, 40)]
DRAWN = "line(1,101,512,381)"


def label(folder, name, data, regions=None, header=None):
    path = folder / f"{name}.fits"
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, data, header)
    if regions is not None:
        path.with_suffix(".reg").write_bytes(regions if isinstance(regions, bytes) else regions.encode())


def test_exported_regions_come_back_as_labels(tmp_path):
    data = with_trails(ARC, [(100, 511), (150, 300)])
    label(tmp_path / "night", "a", data)
    label(tmp_path / "night", "b", sky())
    assert (
        main(["mask", str(tmp_path / "night"), "-o", str(tmp_path / "labelled"), "--export", "regions"]) == 0
    )
    first, second = labelled_frames(tmp_path / "labelled")
    assert not second.trails
    assert len(first.trails) == 2
    for trail, back in zip(find_trails(data), first.trails):
        np.testing.assert_allclose(back.points, trail.points, atol=0.01)
        assert (back.width, back.kind) == (pytest.approx(trail.width, abs=0.06), trail.kind)
    (tmp_path / "labelled" / "b.fits.reg").write_text("corrected")
    main(["mask", str(tmp_path / "night"), "-o", str(tmp_path / "labelled"), "--export", "regions"])
    assert (tmp_path / "labelled" / "b.fits.reg").read_text() == "corrected"


@pytest.mark.parametrize(
    "text",
    [
        f"image\n{DRAWN}",
        f"# Region file format: DS9\r\nglobal color=green width=1\r\nphysical\r\n{DRAWN} # line=0 0\r\n",
        f"\ufeffimage;{DRAWN} # tag={{Width = 8.7}}",
        "image\nline(256.5,241,512,381)\nline(256.5,241,1,101)",
        "image\npolygon(1,91,512,371,512,391,1,111)",
        "sky",
    ],
)
def test_regions_as_people_save_them(tmp_path, frame, wcs, text):
    if text == "sky":
        text = "fk5\nline({:.8f},{:.8f},{:.8f},{:.8f})".format(*wcs.all_pix2world(LINE, 0).ravel())
    label(tmp_path, "a", frame, text, wcs.to_header())
    ((trail,),) = [one.trails for one in labelled_frames(tmp_path)]
    assert end_error(trail, LINE) < (12 if "polygon" in text else 0.1)
    assert "polygon" in text or trail.width == pytest.approx(8.7, abs=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DRAWN, "read whole"),
        ("image\nline(1,2,3", "read whole"),
        ("image\ncircle(5,5,5)", "draw trails as lines"),
        ("fk5\nline(150,2,150.1,2)", "no WCS"),
        (f"image\n{DRAWN} # tag={{width=6,5}}", "width=6,5"),
        (f"image\n{DRAWN} # tag={{kind=ufo}}", "kind=ufo"),
        (f"image\n{DRAWN}".encode("utf-16"), "utf-8"),
    ],
)
def test_unclear_regions_are_refused_by_name(tmp_path, frame, text, words):
    label(tmp_path, "a", frame, text)
    with pytest.raises(ValueError, match=rf"a\.reg.*{words}"):
        list(labelled_frames(tmp_path))
