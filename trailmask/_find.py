"""Find the trails in any accepted input."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import Any

from trailmask._bits import bad_pixels
from trailmask._corrections import seed_lines
from trailmask._labels import KINDS
from trailmask._pixels import unpack
from trailmask._threads import thread_pool
from trailmask._trails import Trails, check_kinds
from trailmask.detect._network import Network, model_files
from trailmask.detect._orientation import Orientation
from trailmask.detect._pipeline import detect
from trailmask.detect._verifier import Verifier


def find_trails(
    data: Any,
    *,
    seeds: Any = None,
    kinds: str | Iterable[str] = KINDS,
    model: str | os.PathLike | None = None,
    provider: str | None = None,
    threads: int | None = None,
) -> Trails:
    """Find the trails of satellites, meteors and aircraft in one frame.

    Parameters
    ----------
    data : `~astropy.nddata.NDData`, `~astropy.units.Quantity` or array_like
        A mono, undebayered or colour frame (planes first or last) of any real type. NaN, infinite and
        masked pixels are left out, except for those that `mask_trails` flagged as trail.
    seeds : array_like, path-like or `regions.Regions`, optional
        Lines to search along, beside the blind search: ``[((x0, y0), (x1, y1)), ...]`` or a DS9 region
        file. Their ends may be 14 pixels off. A seed with nothing along it gives a warning.
    kinds : str or iterable of str, optional
        The kinds to report: any of ``"satellite"``, ``"meteor"`` and ``"aircraft"``.
    model : path-like, optional
        An ONNX file to use in place of the bundled segmentation network, or a folder from
        ``trailmask train``. See :ref:`own-model`.
    provider : str, optional
        An execution provider of onnxruntime, such as ``"CUDAExecutionProvider"`` or just ``"cuda"``. The
        default is the variable ``TRAILMASK_PROVIDER``, or else the CPU. See :ref:`gpu`.
    threads : int, optional
        The number of threads. The default is one for each core.

    Returns
    -------
    `Trails`
        Strongest first. It is empty for a frame that has no trail, is blank or fully masked, or is
        under 16 pixels on a side.

    Raises
    ------
    TypeError, ValueError
        If ``data`` is not a frame, ``model`` doesn't keep the contract, or ``provider`` can't be used.

    Examples
    --------
    >>> import trailmask
    >>> from trailmask.simulate import make_frame
    >>> trails = trailmask.find_trails(make_frame(trails=2))
    >>> len(trails), trails[0].kind
    (2, 'satellite')
    """
    kinds = check_kinds(kinds)
    values, mask = unpack(data)
    lines = [] if seeds is None else seed_lines(seeds, data)
    segmenter_file, verifier_file = model_files(model)
    network, verifier = Network(segmenter_file, provider), Verifier(verifier_file, provider)
    turn = Orientation.of(values, bad := bad_pixels(data, mask))
    with thread_pool(threads) as pool:
        grey = turn.grey(values, bad, pool)
        found, limit, empty_seeds = detect(grey, network, verifier, [*map(turn.forth, lines)], pool)
    for line in map(turn.back, empty_seeds):
        warnings.warn(f"Found no trail along the seed from {line[0]} to {line[-1]}.", stacklevel=2)
    wcs, unit = getattr(data, "wcs", None), getattr(data, "unit", None)
    return Trails(map(turn.restored, found), turn.shape, wcs=wcs, unit=unit, limit=limit).of_kind(kinds)
