"""Mask one file."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.io import fits

from trailmask import __version__
from trailmask.batch._corrections import region_path
from trailmask.batch._cutouts import cutouts_of
from trailmask.batch._exports import Exports
from trailmask.batch._options import FileResult, Options
from trailmask.batch._write import Extensions, serialise_hdu, write_copy, write_mask_file
from trailmask.core import FlaggedCCDData, Trails, check_bit, is_bitmask
from trailmask.detect import model_files
from trailmask.io import (
    ORIGIN_CARD,
    FrameFile,
    bare_name,
    decoding,
    full_header,
    get_start_time,
    is_calibration,
    is_mask_file,
    is_other_format,
    make_extensions,
    open_fits,
    open_frame,
    read_image,
    science_indices,
    select_hdus,
    table_to_trails,
    take_wcs,
    users_plane,
    write_regions,
)
from trailmask.masking import find_trails, read_regions

_CALIBRATION_FOLDERS = {"bias", "biases", "dark", "darks", "flat", "flats", "darkflats", "flatdarks"}


def try_file(source: Path, output: Path, options: Options) -> FileResult:
    """Whatever is wrong with one file, the rest of the night goes on."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            result = mask_file(source, output, options)
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return FileResult(source, output, "failed", cause)
    notes = dict.fromkeys(
        " ".join(str(one.message).split()) for one in caught or () if one.category is UserWarning
    )
    return replace(result, message=result.message or " ".join(notes))


def mask_file(source: Path, output: Path, options: Options) -> FileResult:
    """Write the masks of `source` to `output`: a mask file, a copy, or `source` itself."""
    separate = is_mask_file(output)
    if is_other_format(source) and source.parent.name.lower() in _CALIBRATION_FOLDERS:
        return FileResult(source, output, "skipped", "calibration frame")
    with open_frame(source, [output] if separate and output.parent == source.parent else []) as frame:
        with decoding():
            indices = select_hdus(frame.hdus, options.hdus)
            header = full_header(frame.hdus, indices[0])
        if is_calibration(header):
            return FileResult(source, output, "skipped", "calibration frame")
        corrections = {index: _correction(source, output, index, indices, options) for index in indices}
        with decoding():
            origin = _origin(frame, corrections, options)
        earlier = _earlier_trails(frame, output, indices, origin) if not options.overwrite else None
        in_place = output == source or frame.mask_file is not None
        if earlier is None and output.exists() and not (options.overwrite or in_place):
            raise FileExistsError(
                f"{output} exists and came from another input or other options; use --overwrite"
            )

        result = FileResult(source, output, "kept" if earlier else "written", time=get_start_time(header))
        exports, new = Exports(output, indices, origin, options), Extensions()
        for index in indices:
            regions = region_path(output, index, indices)
            # A region file that exists may hold somebody's corrections.
            wants_regions = "regions" in options.exports and not regions.exists()
            if earlier and not exports.wanted and not wants_regions and not options.cutouts:
                trails = earlier[index]
            else:
                ccd = read_image(frame.hdus, index, users_plane(frame.hdus, "MASK", index))
                trails = earlier[index] if earlier else _search(ccd, corrections[index], options)
                exports.add(frame.hdus[index], index, ccd, trails)
                if wants_regions:
                    write_regions(trails, regions, frame=ccd)
                result.cutouts[index] = cutouts_of(ccd, trails) if options.cutouts else []
            mask = trails.to_mask()
            result.trails[index], result.masked[index] = trails, np.count_nonzero(mask) / mask.size
            if not earlier:
                extensions = make_extensions(
                    frame.hdus, index, trails, mask, options.bit, options.dq_bit, origin
                )
                new[index] = {hdu.name: serialise_hdu(hdu) for hdu in extensions}
            if frame.stored is not None:
                vars(frame.hdus[index]).pop("data", None)  # a mosaic is held one image at a time
        exports.write()
        if not earlier:
            (write_mask_file if separate else write_copy)(frame, new, output)
    return result


def _search(ccd: FlaggedCCDData, correction: Path | None, options: Options) -> Trails:
    if options.bit and is_bitmask(ccd.flags):
        check_bit(options.bit, ccd.flags.dtype)
    if correction and options.corrections == "replace":
        return read_regions(correction, ccd).of_kind(options.kinds)
    return find_trails(
        ccd,
        seeds=correction,
        kinds=options.kinds,
        model=options.model,
        provider=options.provider,
        threads=options.threads,
    )


def _correction(source: Path, output: Path, index: int, indices: list[int], options: Options) -> Path | None:
    """An image's region file: where it was exported to, or beside the input."""
    places = [
        region_path(path, index, indices) for path in (output, source, source.with_name(bare_name(source)))
    ]
    return next((path for path in places if path.exists()), None) if options.corrections else None


def _origin(frame: FrameFile, corrections: dict[int, Path | None], options: Options) -> str:
    """A digest of all that decides the output. Masking a file doesn't change it."""
    choices = [(index, path and options.corrections) for index, path in corrections.items()]
    settings = __version__, frame.digest, choices, sorted(options.kinds), options.bit, options.dq_bit
    digest = hashlib.sha256(repr(settings).encode())
    for path in [*model_files(options.model), *filter(None, corrections.values())]:
        digest.update(path.read_bytes())
    for index in sorted({*corrections, *science_indices(frame.hdus)}):
        for name in ("MASK", "DQ"):
            plane = users_plane(frame.hdus, name, index)
            if plane is not None and plane.any():
                digest.update(np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).data)
    return digest.hexdigest()[:32]


def _earlier_trails(
    frame: FrameFile, output: Path, indices: list[int], origin: str
) -> dict[int, Trails] | None:
    """The trails in an output that came from the same input and options."""

    def stored(hdus: fits.HDUList) -> dict[int, Trails] | None:
        tables = {
            hdu.header["SCIHDU"]: hdu
            for hdu in hdus
            if hdu.name == "TRAILS" and hdu.header.get(ORIGIN_CARD) == origin
        }
        if sorted(tables) != indices:
            return None
        return {
            i: table_to_trails(table, take_wcs(full_header(frame.hdus, i), frame.hdus, 2))
            for i, table in tables.items()
        }

    if not output.exists():
        return None
    if output in (frame.path, frame.mask_file):
        return stored(frame.hdus)
    try:
        with open_fits(output) as file:
            return stored(file.hdus)
    except ValueError:
        return None
