import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from trailmask.utils import bounded_map, check_outputs, collect_warnings, shorten_paths, strip_folders


def test_outputs_that_differ_only_in_case_or_accent_encoding_are_one_file(tmp_path):
    check_outputs([tmp_path / "a.fits", tmp_path / "b.fits"], inputs=[tmp_path / "c.fits"])
    for first, second in [("a.fits", "A.FITS"), ("\u00e9.fits", "e\u0301.fits")]:
        with pytest.raises(ValueError, match="two outputs"):
            check_outputs([tmp_path / first, tmp_path / second], inputs=[])


def test_a_linked_folder_hides_no_input(tmp_path):
    (tmp_path / "night").mkdir()
    (tmp_path / "night/a.fits").touch()
    os.symlink(tmp_path / "night", tmp_path / "link")
    with pytest.raises(ValueError, match="would replace the input"):
        check_outputs([tmp_path / "link/a.fits"], inputs=[tmp_path / "night/a.fits"])


def test_bounded_map_reads_only_as_far_as_needed():
    jobs = iter(range(100))
    with ThreadPoolExecutor(1) as executor:
        futures = bounded_map(str, jobs, executor, max_pending=3)
        assert next(futures).result() == "0"
    assert next(jobs) == 4


def test_overlapping_threads_get_their_own_warnings_and_leave_no_filter():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def first():
        with collect_warnings() as messages:
            first_in.set()
            second_in.wait()
            warnings.warn("first", stacklevel=1)
        first_out.set()
        return messages

    def second():
        first_in.wait()
        with collect_warnings() as messages:
            second_in.set()
            first_out.wait()
            warnings.warn("second", stacklevel=1)
        return messages

    before = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(function) for function in (first, second)]
    assert [future.result() for future in futures] == [["first"], ["second"]]
    assert (warnings.filters, warnings.showwarning) == before


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/srv/ann/net.onnx is bad", "net.onnx is bad"),
        (r"C:\Users\ann\a.reg: bad", "a.reg: bad"),
        (r"denied: 'C:\\Users\\ann\\a.fits'", "denied: 'a.fits'"),
        (r"\\nas\sky\a.fits exists", "a.fits exists"),
        ("masked/a.fits has the unit e-/s/pixel", "masked/a.fits has the unit e-/s/pixel"),
    ],
)
def test_strip_folders(message, expected):
    assert strip_folders(message, []) == expected


def test_shorten_paths(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    paths = [Path("x/a.fits"), Path.cwd() / "y/a.fits", tmp_path / "z/a.fits"]
    assert list(shorten_paths(paths).values()) == ["x/a.fits", "y/a.fits", "z/a.fits"]
