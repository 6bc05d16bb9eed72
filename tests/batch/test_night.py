"""A whole night: exports, corrections, the table, and runs that are long or cut short."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import trailmask
from helpers import LINE, covered, sky, with_trails
from trailmask.batch import _watch
from trailmask.batch._options import Options
from trailmask.batch._plan import plan_outputs
from trailmask.cli import main
from trailmask.simulate import make_frame

COMMAND = [sys.executable, "-m", "trailmask", "mask", "night"]


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "night").mkdir()
    return tmp_path / "night"


def fill(night, count, **cards):
    for seed in range(count):
        data = make_frame((512, 512), seed=seed).data.astype("u2")
        fits.writeto(night / f"{seed:02}.fits", data, fits.Header(cards))


def mask(*options):
    return main(["mask", "night", *options])


def test_calibration_frames_and_strays_are_counted_and_json_is_clean(night, capsys):
    fill(night, 1, **{"DATE-OBS": "2026-03-01T21:04:05"})
    fits.writeto(night / "dark.fits", with_trails(LINE), fits.Header({"IMAGETYP": "DARK"}))
    (night / "notes.txt").write_text("clear")
    (night / "._00.fits").write_text("macOS")
    assert mask("--json") == 0
    out, err = capsys.readouterr()
    light, dark = map(json.loads, out.splitlines())
    assert (light["time"], light["trails"][0]["kind"], dark["status"]) == (
        "2026-03-01T21:04:05",
        "satellite",
        "skipped",
    )
    assert err.splitlines() == [
        "trailmask: calibration frames skipped: 1",
        "trailmask: other files skipped: 1",
    ]


@pytest.mark.parametrize("suffix", ["ecsv", "csv", "fits"])
def test_one_table_for_the_night(night, wcs, suffix):
    fits.writeto(night / 'é, "a".fits', with_trails(LINE, [(100, 0), (300, 511)]), wcs.to_header())
    fits.writeto(night / "plain.fits", with_trails(LINE))
    for _ in range(2):
        assert mask("--table", f"trails.{suffix}") == 0
        table = Table.read(f"trails.{suffix}")
        assert list(table["ra0"].mask) == [True, False, False]
        assert table["file"][1] == ('night/%C3%A9, "a".fits' if suffix == "fits" else 'night/é, "a".fits')
    assert mask("--table", "night/plain.fits") == 1


def test_dq_bit_is_set_and_taken_back(night):
    quality = np.zeros((512, 512), "i2")
    quality[:, 40], quality[:, 90] = 4, 16384
    planes = [
        fits.PrimaryHDU(),
        fits.ImageHDU(with_trails(LINE), name="SCI"),
        fits.ImageHDU(quality, name="DQ"),
    ]
    fits.HDUList(planes).writeto(night / "a.fits")
    assert mask("--in-place", "--dq-bit", "32768") == 1
    assert mask("--in-place", "--dq-bit", "16384") == 0
    trail = fits.getdata("night/a.fits", "TRAILMASK") == 1
    np.testing.assert_array_equal(fits.getdata("night/a.fits", 2), quality | 16384 * trail)
    assert mask("--in-place") == 0
    np.testing.assert_array_equal(fits.getdata("night/a.fits", 2), quality)


def test_seeds_reach_deeper_than_the_blind_search():
    rough = [(0, 108), (511, 371)]
    blind = seeded = 0
    for seed in range(8):
        data = with_trails(LINE, peak=0.17, seed=seed)
        blind += covered(trailmask.find_trails(data).to_mask(), LINE) > 0.75
        with warnings.catch_warnings(action="ignore"):
            seeded += covered(trailmask.mask_trails(data, seeds=[rough]).mask, LINE) > 0.75
    assert seeded >= max(6, blind + 3)
    with pytest.warns(UserWarning, match="no trail along the seed"):
        assert not trailmask.find_trails(sky(), seeds=rough)
    assert len(trailmask.find_trails(with_trails(LINE), seeds=[rough])) == 1
    with pytest.raises(ValueError, match="expected lines"):
        trailmask.find_trails(sky(), seeds=[1, 2, 3])


def test_corrected_regions_replace_the_detections(night, tmp_path):
    fits.writeto(night / "a.fits", with_trails(LINE))
    assert mask("--export", "regions") == 0
    (tmp_path / "masked" / "a.fits.reg").write_text(
        "image\nline(301,11,301,101) # tag={width=5}\nline(9,9,9,60)"
    )
    assert mask("--corrections", "replace") == 1
    assert mask("--corrections", "replace", "--overwrite", "--export", "regions") == 0
    result = trailmask.read("masked/a.fits").mask
    assert np.flatnonzero(result[50, 100:]).tolist() == [198, 199, 200, 201, 202]
    assert covered(result, [(8, 8), (8, 59)]) == 1
    assert covered(result, LINE) == 0
    assert "301,11" in (tmp_path / "masked" / "a.fits.reg").read_text()


def test_stack_finds_mask_files(night, capsys):
    fill(night, 3)
    (night / "00.fits.reg").write_text("image\nline(301,11,301,101) # tag={width=9}")
    assert mask("--masks-only", "--corrections", "replace", "-o", "elsewhere") == 0
    assert main(["stack", "elsewhere"]) == 0
    assert trailmask.read("stack.fits").frame_count[20:90, 300].max() == 2


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def outputs():
    return sorted(name for name in os.listdir("masked") if name[0] != ".") if os.path.isdir("masked") else []


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopped_run_resumes(night, tmp_path, stop):
    fill(night, 30)
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(
        COMMAND, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler), **options
    ) as run:
        wait_for(outputs)
        os.killpg(run.pid, stop) if stop == signal.SIGINT else run.kill()
        errors = run.communicate(timeout=60)[1]  # it ends only when the workers have too
    done = outputs()
    assert 0 < len(done) < 30
    assert b"Traceback" not in errors
    assert all(trailmask.read(f"masked/{name}").mask.any() for name in done)
    die_in_mid_write = "import os, trailmask.cli; os.fsync = lambda _: os._exit(9); trailmask.cli.main()"
    subprocess.run([sys.executable, "-c", die_in_mid_write, "mask", "night/29.fits"], check=False)
    assert len(os.listdir("masked")) > len(done)
    printed = subprocess.run(COMMAND, check=True, capture_output=True, text=True).stdout
    assert printed.count("(kept)") == len(done)
    assert sorted(os.listdir("masked")) == sorted(os.listdir("night"))


def test_watch_waits_until_a_frame_is_whole(night, tmp_path, monkeypatch):
    monkeypatch.setattr(_watch, "POLL_SECONDS", 0.05)
    fits.writeto(tmp_path / "a.fits", with_trails(LINE))
    content = (tmp_path / "a.fits").read_bytes()
    (night / "a.fits").write_bytes(content[:100_000])
    camera = threading.Timer(0.6, (night / "a.fits").write_bytes, [content])
    camera.start()
    results = _watch.watch(
        lambda: plan_outputs([night], tmp_path / "masked", recursive=False, masks_only=False), Options()
    )
    first = next(results)
    assert (first.status, len(first.trails[0])) == ("written", 1)
    fits.writeto(night / "b.fits", sky())
    assert next(results).source.name == "b.fits"
    camera.join()


def test_any_executor(night):
    fill(night, 3)
    (night / "cut.fits").write_bytes(b"SIMPLE")
    with ThreadPoolExecutor(2) as executor:
        results = trailmask.mask_files(night, executor=executor)
    assert [result.status for result in results] == ["written"] * 3 + ["failed"]
    assert [result.status for result in trailmask.mask_files(night)] == ["kept"] * 3 + ["failed"]


@pytest.mark.filterwarnings("ignore")
def test_dask_cluster_with_a_worker_that_dies(night, capsys):
    from distributed import Client, LocalCluster

    fill(night, 16)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, Client(cluster) as client, ThreadPoolExecutor(1) as helper:
        victim = next(iter(client.run(os.getpid).values()))
        killed = helper.submit(lambda: (wait_for(outputs), os.kill(victim, 9), len(outputs()))[2])
        assert mask("--scheduler", cluster.scheduler_address) == 0
        assert killed.result() < 16
    assert outputs() == sorted(os.listdir("night"))
    assert capsys.readouterr().out.count("1 trail") == 16


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium")
def test_report_in_a_browser(night, tmp_path):
    from selenium import webdriver

    name = "<img src=x onerror=document.title='run'> & é.fits"
    fits.writeto(night / name, with_trails(LINE, [(100, 0), (300, 511)]), fits.Header({"BUNIT": "<b>x</b>"}))
    fill(night, 2, **{"DATE-OBS": "<script>"})
    (night / "cut.fits").write_bytes(b"SIMPLE")
    assert mask("--report") == 1
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get((tmp_path / "masked" / "report.html").as_uri())
        names = browser.execute_script("return [...document.querySelectorAll('h3')].map(h => h.textContent)")
        widths = browser.execute_async_script(
            "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
            ".then(arguments[0])"
        )
        assert browser.title == "trailmask report"
    assert names[:2] == ["night/cut.fits", f"night/{name}"]
    assert widths == [360] * 4
