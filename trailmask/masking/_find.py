"""Find the trails in any accepted input."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area

from trailmask.core import KINDS, FrameLike, Trails, bad_pixels, check_kinds, unpack_frame
from trailmask.detect import Model, Orientation, detect, load_model, weigh_kinds_by_speed
from trailmask.io import get_exposure, get_source_format
from trailmask.masking._corrections import seed_lines
from trailmask.utils import thread_pool


@dataclass(frozen=True)
class TrailFinder:
    """The model, provider and threads of a search, as `find_trails` documents them.

    It holds only paths and names, so that it can be sent to another process.
    """

    model: str | os.PathLike | None = None
    provider: str | None = None
    threads: int | None = None

    def load(self) -> Model:
        """Load the model. Calling this early refuses a bad one before any other work is done."""
        return load_model(self.model, self.provider)

    def find(self, data: FrameLike, *, seeds: Any = None, kinds: str | Iterable[str] = KINDS) -> Trails:
        """As `find_trails`."""
        kinds = check_kinds(kinds)
        values, mask = unpack_frame(data)
        bad = bad_pixels(data, mask)
        lines = [] if seeds is None else seed_lines(seeds, data)
        model = self.load()

        orientation = Orientation.choose(values, bad)
        with thread_pool(self.threads) as pool:
            detection = detect(
                orientation.make_grey(values, bad, pool),
                model,
                pool,
                colour=orientation.make_colour_sampler(values),
                seeds=[orientation.from_frame(line) for line in lines],
            )
        for line in map(orientation.to_frame, detection.empty_seeds):
            warnings.warn(f"Found no trail along the seed from {line[0]} to {line[-1]}.", stacklevel=3)
        found = [orientation.restore_trail(trail) for trail in detection.trails]

        wcs = getattr(data, "wcs", None)
        header = getattr(data, "meta", None) or {}
        if found and isinstance(wcs, WCS) and wcs.has_celestial:
            scale = float(np.sqrt(proj_plane_pixel_area(wcs.celestial)))
            exposure = get_exposure(header)
            found = [weigh_kinds_by_speed(trail, pixel_scale=scale, exposure=exposure) for trail in found]
        trails = Trails(
            found,
            orientation.shape,
            wcs=wcs,
            unit=getattr(data, "unit", None),
            limit=detection.limit,
            source_format=get_source_format(header),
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
