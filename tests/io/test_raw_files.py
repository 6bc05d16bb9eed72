import numpy as np
import pytest
import tifffile

import trailmask
from trailmask.io import get_bayer_pattern, get_black_level

X_TRANS = np.array(
    [["RGB".index(c) for c in row] for row in ["GGRGGB", "GGBGGR", "BRGRBG", "GGBGGR", "GGRGGB", "RBGBRG"]]
)
GRBG = np.array([[1, 0], [2, 1]])


def read_dng(path, data, black, pattern=None, tags=()):
    black = np.array(black, ndmin=2)
    tags = [
        *tags,
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "test camera"),
        (50713, "H", 2, black.shape if data.ndim == 2 else (1, 1)),  # BlackLevelRepeatDim
        (50714, "I", black.size, black.ravel().tolist()),
        (50717, "I", 1, 16383),  # WhiteLevel
    ]
    if pattern is not None:
        tags += [(33421, "H", 2, pattern.shape), (33422, "B", pattern.size, pattern.ravel().tolist())]
    extratags = [(*tag, True) for tag in tags]
    tifffile.imwrite(path, data.astype("u2"), extratags=extratags, subfiletype=0)
    with tifffile.TiffFile(path, mode="r+") as file:
        photometric = tifffile.PHOTOMETRIC.LINEAR_RAW if pattern is None else tifffile.PHOTOMETRIC.CFA
        file.pages[0].tags["PhotometricInterpretation"].overwrite(photometric)
    return trailmask.read(path)


def make_noise(*shape):
    return np.random.default_rng(0).normal(0, 20, shape).round()


@pytest.mark.parametrize("black", [[[512]], [[500, 510], [520, 530]]])
def test_each_channels_black_level_comes_off_and_the_noise_stays_whole(tmp_path, black):
    noise = make_noise(96, 120)
    levels = np.broadcast_to(black, (2, 2))
    ccd = read_dng(tmp_path / "a.dng", noise + np.tile(levels, (48, 60)), black, GRBG)
    np.testing.assert_array_equal(ccd.data, noise)
    np.testing.assert_array_equal(get_black_level(ccd.meta), levels)
    assert "".join(get_bayer_pattern(ccd.meta, rows=96).flat) == "GRBG"
    assert (ccd.meta["ROWORDER"], ccd.meta["SRCFMT"]) == ("TOP-DOWN", "RAW")
    assert "DATE-LOC" not in ccd.meta


def test_a_camera_held_upright_doesnt_turn_the_sensor(tmp_path):
    noise = make_noise(96, 120)
    ccd = read_dng(tmp_path / "a.dng", noise + 512, 512, GRBG, tags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(ccd.data, noise)


@pytest.mark.parametrize("shape", [(96, 120), (96, 120, 3)], ids=["mono", "debayered"])
def test_a_raw_file_with_no_colour_filter(tmp_path, shape):
    noise = make_noise(*shape)
    black = [256] if len(shape) == 2 else [256, 260, 264]
    ccd = read_dng(tmp_path / "a.dng", noise + black, black)
    np.testing.assert_array_equal(ccd.data, noise if len(shape) == 2 else np.moveaxis(noise, 2, 0))
    assert "BAYERPAT" not in ccd.meta


@pytest.mark.parametrize("star", [0, 14_000])
def test_x_trans_keeps_its_scale_whatever_the_brightest_pixel(tmp_path, star):
    sky = np.array([100, -30, 2000])  # a dark's noise goes below the black level
    data = 1024 + sky[np.tile(X_TRANS, (17, 21))][:98, :121]
    data[50, 50] += star
    ccd = read_dng(tmp_path / "a.dng", data, 1024, X_TRANS)
    assert ccd.shape == (3, 98, 121)
    assert ccd.data[X_TRANS[2, 2], 50, 50] == data[50, 50] - 1024
    ccd.data[:, 48:53, 48:53] = sky[:, None, None]
    np.testing.assert_allclose(ccd.data, np.broadcast_to(sky[:, None, None], ccd.shape), rtol=1e-5)


def test_libraws_message_is_text(tmp_path):
    (tmp_path / "a.cr2").write_bytes(bytes(5000))
    with pytest.raises(ValueError, match=r"as a \.cr2 file: [A-Z]"):
        trailmask.read(tmp_path / "a.cr2")
