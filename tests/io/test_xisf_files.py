import base64
import struct

import numpy as np
import pytest

import trailmask

GREY = np.random.default_rng(0).integers(0, 65536, (1, 20, 30), np.uint16)
COLOUR = np.random.default_rng(1).integers(0, 65536, (3, 20, 30), np.uint16)


def read_xisf(folder, elements="", attributes="", planes=GREY, block=None):
    xml = (
        '<?xml version="1.0" encoding="UTF-8"?><xisf version="1.0" xmlns="http://www.pixinsight.com/xisf">'
        f'<Image geometry="30:20:{len(planes)}" sampleFormat="UInt16" {attributes} '
        f'location="attachment:8192:{planes.nbytes}">{elements}</Image><Metadata/></xisf>'
    ).encode()
    start = b"XISF0100" + struct.pack("<II", len(xml), 0) + xml
    (folder / "a.xisf").write_bytes(start.ljust(8192, b"\0") + (block or planes.tobytes()))
    return trailmask.read(folder / "a.xisf")


def keywords(**values):
    return "".join(f'<FITSKeyword name="{key}" value="{value}" comment=""/>' for key, value in values.items())


def array_property(name, values):
    values = np.array(values, "<f8")
    size = 'type="F64Vector" length="2"' if values.ndim == 1 else 'type="F64Matrix" rows="2" columns="2"'
    text = base64.b64encode(values.tobytes()).decode()
    return f'<Property id="PCL:AstrometricSolution:{name}" {size} location="inline:base64">{text}</Property>'


SOLUTION = (
    '<Property id="PCL:AstrometricSolution:ProjectionSystem" type="String">Gnomonic</Property>'
    + array_property("ReferenceCelestialCoordinates", [80, 0])
    + array_property("ReferenceImageCoordinates", [15, 10])
    + array_property("LinearTransformationMatrix", [[0, -2e-3], [1e-3, 0]])
)


def test_properties_fill_in_for_keywords(tmp_path):
    elements = keywords(
        OBJECT="'007'", BAYERPAT="'RGGB'", XBAYROFF=1, OBSERVER="'René'", ROWORDER="'BOTTOM-UP'"
    )
    elements += (
        '<Property id="Instrument:ExposureTime" type="Float32" value="12.5"/>'
        '<Property id="Instrument:Sensor:Temperature" type="Float32" value="-10"/>'
        '<Property id="Instrument:Filter:Name" type="String">Ha</Property>'
        '<Property id="Observation:Object:Name" type="String">another</Property>'
        '<Property id="Observation:Time:Start" type="TimePoint" value="2026-01-02T00:30:00+01:00"/>'
        '<ColorFilterArray pattern="BGGR" width="2" height="2"/>'
    )
    meta = read_xisf(tmp_path, elements, 'imageType="MasterDark"').meta
    expected = {
        "EXPTIME": 12.5,
        "CCD-TEMP": -10,
        "FILTER": "Ha",
        "OBJECT": "007",
        "OBSERVER": "Ren?",
        "DATE-OBS": "2026-01-01T23:30:00",
        "BAYERPAT": "BGGR",
        "XBAYROFF": None,
        "ROWORDER": "TOP-DOWN",
        "IMAGETYP": "MasterDark",
    }
    assert {key: meta.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("attributes", "block"),
    [
        ('pixelStorage="Normal"', np.moveaxis(COLOUR, 0, 2).tobytes()),
        ('byteOrder="big"', COLOUR.astype(">u2").tobytes()),
    ],
    ids=["interleaved", "big-endian"],
)
def test_every_storage_gives_the_same_pixels(tmp_path, attributes, block):
    np.testing.assert_array_equal(read_xisf(tmp_path, "", attributes, COLOUR, block).data, COLOUR)


def test_opacity_is_dropped_and_the_pixels_can_be_changed(tmp_path):
    ccd = read_xisf(tmp_path, planes=COLOUR[:2])
    np.testing.assert_array_equal(ccd.data, COLOUR[0])
    assert ccd.data.flags.writeable


def test_a_linear_plate_solution_becomes_a_wcs(tmp_path):
    wcs = read_xisf(tmp_path, SOLUTION).wcs
    np.testing.assert_allclose(wcs.pixel_to_world_values(14.5, 9.5), [80, 0], atol=1e-9)
    np.testing.assert_allclose(wcs.pixel_to_world_values(24.5, 19.5), [79.98, 0.01], atol=1e-7)


@pytest.mark.parametrize(
    "elements",
    [
        keywords(CTYPE1="'RA---TAN'", CTYPE2="'DEC--TAN'", CRVAL1=80, CRPIX2=3, CD1_1=1e-3, CD2_2=1e-3),
        SOLUTION + array_property("SplineWorldTransformation:ControlPoints:Image", [1, 2]),
        SOLUTION.replace("Gnomonic", "Mercator"),
    ],
    ids=["keywords", "distortion", "projection"],
)
def test_any_other_solution_leaves_no_part_of_a_wcs(tmp_path, elements):
    ccd = read_xisf(tmp_path, elements)
    assert ccd.wcs is None
    assert not [key for key in ccd.meta if key.startswith(("CTYPE", "CRVAL", "CRPIX", "CD"))]
