import ccdproc
import numpy as np
import pytest
from astropy import units as u
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.stats import mad_std
from scipy import ndimage

import trailmask
from helpers import LINE, NOISE, covered
from trailmask import combine, mask_trails
from trailmask.series._compare import compare_frames
from trailmask.series._layers import StackFrame
from trailmask.simulate import add_trail, make_frame

METHODS = ["average", "median", "sum"]
BAND = np.s_[20:26]


def noise_frames(count, shape=(64, 80), seed=0, sigma=5, **meta):
    """Frames that count as searched."""
    rng = np.random.default_rng(seed)
    return [
        CCDData(rng.normal(100, sigma, shape), unit="adu", meta={"NTRAILS": 0, **meta}) for _ in range(count)
    ]


def mask_band(ccd, light=5000):
    ccd.data[BAND] += light
    ccd.mask = np.zeros(ccd.shape, bool)
    ccd.mask[BAND] = True


def series(count, **options):
    return [make_frame((512, 512), trails=0, seed=seed, **options) for seed in range(count)]


def by_combiner(frames, method, weights=None, scale=None, **clips):
    combiner = trailmask.Combiner(frames)
    combiner.weights, combiner.scaling = weights, scale
    if clips.get("clip_extrema"):
        combiner.clip_extrema(1, 1)
    if clips.get("sigma_clip"):
        combiner.sigma_clipping()
    return getattr(combiner, f"{method}_combine")()


@pytest.mark.parametrize(
    ("method", "options"),
    [(method, {}) for method in METHODS]
    + [(method, {"weights": np.arange(1.0, 13)}) for method in METHODS]
    + [
        ("average", {"weights": np.random.default_rng(0).uniform(1, 2, (12, 64, 80))}),
        ("average", {"sigma_clip": True, "sigma_clip_low_thresh": 1.5, "sigma_clip_high_thresh": 2}),
        ("median", {"sigma_clip": True, "sigma_clip_func": np.ma.median, "sigma_clip_dev_func": mad_std}),
        ("average", {"sigma_clip": True, "sigma_clip_dev_func": lambda data, axis: np.ptp(data, axis) / 9}),
        ("average", {"clip_extrema": True, "nlow": 1, "nhigh": 3}),
        ("average", {"minmax_clip": True, "minmax_clip_min": 92, "minmax_clip_max": 104}),
        ("median", {"dtype": np.float32}),
    ],
)
def test_equals_ccdproc_when_nothing_is_masked(method, options):
    frames = noise_frames(12)
    ours, theirs = (function(frames, method=method, **options) for function in (combine, ccdproc.combine))
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours.data, theirs.data, rtol=1e-6 if "dtype" in options else 1e-12)


@pytest.mark.parametrize("kind", ["BIAS", "Dark Frame", "flat"])
def test_calibration_frames_are_neither_searched_nor_levelled(kind):
    frames = series(3)
    for i, frame in enumerate(frames):
        frame.meta["IMAGETYP"] = kind
        frame.data *= 1 + i
    add_trail(frames[1].data, LINE, 500)
    for options in ({}, {"scale": lambda data: 1 / np.median(data), "sigma_clip": True}):
        expected = ccdproc.combine(frames, method="median", **options).data
        np.testing.assert_allclose(combine(frames, method="median", **options).data, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "function", [lambda frames, method, **more: combine(frames, method=method, **more), by_combiner]
)
@pytest.mark.parametrize("count", [2, 3, 10])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("option", ["weights", "scale", "sigma_clip", "clip_extrema"])
def test_no_scar(function, count, method, option):
    if (count, option) == (2, "clip_extrema"):
        pytest.skip("clipping both extrema of two frames leaves none")
    frames = noise_frames(count, (64, 600), sigma=1)
    for i, frame in enumerate(frames):
        frame.data += 40 * i + np.linspace(0, 5 * i, 64)[:, None]
    mask_band(frames[-1])
    values = {"weights": np.linspace(1, 3, count), "scale": np.linspace(1, 1.2, count)}
    stack = function(frames, method, **{option: values.get(option, True)})
    rows = stack.data.mean(axis=1)
    assert abs(rows[BAND].mean() - rows[np.r_[14:20, 26:32]].mean()) < 0.1 * stack.data[40].std()
    assert not stack.mask.any()


def test_skies_are_levelled_to_their_mean_unless_that_is_turned_off():
    frames = [
        CCDData(np.full((64, 80), level), unit="adu", meta={"NTRAILS": 0}) for level in [100.0] * 9 + [200.0]
    ]
    mask_band(frames[-1])
    np.testing.assert_allclose(combine(frames).data, 110)
    assert combine(frames, level_sky=False).data[[22, 40], 0] == pytest.approx([100, 110])


