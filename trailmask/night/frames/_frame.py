"""What is known of a frame from its header alone."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.io import fits

from trailmask import io
from trailmask.io import (
    Pointing,
    get_applied_steps,
    get_camera,
    get_pointing,
    has_gain_setting,
    is_from_stacking_program,
)
from trailmask.night.frames._overscan import Readout, find_readout

_COMBINED_NAME = re.compile(r"^(master|(dso_)?stacked_|autosave)|_stacked$|[-_ ]master$", re.IGNORECASE)
# Siril's prefix and PixInsight's suffix for a calibrated frame. Neither marks it in the header.
_CALIBRATED_NAME = re.compile(r"^([a-z]+_)?pp_|_c(_[a-z]{1,2})*$")


@dataclass(eq=False)
class Frame:
    """One image of a file. It can stand for the file's path."""

    path: Path
    hdu: int
    detector: int  # its place among the file's images, from 0
    n_detectors: int
    file_format: str
    shape: tuple[int, ...]
    is_float: bool  # as the file stores it; cameras write integers
    unit: u.UnitBase
    readout: Readout | None
    frame_type: io.FrameType | None
    is_combined: bool
    is_own_stack: bool
    is_own_export: bool
    is_from_stacking_program: bool
    applied: frozenset[str]  # the steps of calibration that were done already
    camera: str
    exposure: float | None  # s
    gain: float | None
    has_gain_setting: bool
    offset: float | None
    temperature: float | None  # °C
    binning: tuple[int, int] | None
    row_order: str | None
    is_bayer: bool
    filter: str
    target: str
    pointing: Pointing | None
    start: datetime | None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return f"{self.path}[{self.hdu}]" if self.n_detectors > 1 else str(self.path)

    @property
    def trimmed_shape(self) -> tuple[int, ...]:
        return self.readout.trim.shape if self.readout else self.shape

    @property
    def is_processed(self) -> bool:
        """Whether a program other than the camera's may have changed the pixels."""
        return self.is_float or self.is_combined or self.is_from_stacking_program or bool(self.applied)

    @property
    def has_zero_level(self) -> bool:
        """Whether the frame itself tells its bias level, by a black level or an overscan."""
        return self.file_format == "RAW" or bool(self.readout and self.readout.amplifiers)


def describe_file(path: Path) -> list[Frame]:
    """Read the headers of a file's science images.

    Raises
    ------
    ValueError
        If the file is damaged or holds no image. The message doesn't name the file.
    """
    with io.open_frame(path, mask_files=[]) as file, io.decoding():
        indices = io.select_hdus(file.hdus, None)
        return [_describe_image(path, file.hdus, indices, detector) for detector in range(len(indices))]


def _describe_image(path: Path, hdus: fits.HDUList, indices: list[int], detector: int) -> Frame:
    hdu = hdus[indices[detector]]
    header = io.full_header(hdus, indices[detector])
    shape = (*(length for length in hdu.shape[:-2] if length > 1), *hdu.shape[-2:])
    file_format = io.get_source_format(header)
    name = io.bare_name(path)
    start = io.get_start_time(header)
    frame_type = io.get_frame_type(header)
    is_float = np.sign(hdu.header["BITPIX"]) < 0 and file_format != "RAW"
    is_from_program = is_from_stacking_program(header)
    applied = get_applied_steps(header)
    if is_from_program and _CALIBRATED_NAME.search(name):
        applied |= {"bias"} if io.is_calibration(header) or "flat" in name.lower() else {"bias", "dark"}
    return Frame(
        path=path,
        hdu=indices[detector],
        detector=detector,
        n_detectors=len(indices),
        file_format=file_format,
        shape=shape,
        is_float=bool(is_float),
        unit=io.get_unit(header),
        readout=find_readout(header, shape, applied),
        frame_type=frame_type,
        is_combined=io.is_master(header) or bool(_COMBINED_NAME.search(name)),
        is_own_stack=io.STACK_CARD in header,
        is_own_export=io.ORIGIN_CARD in header,
        is_from_stacking_program=is_from_program,
        applied=applied,
        camera=get_camera(header),
        exposure=io.get_exposure(header),
        gain=io.get_gain(header),
        has_gain_setting=has_gain_setting(header),
        offset=io.get_offset(header),
        temperature=io.get_temperature(header),
        binning=io.get_binning(header),
        row_order=io.get_row_order(header),
        is_bayer=len(shape) == 2 and io.get_bayer_pattern(header, rows=shape[0]) is not None,
        filter=io.get_filter(header),
        target=io.get_object_name(header),
        pointing=get_pointing(header, shape),
        start=datetime.fromisoformat(start) if start else None,
    )
