import json
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import ExifTags, Image, TiffImagePlugin
from xisf import XISF

import trailmask
from helpers import LINE, covered, sky
from trailmask.cli import main
from trailmask.core import frame_shape


def write_dng(path, data):
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "test camera"),
        (33421, "H", 2, (2, 2)),  # the mosaic's size and colours
        (33422, "B", 4, (1, 0, 2, 1)),
        (33434, "2I", 1, (30, 1)),  # ExposureTime
    ]
    tifffile.imwrite(path, data, photometric="cfa", extratags=[(*tag, True) for tag in tags], subfiletype=0)


def write_xisf(path, data):
    keywords = {"EXPTIME": [{"value": "30.", "comment": ""}], "OBJECT": [{"value": "M 31", "comment": ""}]}
    XISF.write(str(path), np.atleast_3d(data), image_metadata={"FITSKeywords": keywords}, codec="zlib")


WRITERS = {
    "grey.tif": tifffile.imwrite,
    "colour.TIFF": lambda path, data: tifffile.imwrite(path, data, compression="lzw"),
    "grey.png": lambda path, data: cv2.imwrite(str(path), data),
    "colour.png": lambda path, data: cv2.imwrite(str(path), data[..., ::-1]),
    "grey.xisf": write_xisf,
    "colour.xisf": write_xisf,
    "grey.dng": write_dng,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_keeps_its_pixels_and_gets_a_mask_file(tmp_path, frame, name):
    data = frame.clip(0, 65535).astype("u2")
    data = np.stack([data, data // 2, data // 3], axis=2) if "colour" in name else data
    path = tmp_path / "night" / name
    path.parent.mkdir()
    WRITERS[name](path, data)
    ccd = trailmask.read(path)
    np.testing.assert_array_equal(ccd.data, data if data.ndim == 2 else np.moveaxis(data, 2, 0))
    assert ccd.meta.get("EXPTIME") == (30 if name.endswith(("xisf", "dng")) else None)
    assert ccd.meta.get("BAYERPAT") == ("GRBG" if name.endswith("dng") else None)
    assert main(["mask", str(path), "-o", str(tmp_path / "masked")]) == 0
    for way in (path, tmp_path / "masked" / f"{name}.mask.fits"):
        masked = trailmask.read(way)
        assert (masked.mask == trailmask.find_trails(data).to_mask()).all()
        assert masked.meta["NTRAILS"] == 1
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="can't be read"):
        trailmask.read(path)


def test_jpeg_whole_and_cut(tmp_path, frame):
    path = tmp_path / "a.jpg"
    Image.fromarray((frame - 950).clip(0, 255).astype("u1")).save(path, quality=90)
    assert covered(trailmask.mask_trails(trailmask.read(path)).mask, LINE) == 1
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(ValueError, match="truncated"):
        trailmask.read(path)


def test_huge_declared_size_is_refused(tmp_path):
    header = fits.PrimaryHDU(np.zeros((2, 2), "i2")).header
    header.update(NAXIS1=200_000, NAXIS2=200_000)
    (tmp_path / "a.fits").write_text(header.tostring())
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((2, 2), "u1"))
    png = bytearray((tmp_path / "a.png").read_bytes())
    png[16:24] = struct.pack(">II", 200_000, 200_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    for name in ("a.fits", "a.png"):
        with pytest.raises(ValueError, match=r"200000.*32766"):
            trailmask.read(tmp_path / name)


def test_missing_extra_is_named(tmp_path, monkeypatch):
    write_xisf(tmp_path / "a.xisf", sky().astype("f4"))
    monkeypatch.setitem(sys.modules, "xisf", None)
    with pytest.raises(ModuleNotFoundError, match="xisf, from trailmask's 'all' extra"):
        trailmask.read(tmp_path / "a.xisf")


def test_sloppy_header_is_mended_for_reading_and_copied_as_it_is(tmp_path, frame):
    fits.writeto(tmp_path / "a.fits", frame, fits.Header({"A": 1, "B": 2, "C": 3, "EXPTIME": 30}))
    content = bytearray((tmp_path / "a.fits").read_bytes())
    for key, card in {
        b"A": b"OBSERVER= 'Ren\xe9'",
        b"B": b"focus   = 1,5 mm",
        b"C": b"OBJECT  = 'M 31",
    }.items():
        start = content.index(key + b"       =")
        content[start : start + 80] = card.ljust(80)
    (tmp_path / "a.fits").write_bytes(content)
    assert main(["mask", str(tmp_path / "a.fits"), "--in-place", "--export", "zero"]) == 0
    assert (tmp_path / "a.fits").read_bytes().startswith(content)
    ccd = trailmask.read(tmp_path / "a.fits")
    ccd.write(tmp_path / "b.fits")
    assert ccd.meta["EXPTIME"] == 30


def test_mask_file_of_another_frame_is_not_used(tmp_path, frame):
    path = tmp_path / "a.fits"
    fits.writeto(path, frame)
    assert main(["mask", str(tmp_path), "--in-place", "--masks-only"]) == 0
    assert (tmp_path / "a.fits.mask.fits").stat().st_size < 60_000
    assert covered(trailmask.read(path).mask, LINE) == 1
    fits.writeto(path, sky(), overwrite=True)
    with pytest.warns(UserWarning, match="another version"):
        assert trailmask.read(path).mask is None
    with pytest.raises(ValueError, match="has changed"):
        trailmask.read(tmp_path / "a.fits.mask.fits")


def test_every_real_frame_opens_as_its_library_gives_it(real_frames):
    for entry in json.loads((real_frames / "manifest.json").read_text()):
        path = real_frames / entry["file"]
        data = trailmask.read(path).data
        assert data.shape[-2:] == frame_shape(tuple(entry["shape"])), path.name
        if path.suffix in (".png", ".jpg", ".jpeg", ".tiff"):
            with Image.open(path) as picture:
                expected = np.atleast_3d(picture.convert("RGB") if picture.mode in ("P", "LA") else picture)
            assert np.array_equal(data, np.moveaxis(expected[..., :3], 2, 0).squeeze()), path.name


GREY = np.random.default_rng(0).integers(0, 256, (40, 48), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (40, 48, 3), np.uint8)
PLANES = np.moveaxis(COLOUR, 2, 0)
PALETTE = np.random.default_rng(2).integers(0, 256, (3, 256), np.uint8)


def tiff(data, **options):
    return lambda path: tifffile.imwrite(path, data, **options)


def tiff_pages(*pages):
    def write(path):
        with tifffile.TiffWriter(path) as file:
            for page in pages:
                file.write(page, metadata=None)

    return write


def pillow(data, mode=None, palette=None, **options):
    def write(path):
        picture = Image.fromarray(data)
        if palette is not None:
            picture.putpalette(palette.T.tobytes())
        picture.convert(mode or picture.mode).save(path, **options)

    return write


ENCODINGS = {
    "palette.tif": (pillow(GREY, palette=PALETTE), PALETTE[:, GREY]),
    "palette.png": (pillow(GREY, palette=PALETTE), PALETTE[:, GREY]),
    "grey-palette.tif": (pillow(GREY, palette=PALETTE[[0, 0, 0]]), PALETTE[0, GREY]),
    "grey-alpha.tif": (pillow(GREY, "LA"), GREY),
    "grey-alpha.png": (pillow(GREY, "LA"), np.stack([GREY] * 3)),
    "rgba.tif": (pillow(COLOUR, "RGBA"), PLANES),
    "rgba.png": (pillow(COLOUR, "RGBA"), PLANES),
    "cmyk.tif": (pillow(COLOUR, "CMYK"), PLANES),
    "black-ink.tif": (tiff(np.dstack([0 * COLOUR, ~GREY]), photometric="separated"), np.stack([GREY] * 3)),
    "white-is-zero.tif": (tiff(~GREY, photometric="miniswhite"), GREY),
    "white-is-zero-16.tif": (tiff(65535 - GREY.astype("u2"), photometric="miniswhite"), GREY),
    "white-is-zero-1.tif": (tiff(GREY < 9, photometric="miniswhite"), GREY >= 9),
    "1-bit.tif": (pillow(GREY > 99), GREY > 99),
    "1-bit.png": (pillow(GREY > 99), 255 * (GREY > 99)),
    "planar.tif": (tiff(PLANES, photometric="rgb", planarconfig="separate"), PLANES),
    "channels.tif": (tiff(PLANES, imagej=True, metadata={"axes": "CYX"}), PLANES),
    "half-float.tif": (tiff(GREY.astype("f2")), GREY),
    "big-endian.tif": (tiff(GREY.astype("u2"), byteorder=">"), GREY),
    "thumbnail-first.tif": (tiff_pages(COLOUR[:10, :12], GREY), GREY),
    "thumbnail-last.tif": (tiff_pages(GREY, GREY[::2, ::2]), GREY),
    "misnamed.jpg": (pillow(COLOUR, format="png"), PLANES),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_encoding_is_read_as_brightness(tmp_path, name):
    write, expected = ENCODINGS[name]
    write(tmp_path / name)
    data = trailmask.read(tmp_path / name).data
    assert data.shape == expected.shape
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [("a.tif", "YCbCr", {}), ("a.tif", "YCbCr", {"compression": "jpeg"}), ("a.jpg", "CMYK", {})],
)
def test_lossy_colour_spaces_come_back_as_rgb(tmp_path, name, mode, options):
    colour = np.full((32, 32, 3), (200, 90, 30), np.uint8)
    pillow(colour, mode, **options)(tmp_path / name)
    np.testing.assert_allclose(trailmask.read(tmp_path / name).data, np.moveaxis(colour, 2, 0), atol=3)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", tiff_pages(GREY, GREY, GREY)),
        ("a.tif", tiff(PLANES, imagej=True, metadata={"axes": "TYX"})),
        ("a.png", pillow(GREY, save_all=True, append_images=[Image.fromarray(~GREY), Image.fromarray(GREY)])),
    ],
)
def test_several_frames_are_not_taken_for_colours(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(ValueError, match=r"3 (images|frames).*save each"):
        trailmask.read(tmp_path / name)


@pytest.mark.parametrize(("name", "source_format"), [("a.jpg", "JPEG"), ("a.png", "PNG"), ("a.tif", "TIFF")])
def test_exif_and_the_source_format_become_cards(tmp_path, name, source_format):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.ExposureTime: TiffImagePlugin.IFDRational(5, 2),
        ExifTags.Base.ISOSpeedRatings: 1600,
        ExifTags.Base.DateTimeOriginal: "2026:03:15 01:05:30",
        ExifTags.Base.OffsetTimeOriginal: "+02:00",
    }
    pillow(GREY, exif=exif.tobytes())(tmp_path / name)
    ccd = trailmask.read(tmp_path / name)
    cards = [ccd.meta[key] for key in ("EXPTIME", "ISOSPEED", "DATE-LOC", "DATE-OBS", "SRCFMT")]
    assert cards == [2.5, 1600, "2026-03-15T01:05:30", "2026-03-14T23:05:30", source_format]
    ccd.write(tmp_path / "copy.fits")
    assert "SRCFMT" not in trailmask.read(tmp_path / "copy.fits").meta