def test_a_brighter_sky_leaves_no_scar_in_any_colour():
    frames = noise_frames(3, sigma=0.1)
    frames[0].data += np.tile([[50, 80], [80, 20]], (32, 40))
    mask_band(frames[0])
    stack = combine(frames).data
    np.testing.assert_allclose(stack[20:22, :], stack[40:42, :], atol=0.5)
    planes = [
        CCDData(np.stack([one.data, 2 * one.data, 3 * one.data], axis=2), unit="adu")
        for one in noise_frames(3, sigma=0.1)
    ]
    planes[0].data += [10, 50, 90]
    mask_band(planes[0])
    stack = combine(planes, search=False).data
    np.testing.assert_allclose(stack[22].mean(axis=0), stack[40].mean(axis=0), atol=0.2)


def test_thin_cloud_leaves_no_scar():
    frames = noise_frames(3, (300, 400), sigma=1)
    y, x = np.indices((300, 400))
    frames[0].data += 12 * np.exp(-((x - 130) ** 2 + (y - 150) ** 2) / 3000)
    plain = np.mean([frame.data for frame in frames], axis=0)
    frames[0].mask = np.abs(y - 150) < 4
    assert np.abs((combine(frames).data - plain)[147:154].reshape(7, 10, 40).mean(axis=(0, 2))).max() < 0.3


def test_scale_function_sees_no_trail():
    frames = noise_frames(10, sigma=0.01)
    mask_band(frames[0])
    np.testing.assert_allclose(combine(frames, scale=lambda data: 100 / data.mean()).data, 100, atol=0.05)


