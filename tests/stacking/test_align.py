import cv2
import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import CCDData, VarianceUncertainty
from astropy.utils.exceptions import AstropyUserWarning
from scipy import ndimage
from star_fields import DITHERS, SIZE, draw_stars, expose, space_stars, sum_apertures, turn

import trailmask
from trailmask.imaging import debayer
from trailmask.series import Warp
from trailmask.series._alignment import Alignment
from trailmask.simulate import add_trail

STARS, FLUXES = space_stars()
RGGB = np.array([["R", "G"], ["G", "B"]])


def test_flux_mask_flags_and_uncertainty_move_with_the_stars(wcs):
    line = np.array([(0, 46), (255, 50)])
    light = 200 + draw_stars(turn(STARS, 170) + 3.3, FLUXES)
    add_trail(light, line, 3000)
    first = expose(200 + draw_stars(STARS, FLUXES), 0, DATE_OBS="2026-01-01T20:00:00")
    wcs.wcs.dateobs = first.meta["DATE-OBS"]
    first.wcs = wcs
    second = expose(light, 1, DATE_OBS="2026-01-01T21:00:00")
    second.uncertainty = VarianceUncertainty(light)
    second = trailmask.mask_trails(second)
    before = second.copy()

    same, moved = trailmask.align([first, second])
    assert np.array_equal(same.data, first.data)
    assert np.array_equal(second.data, before.data)
    assert np.array_equal(second.mask, before.mask)
    assert np.abs(moved.data - 200 - draw_stars(STARS, FLUXES))[~moved.mask].max() < 0.04 * same.data.max()
    x, y = np.rint(turn(np.linspace(*line, 50)[10:-10] - 3.3, -170)).astype(int).T
    assert moved.mask[y, x].all()
    assert (moved.flags[y, x] == moved.meta["TRAILBIT"]).all()
    assert moved.data[y, x].min() > 2000
    assert moved.mask[0, 0]
    assert not moved.flags[0, 0]
    assert isinstance(moved.uncertainty, VarianceUncertainty)
    assert np.median(moved.uncertainty.array[~moved.mask]) == pytest.approx(200, rel=0.01)
    assert moved.wcs.wcs.crpix.tolist() == wcs.wcs.crpix.tolist()
    assert moved.to_hdu()[0].header["DATE-OBS"] == "2026-01-01T21:00:00"


@pytest.mark.parametrize(("unit", "factor"), [("adu", 1), ("electron / s", 1), ("MJy / sr", 0.25)])
def test_another_pixel_scale_keeps_flux_or_surface_brightness(unit, factor):
    coarse = expose(200 + draw_stars(STARS, FLUXES), 0, unit=unit)
    fine = expose(50 + draw_stars(2 * STARS + 0.5, FLUXES, fwhm=6, size=2 * SIZE), 1, unit=unit)
    fine.uncertainty = VarianceUncertainty(np.full(fine.shape, 50.0))
    moved = trailmask.align([coarse, fine])[1]
    assert np.median(sum_apertures(moved.data, STARS) / FLUXES) == pytest.approx(factor, rel=0.01)
    # Sums of sky pixels scatter as their uncertainty says.
    sky = np.where(draw_stars(STARS, FLUXES) < 0.1, moved.data, np.nan).reshape(32, 8, 32, 8).sum(axis=(1, 3))
    assert np.nanstd(sky) == pytest.approx(8 * np.nanmedian(moved.uncertainty.array) ** 0.5, rel=0.15)


