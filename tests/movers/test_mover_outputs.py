"""Linking, ADES, the report and ``trailmask movers``."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from ades.valsubmit import valsubmit
from astropy import units as u
from astropy.coordinates import EarthLocation, SkyCoord, get_body_barycentric
from astropy.table import Table
from astropy.time import Time

from trailmask.cli import main
from trailmask.movers import link_movers, search_movers, write_ades
from trailmask.simulate import make_series

CONTEXT = {"station": "G37", "submitter": "A. O'Neil <&>", "aperture": 40 * u.cm}


@pytest.fixture(scope="module")
def search():
    return search_movers(
        make_series([(90, 80, 25, -14, 170), (170, 150, -12, 30, 3000)]), "40 arcsec/h", implants=40
    )


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_observations(path):
    """Each position's fields, from a file that the IAU's validator accepts."""
    valsubmit(str(path))
    assert Path("valsubmit.file").read_text().strip() == "submit is OK"
    return [{field.tag: field.text for field in row} for row in ElementTree.parse(path).iter("optical")]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
class TestAdes:
    def test_it_validates_and_holds_the_true_positions(self, search):
        write_ades(search.movers, "a.xml", zero_point=26, band="G", **CONTEXT)
        rows = read_observations("a.xml")
        assert [row["trkSub"] for row in rows[:4]] == ["tm00001"] * 3 + ["tm00002"] and len(rows) >= 5
        wcs = make_series(frames=1)[0].wcs
        for row in rows[:3]:
            hours = (Time(row["obsTime"][:-1]) - Time("2026-03-14T21:02:00")).to_value(u.h)
            true = wcs.pixel_to_world(170 - 12 * hours, 150 + 30 * hours)
            assert SkyCoord(row["ra"], row["dec"], unit="deg").separation(true).arcsec < 0.15
            assert float(row["mag"]) == pytest.approx(26 - 2.5 * np.log10(3000), abs=0.05)
        assert ElementTree.parse("a.xml").findtext(".//submitter/name") == CONTEXT["submitter"]

    def test_both_uncertainties_or_neither_and_no_packed_names(self, search):
        movers = search.movers.copy()
        movers["name"] = ["K23X07X", "tm00001"]
        movers["obs_dec_err"][0] = np.nan
        write_ades(movers, "a.xml", **CONTEXT)
        first, *_, last = read_observations("a.xml")
        assert (first["trkSub"], first["remarks"]) == ("tm00002", "named K23X07X")
        assert not {"rmsRA", "rmsDec"} & set(first) and {"rmsRA", "rmsDec"} <= set(last)

    def test_a_table_that_was_saved_still_exports(self, search):
        for name in ("a.ecsv", "a.fits"):
            table = search.movers.copy()
            table.meta.clear()
            table.write(name)
            write_ades(Table.read(name), name + ".xml", **CONTEXT)
        assert read_observations("a.ecsv.xml") == read_observations("a.fits.xml")

    def test_refusals(self, search):
        with pytest.raises(ValueError, match="implants"):
            write_ades(search.implants, "a.xml", **CONTEXT)
        with pytest.raises(ValueError, match="WCS"):
            write_ades(search.movers["x", "y"], "a.xml", **CONTEXT)
        with pytest.raises(ValueError, match="submitter"):
            write_ades(search.movers, "a.xml", **CONTEXT | {"submitter": "A|B"})
        assert not Path("a.xml").exists()
        Path("a.xml").write_text("mine")
        with pytest.raises(FileExistsError):
            write_ades(search.movers, "a.xml", **CONTEXT)


def simulate_night(day, radii, phases, tilts, rng):
    """Circular orbits near opposition, seen from a turning Earth, with 0.2″ errors."""
    times = Time("2024-03-20T06:00:00") + (day + np.array([0, 0.04, 0.08])) * u.day
    site = EarthLocation.from_geodetic(lon=-111, lat=35)
    sidereal_angle = np.radians(280.46 + 360.98565 * (times.jd - 2451545) + site.lon.deg)
    zenith = SkyCoord(sidereal_angle * u.rad, site.lat).cartesian.xyz.value
    observer = (get_body_barycentric("earth", times).xyz + zenith * u.R_earth).to_value(u.au)

    mean_motions = 0.0172 * radii[:, None] ** -1.5  # radians per day
    angles = phases[:, None] + mean_motions * (times.mjd - 60389.25)
    tilts = tilts[:, None]
    directions = -np.array([np.cos(angles), np.sin(angles) * np.cos(tilts), np.sin(angles) * np.sin(tilts)])
    x, y, z = radii[:, None] * directions - observer[:, None]
    ra_errors, dec_errors = rng.normal(scale=0.2 / 3600, size=(2, *x.shape))
    columns = {
        "obs_mjd": np.broadcast_to(times.mjd, x.shape),
        "obs_ra": np.degrees(np.arctan2(y, x)) % 360 + ra_errors,
        "obs_dec": np.degrees(np.arctan2(z, np.hypot(x, y))) + dec_errors,
        "obs_ra_err": np.full(x.shape, 0.2),
        "truth": np.arange(len(radii)),
    }
    return Table(columns)[rng.permutation(len(radii))]


def test_asteroids_are_linked_across_nights_and_never_wrongly():
    rng = np.random.default_rng(0)
    radii = rng.uniform(2.1, 3.3, size=30)
    phases = rng.uniform(-0.02, 0.02, size=30)
    tilts = 0.409 + rng.uniform(-0.3, 0.3, size=30)
    nights = [simulate_night(day, radii, phases, tilts, rng)[:26] for day in (0, 1, 3)]
    linked = link_movers([*nights, nights[0][:0]])
    assert len(linked) == 78
    for group in linked.group_by("name").groups:
        assert len(set(group["truth"])) == 1 and set(group["n_nights"]) == {len(group)}
    assert len(set(linked["name"])) <= len(set(linked["truth"])) + 5


def write_night(folder, day, movers):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(make_series(movers, frames=8)):
        frame.meta["DATE-OBS"] = frame.meta["DATE-OBS"].replace("-14T", f"-{14 + day}T")
        frame.wcs.wcs.crval[1] += day * 24 * 30 / 3600
        frame.write(folder / f"{9 - day} <b>{number}.fits")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_command_searches_each_night_links_them_and_keeps_earlier_results(capsys):
    for day in (0, 1):
        write_night(
            Path("lights"), day, [(120, 100, 0, 30, 900), (60 + 100 * day, 60, -20 + 45 * day, 9, 900)]
        )
    command = ["movers", "lights", "--max-rate", "40", "--implants", "30", "-o", "out"]
    assert main([*command, "--station", "G37", "--submitter", "A. B", "--aperture", "0.4"]) == 0
    assert capsys.readouterr().out.count("2 movers in 8 frames") == 2
    movers = Table.read("out/movers.ecsv")
    assert sorted(movers["n_nights"]) == [1, 1, 2, 2] and len(Table.read("out/implants.ecsv")) == 60
    assert {row["trkSub"] for row in read_observations("out/movers.xml")} == set(movers["name"])
    page = Path("out/report.html").read_text("utf-8")
    assert page.count("data:image/gif") == 4 and page.count("efficiency against magnitude") == 2
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.filterwarnings("default::UserWarning")
def test_the_command_names_a_bad_file_and_reports_an_empty_field(capsys):
    write_night(Path("lights"), day=0, movers=[])
    Path("lights/0.fits").write_bytes(next(Path("lights").iterdir()).read_bytes()[:9000])
    assert main(["movers", "lights", "--max-rate", "40 pix/h", "--implants", "0"]) == 0
    printed = capsys.readouterr()
    assert "0.fits is left out" in printed.err and "0 movers in 8 frames" in printed.out
    assert len(Table.read("movers/movers.ecsv")) == 0


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_no_output_holds_a_path(tmp_path):
    write_night(tmp_path / "lights", day=0, movers=[(120, 100, 0, 30, 900)])
    command = ["movers", str(tmp_path / "lights"), "--max-rate", "40", "--implants", "10"]
    command += ["-o", str(tmp_path / "out"), "--station", "G37", "--submitter", "A. B", "--aperture", "0.4"]
    assert main(command) == 0
    outputs = list(Path("out").iterdir())
    assert len(outputs) == 4
    for path in outputs:
        assert tmp_path.name not in path.read_text("utf-8")


@pytest.mark.parametrize("name", ["movers.ecsv", "implants.ecsv", "report.html", "movers.xml"])
@pytest.mark.parametrize("folder", ["lights", "darks"])
def test_no_output_replaces_an_input_through_a_link(name, folder, capsys):
    for kind in ("lights", "darks", "out"):
        Path(kind).mkdir()
        Path(kind, "a.fits").write_text(kind)
    Path("out", name).hardlink_to(Path(folder, "a.fits"))
    command = [
        "movers",
        "lights/a.fits",
        "--dark",
        "darks/a.fits",
        "--max-rate",
        "40",
        "-o",
        "out",
        "--overwrite",
    ]
    assert main(command) == 1
    assert "replace the input" in capsys.readouterr().err
    assert Path("out", name).read_text() == folder


@pytest.mark.parametrize("option", [["--catalogue", "Gaia DR3"], ["--zero-point", "25", "--band", "Johnson"]])
def test_a_bad_ades_option_is_refused_before_any_frame_is_read(option, capsys):
    ades = ["--station", "G37", "--submitter", "A. B", "--aperture", "0.4"]
    assert main(["movers", "missing", "--max-rate", "40", *ades, *option]) == 1
    assert option[-1] in capsys.readouterr().err
