from unittest import mock

import ccdproc
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.stats import mad_std, sigma_clip
from astropy.table import Table

import trailmask
from helpers import LINE, NOISE, covered
from trailmask import combine, mask_trails
from trailmask.detect import model_files
from trailmask.masking import TrailFinder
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
        CCDData(np.stack([frame.data, 2 * frame.data, 3 * frame.data], axis=2), unit="adu")
        for frame in noise_frames(3, sigma=0.1)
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
    for i, (frame, image) in enumerate(zip(frames, light)):
        for line in (
            [(0, 56 + 200 * i), (511, 455 - 200 * i)],
            [(40 + 70 * i, 0), (90 + 50 * i, 511)],
            [(350 + 60 * i, 0), (330 + 60 * i, 511)],
        ):
            add_trail(image, line, 30 * NOISE)
        frame.data += image.astype("f4")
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


def test_importing_patches_nothing():
    assert trailmask.Combiner.__base__ is ccdproc.Combiner
    assert ccdproc.combine.__module__ == ccdproc.Combiner.median_combine.__module__ == "ccdproc.combiner"


@pytest.mark.parametrize("shape", [(300, 400), (256, 256), (37, 1001)])
@pytest.mark.parametrize("method", METHODS)
def test_bright_source_and_no_mask_gives_ccdprocs_result(shape, method):
    y, x = np.indices(shape)
    scene = 100 + 5e4 * np.exp(-((x - 120) ** 2 + (y - 20) ** 2) / 200)
    rng = np.random.default_rng(0)
    frames = [CCDData(rng.poisson(scene).astype(float), unit="adu") for _ in range(5)]
    expected = ccdproc.combine(frames, method=method).data
    np.testing.assert_allclose(combine(frames, method=method, search=False).data, expected, rtol=1e-12)


def galaxy_frames(transparencies, skies=None):
    y, x = np.indices((240, 320))
    galaxy = 1500 * np.exp(-np.hypot(x - 140, (y - 130) * 1.5) / 45)
    rng = np.random.default_rng(0)
    skies = skies or [100] * len(transparencies)
    values = [rng.normal(sky + clear * galaxy, 10) for clear, sky in zip(transparencies, skies)]
    return [CCDData(data, unit="adu", meta={"NTRAILS": 0}) for data in values], galaxy


@pytest.mark.parametrize("skies", [None, [100, 130, 90, 160, 400]])
@pytest.mark.parametrize(
    ("transparencies", "options", "expected"),
    [
        ([1, 1, 1, 1, 0.3], {"method": "median"}, 1),
        ([1, 0.9, 0.8, 0.4, 0.1], {"method": "median"}, 0.8),
        ([1, 1, 1, 1, 0.3], {}, 0.86),
        ([1, 1, 1, 1, 0.3], {"weights": np.array([1, 1, 1, 1, 0])}, 1),
        ([1, 1, 1, 1, 0.3], {"clip_extrema": True}, 1),
        (
            [1, 1, 1, 1, 0.3],
            {"sigma_clip": True, "sigma_clip_func": "median", "sigma_clip_dev_func": "mad_std"},
            1,
        ),
    ],
)
def test_levelling_takes_no_light_from_a_galaxy(transparencies, skies, options, expected):
    frames, galaxy = galaxy_frames(transparencies, skies)
    stack = combine(frames, **options).data
    outskirts = galaxy < 15
    flux = (stack - stack[outskirts].mean()).sum()
    assert flux / (galaxy - galaxy[outskirts].mean()).sum() == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("method", ["average", "median"])
def test_mask_across_a_galaxy_in_haze_leaves_no_scar(method):
    frames, galaxy = galaxy_frames([1, 0.8, 0.5])
    unmasked = combine(frames, method=method).data
    frames[0].mask = np.zeros(galaxy.shape, bool)
    frames[0].mask[100:106] = True
    scar = (combine(frames, method=method).data - unmasked)[100:106]
    # Without levelling it is a tenth of the galaxy's light.
    assert abs(scar.sum()) < 0.01 * galaxy[100:106].sum()


@pytest.mark.parametrize("shape", [(3,), (3, 64, 80)])
def test_weighted_mean_of_unequal_skies_is_ccdprocs(shape):
    frames, weights = noise_frames(3), np.random.default_rng(1).uniform(1, 5, shape)
    for i, frame in enumerate(frames):
        frame.data += 50 * i * np.linspace(1, 2, 80)
    expected = ccdproc.combine(frames, weights=weights).data
    np.testing.assert_allclose(combine(frames, weights=weights).data, expected, rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [2, 7])
def test_uncertainty_that_lacks_the_photon_noise_is_completed(method, count):
    rng = np.random.default_rng(0)
    level = np.linspace(8e3, 3e4, 300) + np.zeros((200, 1))
    from_bias = StdDevUncertainty(np.full(level.shape, 3.0))
    flats = [
        CCDData(
            rng.poisson(level).astype(float), unit="adu", uncertainty=from_bias, meta={"IMAGETYP": "FLAT"}
        )
        for _ in range(count)
    ]
    stack = combine(flats, method=method)
    truth = level * count if method == "sum" else level
    assert ((stack.data - truth) / stack.uncertainty.array).std() == pytest.approx(1, abs=0.1)


def test_complete_uncertainties_are_propagated_exactly():
    frames = noise_frames(4)
    for frame in frames:
        frame.uncertainty = StdDevUncertainty(np.full(frame.shape, 5.0))
    np.testing.assert_allclose(combine(frames).uncertainty.array, 2.5)