def test_undebayered_frames_come_back_in_colour_sharp_and_with_their_flux():
    colours = np.tile([[0.7, 1], [1, 0.4]], (SIZE // 2, SIZE // 2))
    frames = [
        expose((200 + draw_stars(STARS + shift, FLUXES)) * colours, seed, BAYERPAT="RGGB")
        for seed, shift in enumerate(DITHERS[:4])
    ]
    aligned = trailmask.align(frames)
    assert "BAYERPAT" not in aligned[0].meta
    truth = draw_stars(STARS, FLUXES)
    for plane, response in zip(np.mean([ccd.data for ccd in aligned], axis=0), (0.7, 1, 0.4)):
        assert np.median(sum_apertures(plane, STARS) / FLUXES) == pytest.approx(response, rel=0.01)
        assert plane[truth > 3000].sum() > 0.9 * response * (200 + truth[truth > 3000]).sum()


def test_arrays_paths_and_colour_last_give_the_same(tmp_path):
    frames = [expose(200 + draw_stars(STARS + shift, FLUXES), seed) for seed, shift in enumerate(DITHERS[:2])]
    for number, frame in enumerate(frames):
        frame.write(tmp_path / f"{number}.fits")
    expected = trailmask.align(frames, reference=1)[0].data
    assert sum_apertures(expected, STARS + DITHERS[1], radius=4) == pytest.approx(FLUXES, rel=0.06)
    for given in (tmp_path, np.array([frame.data for frame in frames]), (f.data * u.adu for f in frames)):
        assert np.array_equal(trailmask.align(given, reference=-1)[0].data, expected, equal_nan=True)
    pictures = trailmask.align([np.dstack([frame.data] * 3) for frame in frames], reference=1)
    assert pictures[0].shape == (SIZE, SIZE, 3)
    assert np.nanmax(np.abs(pictures[0].data[..., 1] - expected)) < 0.03 * np.nanmax(expected)


def test_a_frame_that_cannot_be_aligned_is_named_and_masked():
    frames = [expose(200 + draw_stars(STARS + shift, FLUXES), seed) for seed, shift in enumerate(DITHERS[:2])]
    cloud = expose(np.full((SIZE, SIZE), 900), 5)
    with pytest.warns(AstropyUserWarning, match="Frame 0 can't be aligned"):
        aligned = trailmask.align([cloud, *frames])
    assert aligned[0].mask.all()
    assert np.nanmedian(trailmask.combine(aligned).data) == pytest.approx(200, abs=2)
    with pytest.raises(ValueError, match="No frame aligns"):
        trailmask.align([frames[0], cloud])
    with pytest.raises(ValueError, match="reference=2"):
        trailmask.align(frames, reference=2)
    with pytest.raises(TypeError, match="list of frames"):
        trailmask.align(CCDData(np.ones((9, 9)), unit="adu"))


def test_tiles_give_what_the_whole_frame_would():
    shape = (601, 1103)
    pixels = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1).astype(np.float32)
    centre = np.array([550, 300])
    alignment = Alignment(lambda p: turn(p, 25, centre=centre), lambda p: turn(p, -25, centre=centre), shape)
    warp = Warp(alignment, shape, is_bayer=True, pattern=RGGB)
    tiled = np.concatenate([warp.resample(pixels[None], None, rows) for rows in warp.split_rows()], axis=1)
    x, y = alignment.to_frame(np.indices(shape)[::-1].reshape(2, -1).T).T.reshape(2, *shape).astype("f4")
    inside = (x > 3) & (y > 3) & (x < shape[1] - 4) & (y < shape[0] - 4)
    for plane, colour in zip(tiled, debayer(pixels, RGGB)):
        assert np.abs(plane - cv2.remap(colour, x, y, cv2.INTER_CUBIC))[inside].max() < 0.03
        assert np.isnan(plane[(x < -1) | (y < -1) | (x > shape[1]) | (y > shape[0])]).all()


@pytest.mark.parametrize("is_bayer", [False, True])
def test_no_light_of_a_bad_pixel_is_resampled(is_bayer):
    pixels = np.full((1, 64, 64), 100, np.float32)
    bad = np.zeros(pixels.shape, bool)
    bad[0, 10, 10] = bad[0, 30:45, 30:45] = True
    pixels[bad] = 6e4
    pixels[0, 55, 8] = np.inf
    warp = Warp(
        Alignment(lambda p: p + 0.4, lambda p: p - 0.4, (64, 64)), (64, 64), is_bayer=is_bayer, pattern=RGGB
    )
    moved = warp.resample(pixels, bad, slice(0, 64))
    assert np.nanmax(np.abs(moved - 100)) < 0.01
    assert np.isnan(moved[:, bad[0]]).all()
    assert np.isnan(moved[0]).sum() == 4 + 16**2 + 4
