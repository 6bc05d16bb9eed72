"""Mask one file, and pass a correction on to the other files that hold its masks."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from trailmask.batch._corrections import Correction
from trailmask.batch._earlier import EarlierMasks
from trailmask.batch._job import FileJob
from trailmask.batch._options import FileResult, Options
from trailmask.io import is_mask_file, is_other_format
from trailmask.utils import check_replaceable, clear_leftovers, collect_warnings, describe_error

_CALIBRATION_FOLDERS = {"bias", "biases", "dark", "darks", "flat", "flats", "darkflats", "flatdarks"}


def try_file(source: Path, output: Path, options: Options) -> FileResult:
    """As `mask_file`, but errors and warnings go into the result, so that the rest of the night goes on."""
    try:
        with collect_warnings() as messages:
            result = mask_file(source, output, options)
    except Exception as error:
        cause = getattr(error, "strerror", None) or describe_error(error)
        return FileResult(source, output, "failed", cause)
    return replace(result, message=result.message or " ".join(dict.fromkeys(messages)))


def mask_file(source: Path, output: Path, options: Options) -> FileResult:
    """Find the trails of one file, and write their masks and exports.

    Parameters
    ----------
    source : `~pathlib.Path`
        The frame.
    output : `~pathlib.Path`
        A mask file, a copy, or `source` itself.
    options : `Options`
        What to find and write.
    """
    # These formats have no header that would say so.
    if is_other_format(source) and source.absolute().parent.name.lower() in _CALIBRATION_FOLDERS:
        return FileResult(source, output, "skipped", "calibration frame")
    job = FileJob(source, output, options)
    result = _run_job(job)
    if result.status != "skipped":
        for path in dict.fromkeys(masks.path for masks in job.earlier if _is_outdated(masks, job)):
            _renew(path, job)
    return result


def _run_job(job: FileJob) -> FileResult:
    # Windows can't replace an open file, so the output takes its place after the inputs are closed.
    with ExitStack() as outputs, ExitStack() as inputs:
        return job.run(inputs=inputs, outputs=outputs)


def _is_outdated(masks: EarlierMasks, job: FileJob) -> bool:
    """Whether masks that this run didn't ask for would contradict the ones that it wrote."""
    if not masks.matches or masks.path == job.output or masks.index not in job.corrections:
        return False
    if Correction.from_masks(masks).digest != job.corrections[masks.index].digest:
        return True
    # A mask file beside a frame overrides the masks within it.
    is_beside = is_mask_file(masks.path) and masks.path.parent == job.source.parent
    return is_beside and job.output == job.source and masks.origin != str(job.origin)


def _renew(path: Path, job: FileJob) -> None:
    """Mask again into an earlier output, with its own images and bits. A copy keeps any edits."""
    if path == job.source or path.resolve() in job.options.protected:
        warnings.warn(
            f"{path} is an input and keeps its earlier masks; --in-place renews them.", stacklevel=1
        )
        return
    earlier = [masks for masks in job.earlier if masks.path == path and masks.matches]
    options = replace(
        job.options,
        hdus=[masks.index for masks in earlier],
        bit=earlier[0].bit,
        dq_bit=earlier[0].dq_bit,
        exports=(),
        corrections=None,
        overwrite=True,
        cutouts=False,
    )
    source = job.source if is_mask_file(path) else path
    try:
        check_replaceable(path)
        clear_leftovers([path])
        _run_job(FileJob(source, path, options, corrections=dict(job.corrections)))
    except (OSError, ValueError) as error:
        warnings.warn(f"{path} keeps its earlier masks: {describe_error(error)}.", stacklevel=1)
    else:
        warnings.warn(f"Renewed {path} too.", stacklevel=1)