@pytest.mark.parametrize("function", [combine, lambda frames: by_combiner(frames, "average")])
@pytest.mark.parametrize("shape", [(500,), (7, 20, 30), (2, 5, 20, 30), (20, 30, 3)])
def test_spectra_and_cubes(function, shape):
    frames = noise_frames(4, shape)
    for frame in frames:
        frame.meta.clear()
    frames[0].mask = np.random.default_rng(1).random(shape) < 0.1
    expected = np.ma.mean([np.ma.array(frame.data) for frame in frames], axis=0)
    expected[frames[0].mask] = np.mean([frame.data for frame in frames[1:]], axis=0)[frames[0].mask]
    stack = function(frames)
    np.testing.assert_allclose(stack.data, expected)
    np.testing.assert_array_equal(stack.frame_count, 4 - frames[0].mask)


def test_trail_in_a_cube_is_rejected_from_every_plane():
    cubes = [CCDData(np.array([frame.data] * 5), unit="adu") for frame in series(2)]
    for plane in cubes[1].data:
        add_trail(plane, LINE, 10 * NOISE)
    assert covered((combine(cubes).frame_count == 1).all(axis=0), LINE) == 1


def test_scale_function_may_take_a_region_of_a_masked_frame():
    frames = noise_frames(3, sigma=0.01)
    mask_band(frames[0])

    def scale(data):
        return 1 / np.median(np.asarray(data)[20:28, 10:50])

    for stack in (combine(frames, scale=scale), by_combiner(frames, "average", scale=scale)):
        np.testing.assert_allclose(stack.data, 1, atol=1e-3)


def test_table_says_what_was_rejected_from_which_frame(tmp_path):
    frames = series(4)
    add_trail(frames[1].data, LINE, 20 * NOISE)
    add_trail(frames[2].data, [(300, 0), (200, 511)], 20 * NOISE)
    frames[2] = mask_trails(frames[2])
    frames[3].data[5, :7] = np.nan
    frames[3].data[9, :2] = 1e7
    paths = [tmp_path / name for name in ("a.fits", "b é.fits", "c.fits", "d.fits")]
    for frame, path in zip(frames, paths):
        frame.write(path)
    stack = combine(paths, tmp_path / "stack.fits", minmax_clip=True, minmax_clip_max=5e6)
    combiner = trailmask.Combiner(frames)
    combiner.minmax_clipping(max_clip=5e6)
    written = Table.read(tmp_path / "stack.fits", hdu="REJECTED")
    for table in (
        stack.rejected,
        stack.copy().multiply(2).rejected,
        combiner.sum_combine().rejected,
        written,
    ):
        assert list(table["frame"]) == [1, 2, 3, 3]
        assert list(table["reason"]) == ["trail", "trail", "masked", "clipped"]
        assert list(table["pixels"][1:]) == [frames[2].mask.sum(), 7, 2]
        assert table["pixels"].sum() == (4 - stack.frame_count).sum()
        assert sorted([table["y0"][0], table["y1"][0]]) == pytest.approx([100, 380], abs=2)
    assert list(written["file"]) == ["b \\xe9.fits", "c.fits", "d.fits", "d.fits"]


def test_table_is_empty_when_nothing_is_rejected(tmp_path):
    combine(noise_frames(2), tmp_path / "stack.fits")
    assert len(fits.getdata(tmp_path / "stack.fits", "REJECTED")) == 0


def test_output_never_replaces_an_input(tmp_path):
    paths = [tmp_path / f"{i}.fits" for i in range(2)]
    for frame, path in zip(noise_frames(2), paths):
        frame.write(path)
    before = paths[1].read_bytes()
    with pytest.raises(ValueError, match="would replace the input"):
        combine(paths, paths[1], overwrite_output=True)
    assert paths[1].read_bytes() == before


@pytest.mark.parametrize("function", [combine, trailmask.Combiner])
def test_model_and_provider_reach_every_search(function):
    model = model_files(None)[0]
    with mock.patch.object(TrailFinder, "find", autospec=True, side_effect=TrailFinder.find) as find:
        function(series(3), model=model, provider="cpu")
    # Each frame, and then its difference from the others.
    assert [call.args[0] for call in find.call_args_list] == [TrailFinder(model, "cpu")] * 6
    for options in ({"model": "nonsense"}, {"provider": "nonsense"}):
        with pytest.raises((ValueError, OSError), match="nonsense"):
            function(noise_frames(2), **options)


def test_combiner_needs_none_of_ccdprocs_internals(monkeypatch):
    for name in [name for name in vars(ccdproc.Combiner) if name == "__init__" or not name.startswith("__")]:
        monkeypatch.delattr(ccdproc.Combiner, name)
    frames = noise_frames(5)
    combiner = trailmask.Combiner(frames)
    combiner.scaling, combiner.weights = lambda data: 2, np.ones(5)
    combiner.mask[0] = True
    combiner.minmax_clipping(0, 1000)
    assert combiner.data_arr.mask[0].all()
    np.testing.assert_allclose(combiner.average_combine().data, 2 * combiner.data[1:].mean(axis=0))


def test_sigma_clipping_passes_other_options_to_astropy():
    frames = noise_frames(12)
    combiner = trailmask.Combiner(frames)
    combiner.sigma_clipping(2, 2, grow=1)
    expected = sigma_clip([frame.data for frame in frames], 2, maxiters=1, cenfunc="mean", axis=0, grow=1)
    np.testing.assert_array_equal(combiner.mask, expected.mask)
