"""Take the models of trails from a frame, and unmask the pixels that no trail lights any more."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from trailmask.core import BIT_CARD, FlaggedCCDData, Trail, as_planes, colour_planes, is_bitmask
from trailmask.masking._mosaic import find_sky_pattern
from trailmask.masking._noise import measure_sky_variance, read_variance, write_variance
from trailmask.masking._saturation import measure_maximum
from trailmask.masking._trail_light import Scene, TrailLight, measure_half_width, model_trail_light

# The most variance that one sigma of a trail's light can bring, over the sky's variance.
_MAX_PHOTON_VARIANCE = 0.5  # a linear frame whose noise is only two electrons
_MAX_PHOTON_VARIANCE_8_BIT = 0.1  # a picture's stretch takes away most of it


class Removal(NamedTuple):
    """A trail's light, and the values of its pixels before that was subtracted, as (plane, pixel)."""

    model: TrailLight
    before: np.ndarray


def build_scene(
    ccd: FlaggedCCDData,
    bad: np.ndarray,
    trails: list[Trail],
    masked_earlier: np.ndarray | None,
    is_8_bit: bool,
) -> Scene:
    """Gather what the fits need to know of a frame.

    Parameters
    ----------
    ccd : `FlaggedCCDData`
        A float frame. The scene has a view of its pixels.
    bad : `~numpy.ndarray`
        Boolean, in the frame's shape: the pixels that are bad whether or not a trail covers them.
    trails : list of `Trail`
        Every trail whose track is known, whether it is to be subtracted or not.
    masked_earlier : `~numpy.ndarray` or None
        Boolean, as (rows, columns): the pixels that were masked as trail when the frame came.
    is_8_bit : bool
        Whether the frame came as an 8-bit picture.

    Returns
    -------
    `Scene`
    """
    planes = colour_planes(ccd.data)
    bad = as_planes(bad)
    trail_count = np.zeros(planes.shape[1:], np.int16)
    footprints = {trail: trail.mask_pixels()[:2] for trail in trails}
    for footprint in footprints.values():
        trail_count[footprint] += 1
    return Scene(
        planes=planes,
        bad=bad,
        pattern=find_sky_pattern(ccd.data),
        maxima=[measure_maximum(plane, plane_bad) for plane, plane_bad in zip(planes, bad)],
        max_photon_variance=_MAX_PHOTON_VARIANCE_8_BIT if is_8_bit else _MAX_PHOTON_VARIANCE,
        footprints=footprints,
        trail_count=trail_count,
        unknown_trails=_find_unknown_trails(masked_earlier, trails),
    )


def remove_trails(scene: Scene, trails: list[Trail], pool: Executor) -> list[Removal]:
    """Subtract what can be of each trail from a scene in turn, and lower its count of trails there.

    A crossing is left out of the first trail's fit, and then judged with the second's.
    """
    removals = []
    is_modelled = np.zeros(scene.trail_count.shape, bool)
    for trail in trails:
        footprint = scene.footprints[trail]
        scene.trail_count[footprint] -= 1
        model = model_trail_light(trail, scene, pool)
        is_modelled[footprint] = False
        if model is not None:
            removals.append(Removal(model, before=scene.planes[:, model.rows, model.columns]))
            scene.planes[:, model.rows, model.columns] -= model.light
            is_modelled[model.rows, model.columns] = True
        scene.trail_count[footprint] += ~is_modelled[footprint]
    return removals


def unmask_removed(
    ccd: FlaggedCCDData,
    scene: Scene,
    removals: list[Removal],
    others: list[Trail],
    masked_earlier: np.ndarray | None,
) -> None:
    """Unmask and flag the pixels of a frame that are free of trails, and restore those that are not.

    `others` are the scene's trails that this call has not masked. The rest is as for `build_scene`.
    """
    # A trail that the user has left unmasked, such as a meteor, is part of what lies beneath.
    for trail in others:
        footprint = scene.footprints[trail]
        scene.trail_count[footprint] -= 1 if masked_earlier is None else ~masked_earlier[footprint]

    has_uncertainty = ccd.uncertainty is not None
    variance = read_variance(ccd) if has_uncertainty else measure_sky_variance(ccd.data, scene.pattern)
    # In reverse, so that a pixel that two trails altered gets its first value back.
    for model, before in reversed(removals):
        rows, columns = model.rows, model.columns
        stays_masked = scene.trail_count[rows, columns] > 0
        if scene.unknown_trails is not None:
            stays_masked |= scene.unknown_trails[rows, columns]
        restore = stays_masked | scene.bad[: len(before), rows, columns]
        scene.planes[:, rows, columns] = np.where(restore, before, scene.planes[:, rows, columns])

        rows, columns = rows[~stays_masked], columns[~stays_masked]
        # An uncertainty that came with the frame already holds the trail's photon noise.
        added = model.model_variance if has_uncertainty else model.model_variance + model.photon_variance
        colour_planes(variance)[:, rows, columns] += added[:, ~stays_masked]
        as_planes(ccd.mask)[:, rows, columns] = scene.bad[:, rows, columns]
        if is_bitmask(ccd.flags) and BIT_CARD in ccd.meta:
            as_planes(ccd.flags)[:, rows, columns] |= ccd.meta[BIT_CARD]
    write_variance(ccd, variance)


def _find_unknown_trails(masked_earlier: np.ndarray | None, known: list[Trail]) -> np.ndarray | None:
    """The part of an earlier trail mask that the known trails don't account for, if there is any."""
    if masked_earlier is None:
        return None
    unknown = masked_earlier.copy()
    for trail in known:
        # The same trail may have been given a slightly wider mask before.
        margin = measure_half_width(trail) - trail.widths.max() / 2
        rows, columns, _ = trail.mask_pixels(margin)
        unknown[rows, columns] = False
    return unknown if unknown.any() else None
