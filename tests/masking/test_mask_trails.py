from copy import deepcopy

import ccdproc
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData, NDData, StdDevUncertainty
from astropy.utils.exceptions import AstropyUserWarning

import trailmask
from helpers import LINE, covered, with_trails
from trailmask import Trail, find_trails, mask_trails


@pytest.fixture
def ccd(frame, wcs):
    mask = np.zeros(frame.shape, bool)
    mask[:, 40] = True
    header = fits.Header({"OBJECT": "M 31", "EXPTIME": 30.0})
    return CCDData(
        frame, unit="adu", wcs=wcs, mask=mask, meta=header, uncertainty=StdDevUncertainty(frame**0.5)
    )


def test_everything_survives_and_nothing_is_shared(ccd):
    before = deepcopy(ccd)
    masked = mask_trails(ccd)
    trail = find_trails(ccd).to_mask()
    assert covered(trail, LINE) == 1
    np.testing.assert_array_equal(masked.mask, before.mask | trail)
    np.testing.assert_array_equal(masked.flags, 1024 * trail)
    assert dict(masked.header) == {"OBJECT": "M 31", "EXPTIME": 30.0, "TRAILBIT": 1024, "NTRAILS": 1}
    for result in (masked, ccd):
        np.testing.assert_array_equal(result.data, before.data)
        np.testing.assert_array_equal(result.uncertainty.array, before.uncertainty.array)
        assert result.unit == u.adu
        assert result.wcs.to_header() == before.wcs.to_header()
        assert result.uncertainty.parent_nddata is result
    assert ccd.header == before.header
    assert ccd.flags is None
    np.testing.assert_array_equal(ccd.mask, before.mask)
    assert not np.shares_memory(masked.data, ccd.data)
    assert not np.shares_memory(masked.uncertainty.array, ccd.uncertainty.array)


@pytest.mark.parametrize("peak", [1, 10, 300])
@pytest.mark.parametrize(
    "wrap", [np.asarray, NDData, lambda data: NDData(data, mask=np.zeros(data.shape, "i2"))]
)
def test_second_call_changes_nothing(wrap, peak):
    once = mask_trails(wrap(with_trails(LINE, [(30, 500), (400, 20)], peak=peak)))
    twice = mask_trails(once)
    assert once.meta["NTRAILS"] == 2
    assert twice.meta == once.meta
    np.testing.assert_array_equal(twice.mask, once.mask)
    np.testing.assert_array_equal(getattr(twice, "flags", 0), getattr(once, "flags", 0))


def test_bit_survives_slicing_calibration_and_files(ccd, tmp_path):
    ccd.uncertainty = None
    masked = mask_trails(ccd)
    np.testing.assert_array_equal(masked[50:300, ::2].flags, masked.flags[50:300, ::2])
    assert (masked.multiply(2).flags == masked.flags).all()
    assert masked.multiply(2).meta["TRAILBIT"] == 1024

    def master(value):
        return CCDData(np.full((512, 500), value), unit="electron", meta={"EXPTIME": 30.0})

    reduced = ccdproc.ccd_process(
        masked,
        oscan=masked[:, 505:],
        trim="[1:500, :]",
        gain=2 * u.electron / u.adu,
        master_bias=master(1.0),
        dark_frame=master(1.0),
        master_flat=master(2.0),
        exposure_key="EXPTIME",
        exposure_unit=u.s,
    )
    np.testing.assert_array_equal(reduced.flags, masked.flags[:, :500])
    masked.write(tmp_path / "frame.fits")
    for back in (
        trailmask.read(tmp_path / "frame.fits"),
        CCDData.read(tmp_path / "frame.fits", hdu_flags="FLAGS"),
    ):
        np.testing.assert_array_equal(back.flags, masked.flags)
        np.testing.assert_array_equal(back.mask, masked.mask)
        assert back.header["TRAILBIT"] == 1024


def test_foreign_flags_get_a_bit_only_when_one_is_named(ccd):
    ccd.flags = np.full(ccd.shape, 1025, np.int16)
    with pytest.warns(AstropyUserWarning, match="bit="):
        masked = mask_trails(ccd)
    assert (masked.flags == 1025).all()
    assert covered(masked.mask, LINE) == 1
    assert set(np.unique(mask_trails(ccd, bit=16384).flags)) == {1025, 1025 + 16384}
    assert (ccd.flags == 1025).all()
    for bit, words in [(32768, "doesn't fit.*int16"), (3, "power of two"), (0, "power of two")]:
        with pytest.raises(ValueError, match=words):
            mask_trails(ccd, bit=bit)


@pytest.mark.parametrize(("dtype", "used", "bit"), [("i4", 4, 1024), ("u2", 1024, 32768), ("u1", 1, 128)])
def test_integer_mask_stays_integer_and_gets_an_unused_bit(frame, dtype, used, bit):
    mask = np.zeros(frame.shape, dtype)
    mask[:, 40] = used
    masked = mask_trails(NDData(frame, mask=mask))
    assert (masked.mask.dtype, masked.meta["TRAILBIT"]) == (dtype, bit)
    assert set(np.unique(masked.mask)) == {0, used, bit, used + bit}
    assert mask.max() == used


def test_replaced_mask_is_pointed_out(ccd):
    masked = mask_trails(ccd)
    masked.mask = ccd.mask
    with pytest.warns(AstropyUserWarning, match="flagged as trail but not masked"):
        mask_trails(masked)


def test_given_trails_are_applied_without_a_search(ccd):
    drawn = Trail([(100, 10), (100, 60)], 5, ccd.shape)
    np.testing.assert_array_equal(mask_trails(ccd, trails=[drawn]).flags != 0, drawn.to_mask())
    assert not mask_trails(ccd, trails=find_trails(ccd)[:0]).flags.any()
    with pytest.raises(ValueError, match="shape"):
        mask_trails(ccd[:100], trails=[drawn])


@pytest.mark.parametrize("wrap", [np.asarray, NDData])
def test_a_trail_that_is_given_again_is_counted_once(frame, wrap):
    first, second = (Trail([(x, -20), (x, 600)], 5, frame.shape) for x in (100, 200))
    once = mask_trails(wrap(frame), trails=[first])
    assert mask_trails(once, trails=[first]).meta["NTRAILS"] == 1
    assert mask_trails(once, trails=[first, second]).meta["NTRAILS"] == 2


def test_seeds_add_to_given_trails_and_nothing_else_does():
    seeded, unwanted = [(30, 500), (400, 20)], [(450, 0), (500, 511)]
    data = with_trails(LINE, seeded, unwanted)
    masked = mask_trails(data, trails=[Trail(LINE, 12, data.shape)], seeds=[seeded, LINE])
    assert covered(masked.mask, LINE) == 1
    assert covered(masked.mask, seeded) > 0.98
    assert covered(masked.mask, unwanted) < 0.1
    assert masked.meta["NTRAILS"] == 2
