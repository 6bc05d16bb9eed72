"""Find the trails in any accepted input."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from trailmask.core import KINDS, FrameLike, Trails, bad_pixels, check_kinds, unpack_frame
from trailmask.detect import Network, Orientation, Verifier, detect, model_files
from trailmask.io import get_source_format
from trailmask.masking._corrections import seed_lines
from trailmask.utils import thread_pool


@dataclass(frozen=True)
class TrailFinder:
    """The networks, provider and threads of a search, as `find_trails` documents them.

    It holds only paths and names, so that it can be sent to another process.
    """

    model: str | os.PathLike | None = None
    provider: str | None = None
    threads: int | None = None

    def load(self) -> tuple[Network, Verifier]:
        """Load the networks. Calling this early refuses a bad model before any other work is done."""
        segmenter_file, verifier_file = model_files(self.model)
        return Network(segmenter_file, self.provider), Verifier(verifier_file, self.provider)

    def find(self, data: FrameLike, *, seeds: Any = None, kinds: str | Iterable[str] = KINDS) -> Trails:
        """As `find_trails`."""
        kinds = check_kinds(kinds)
        values, mask = unpack_frame(data)
        lines = [] if seeds is None else seed_lines(seeds, data)
        network, verifier = self.load()
        bad = bad_pixels(data, mask)
        orientation = Orientation.choose(values, bad)
        turned_lines = [orientation.from_frame(line) for line in lines]
        with thread_pool(self.threads) as pool:
            grey = orientation.make_grey(values, bad, pool)
            found, limit, empty_seeds = detect(grey, network, verifier, turned_lines, pool)
        for line in map(orientation.to_frame, empty_seeds):
            warnings.warn(f"Found no trail along the seed from {line[0]} to {line[-1]}.", stacklevel=3)
        trails = Trails(
            map(orientation.restore_trail, found),
            orientation.shape,
            wcs=getattr(data, "wcs", None),
            unit=getattr(data, "unit", None),
            limit=limit,
            source_format=get_source_format(getattr(data, "meta", None) or {}),
        )
        return trails.of_kind(kinds)


def find_trails(
    data: FrameLike,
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
    return TrailFinder(model, provider, threads).find(data, seeds=seeds, kinds=kinds)