@pytest.mark.parametrize("options", [{"sigma_clip": True}, {"clip_extrema": True}])
def test_masked_trail_shields_no_outlier(options):
    frames = noise_frames(20, sigma=1)
    mask_band(frames[0])
    frames[1].data[22, 30] += 500
    assert combine(frames, **options).data[22, 30] == pytest.approx(100, abs=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("kind", [None, StdDevUncertainty, VarianceUncertainty, InverseVariance])
def test_uncertainty_is_right_where_frames_drop_out(method, count, kind):
    frames = noise_frames(count, (64, 900))
    for frame in frames if kind else ():
        frame.uncertainty = StdDevUncertainty(np.full(frame.shape, 5.0), unit="adu").represent_as(kind)
    for frame in frames[: count // 2]:
        mask_band(frame)
    stack = combine(frames, method=method, weights=np.linspace(1, 2, count))
    pulls = (stack.data - stack.data.mean()) / stack.uncertainty.array
    assert [pulls[BAND].std(), pulls[30:].std()] == pytest.approx([1, 1], abs=0.08)
    assert set(stack.frame_count[BAND].flat) == {count - count // 2}
    assert set(stack.frame_count[30:].flat) == {count}


def test_three_frames_with_one_spot_crossed_in_all(tmp_path):
    frames, light = series(3), np.zeros((3, 512, 512))
    for i, (frame, one) in enumerate(zip(frames, light)):
        for line in (
            [(0, 56 + 200 * i), (511, 455 - 200 * i)],
            [(40 + 70 * i, 0), (90 + 50 * i, 511)],
            [(350 + 60 * i, 0), (330 + 60 * i, 511)],
        ):
            add_trail(one, line, 30 * NOISE)
        frame.data += one.astype("f4")
        frame.meta["OBJECT"] = "M 31"
        frame.write(tmp_path / f"{i}.fits")
    clean = np.mean([frame.data for frame in series(3)], axis=0)
    for source in (frames, ccdproc.ImageFileCollection(tmp_path), [tmp_path / f"{i}.fits" for i in range(3)]):
        stack = combine(source, tmp_path / "out" / "stack.fits", overwrite_output=True)
        assert stack.mask[256, 256]
        assert np.isnan(stack.data[256, 256])
        assert stack.mask.sum() < 200
        assert np.nanmean((stack.data - clean)[light.sum(axis=0) > NOISE]) == pytest.approx(0, abs=0.5)
    assert frames[0].mask is None
    back = trailmask.read(tmp_path / "out" / "stack.fits")
    np.testing.assert_array_equal(back[5:].frame_count, stack.frame_count[5:])
    assert (back.meta["NCOMBINE"], back.meta["OBJECT"]) == (3, "M 31")
    with pytest.raises(FileExistsError):
        combine(frames, tmp_path / "0.fits")


def test_masks_survive_clipping_and_masked_frames_are_not_searched_again():
    frames = series(5)
    add_trail(frames[2].data, LINE, NOISE)
    frames[2].mask = np.zeros((512, 512), bool)
    frames[2].mask[:, 40] = True
    frames = [mask_trails(frame) for frame in frames]
    add_trail(frames[3].data, [(300, 0), (200, 511)], 30 * NOISE)
    stack = combine(frames[2:] + frames[:2], sigma_clip=True)
    np.testing.assert_array_equal(stack.frame_count == 4, frames[2].mask)
    assert covered(frames[2].mask, LINE) > 0.9
    assert stack.flags is None
    assert not {"TRAILBIT", "NTRAILS"} & set(stack.meta)


def test_line_in_every_frame_is_no_trail_but_a_shared_track_is():
    frames = series(4)
    for frame in frames:
        add_trail(frame.data, LINE, 8 * NOISE)
    assert len(trailmask.find_trails(frames[0])) == 1
    assert combine(frames).frame_count.min() == 4
    frames = series(4)
    for frame, peak in zip(frames, [4, 12, 8, 25]):
        add_trail(frame.data, LINE, peak * NOISE)
    assert covered(combine(frames).mask, LINE) == 1


def test_trail_lost_among_stars_shows_in_the_difference():
    frames = series(8, stars=60_000)
    add_trail(frames[0].data, LINE, 0.7 * NOISE)
    assert len(trailmask.find_trails(frames[0])) == 0
    assert covered(combine(frames).frame_count == 7, LINE) > 0.8


def test_a_broad_stub_in_a_difference_is_no_trail():
    shape = (600, 600)
    wide, rim = (
        trailmask.Trail([(x, 50), (x, 550)], 3 * fwhm, shape, fwhm=fwhm) for x, fwhm in [(99, 16), (500, 36)]
    )
    layers = [StackFrame(np.zeros((1, *shape), "f4"), trails=trailmask.Trails([], shape)) for _ in range(3)]
    compare_frames(layers, lambda difference: [wide, rim])
    assert [one.fwhm for one in layers[0].trails] == [16]


def test_unlike_frames_are_refused():
    frames = noise_frames(2)
    for other in (frames[0][:9], frames[0].multiply(1 * u.s)):
        with pytest.raises(TypeError, match="Frame 2"):
            combine([*frames, other])
    for options in ({"method": "mode"}, {"weights": [1]}, {"scale": [1, np.nan]}):
        with pytest.raises(ValueError, match="expected"):
            combine(frames, **options)
    with pytest.raises(ValueError, match="no frames"):
        combine([])


@pytest.fixture
def banded(wcs):
    data = np.full((60, 70), 100.0)
    data[28:33] += 1000
    data[5, 5] = np.nan
    ccd = CCDData(data, unit="adu", uncertainty=StdDevUncertainty(np.full(data.shape, 3.0)), wcs=wcs)
    return mask_trails(ccd, trails=[trailmask.Trail([(0, 30), (69, 30)], 4.5, data.shape)])


@pytest.mark.parametrize("how", ["shift", "bilinear", "bicubic"])
def test_masks_follow_a_moved_frame_and_no_light_leaks(banded, how):
    if how == "shift":
        banded.wcs = None
        moved = trailmask.transform_image(banded, ndimage.shift, shift=(3.5, 0))
    else:
        target = banded.wcs.deepcopy()
        target.wcs.crpix[1] += 3.5
        moved = trailmask.wcs_project(banded, target, order=how)
    np.testing.assert_allclose(moved.data[~moved.mask], 100, atol=1e-3)
    assert np.flatnonzero(moved.flags[:, 30]).tolist() == list(range(31, 37))
    assert np.flatnonzero(moved.mask[4:, 30] != 0).tolist() == list(range(27, 33))
    assert moved.mask[:3].all()
    assert moved.data[33, 30] == pytest.approx(1100)
    assert moved.uncertainty.array[45, 30] == pytest.approx(3)
    assert moved.meta["TRAILBIT"] == 1024


def test_bad_pixel_mask_is_added_not_swapped_in(banded):
    bad = np.zeros(banded.shape, bool)
    bad[:, 3] = True
    np.testing.assert_array_equal(trailmask.ccd_process(banded, bad_pixel_mask=bad).mask, bad | banded.mask)


def test_importing_patches_nothing():
    assert trailmask.Combiner.__base__ is ccdproc.Combiner
    assert ccdproc.combine.__module__ == ccdproc.Combiner.median_combine.__module__ == "ccdproc.combiner"
