import cv2
import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import CCDData, NDData
from threadpoolctl import threadpool_info

from helpers import LINE, covered, end_error, sky
from trailmask import find_trails, mask_trails
from trailmask.utils._threads import thread_pool


def mosaic(data):
    return data * np.tile([[0.5, 1.0], [1.0, 0.3]], (256, 256))


FORMS = {
    "CCDData": lambda data: CCDData(data, unit="adu"),
    "NDData": NDData,
    "Quantity": lambda data: data * u.electron,
    "masked": lambda data: np.ma.array(data, mask=data > 5000),
    "masked without a mask": np.ma.array,
    **{
        kind: lambda data, kind=kind: data.clip(0, 32000).astype(kind)
        for kind in (">f4", ">i2", "u2", "i8", ">f8", "f2")
    },
    "u1": lambda data: ((data - 900) / 4).clip(0, 255).astype("u1"),
    "tiny values": lambda data: data.astype(float) * 1e-22,
    "huge values": lambda data: data.astype(float) * 1e22,
    "negative": lambda data: data - 5000,
    "column order": np.asfortranarray,
    "planes first": lambda data: np.stack([data, 0.8 * data, 0.5 * data]),
    "planes last": lambda data: np.stack([data, 0.8 * data, 0.5 * data], axis=2),
    "with opacity": lambda data: np.stack([data, data, data, 1e4 * np.eye(512)], axis=2),
    "one plane": lambda data: data[None],
    "undebayered": mosaic,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_trail(frame, form):
    data = FORMS[form](frame)
    (trail,) = find_trails(data)
    assert end_error(trail, LINE) < 2
    assert trail.to_mask().shape == (512, 512)
    masked = mask_trails(data)
    assert masked.mask.shape == masked.data.shape
    assert masked.mask.sum() >= trail.to_mask().sum()


def test_read_only_memory_map_is_untouched(frame, tmp_path):
    np.save(tmp_path / "frame.npy", frame)
    data = np.load(tmp_path / "frame.npy", mmap_mode="r")
    np.testing.assert_array_equal(find_trails(data).to_mask(), find_trails(frame).to_mask())


@pytest.mark.parametrize("as_mask", [False, True])
def test_bad_pixels_are_ignored_and_the_trail_stays_whole(frame, as_mask):
    bad = np.pad(np.zeros((412, 412), bool), 50, constant_values=True)
    bad[:, 250] = True
    bad |= np.random.default_rng(0).random(bad.shape) < 0.02
    frame[bad] = 6e4 if as_mask else np.nan
    frame[200, 100] = np.inf
    trails = find_trails(np.ma.array(frame, mask=bad) if as_mask else frame)
    assert len(trails) == 1
    assert covered(trails.to_mask(), [(52, 128.5), (459, 351.5)]) == 1


@pytest.mark.parametrize(
    "data",
    [
        sky(stars=0),
        np.full((300, 300), 7.0),
        np.zeros((300, 300), bool),
        np.full((300, 300), np.nan),
        np.ma.array(sky(), mask=True),
        *(sky(shape) for shape in [(1, 1), (2, 700), (16, 16), (17, 33), (40, 1501), (333, 65)]),
    ],
)
def test_frames_with_nothing_give_no_trails(data, frame):
    trails = find_trails(data)
    assert len(trails) == 0
    assert trails.to_mask().shape == data.shape
    assert not trails.to_mask().any()
    assert trails.to_table().colnames == find_trails(frame).to_table().colnames


@pytest.mark.parametrize("shape", [(101, 77), (511, 309)])
def test_odd_sizes(frame, shape):
    part = frame[100:, :][: shape[0], : shape[1]]
    assert covered(find_trails(part).to_mask(), [(0, 0), (76, 41.6)]) == 1


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (np.zeros(9), ValueError, r"shape \(9,\); expected a CCDData"),
        (np.zeros((5, 64, 64)), ValueError, r"shape \(5, 64, 64\)"),
        (np.zeros((0, 64)), ValueError, r"shape \(0, 64\)"),
        (np.broadcast_to(0, (40_000, 40_000)), ValueError, "from 1 to 32766"),
        (np.zeros((64, 64), complex), TypeError, "complex128; expected"),
        ("frame.fits", TypeError, "Got str.*trailmask.read"),
        (None, TypeError, "Got NoneType"),
        (NDData(np.zeros((64, 64)), mask=np.zeros(3, bool)), ValueError, r"mask of shape \(3,\)"),
    ],
)
@pytest.mark.parametrize("function", [find_trails, mask_trails])
def test_other_input_is_refused_by_name(function, data, error, words):
    with pytest.raises(error, match=words):
        function(data)


def test_wrong_options_are_refused(frame):
    with pytest.raises(ValueError, match="comet"):
        find_trails(frame, kinds="comet")
    with pytest.raises(ValueError, match="threads"):
        find_trails(frame, threads=0)


def test_the_number_of_threads_changes_nothing(frame):
    np.testing.assert_array_equal(*(find_trails(frame, threads=count).to_mask() for count in (1, 5)))


def test_other_libraries_keep_to_one_thread_meanwhile_and_are_then_restored():
    def counts():
        return {
            cv2.getNumThreads(),
            *(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"),
        }

    before = counts()
    with thread_pool(1), thread_pool(2):
        assert counts() == {1}
    assert counts() == before
