"""The types of camera that scenes come from: what each sees, and how often."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from trailmask.simulate import _foreground, _optics, _processing, _sensor, _sky, _stars, _structures
from trailmask.simulate._canvas import Canvas
from trailmask.simulate._tracks import TrailMix

Effects = dict[Callable[[Canvas], None], float]  # what may be drawn, in order, with its probability


@dataclass(frozen=True)
class Camera:
    """A type of camera.

    Attributes
    ----------
    fwhm : float
        The median FWHM of its stars, in pixels.
    star_filling : tuple of float
        The range of the number of stars in a square of one FWHM a side.
    arc_length : tuple of float
        The range of the lengths of trailed stars, in pixels.
    trailed, colour, developed, resized : float
        The probabilities that the stars are trailed, that the frame has colour, that it is an 8-bit picture,
        and that such a picture was resized.
    sky, foreground, sensor : dict
        The effects behind the trails, in front of them, and after the noise.
    """

    name: str
    fwhm: float
    star_filling: tuple[float, float]
    arc_length: tuple[float, float]
    trailed: float
    colour: float
    developed: float
    resized: float
    trails: TrailMix
    sky: Effects
    foreground: Effects
    sensor: Effects


def apply_effects(canvas: Canvas, effects: Effects, *, rate: float = 1.0) -> None:
    """Draw each effect with `rate` times its probability."""
    for effect, probability in effects.items():
        if canvas.chance(probability * rate):
            effect(canvas)


TELESCOPE = Camera(
    name="telescope",
    fwhm=2.9,
    star_filling=(4e-4, 0.12),
    arc_length=(3, 120),
    trailed=0.16,
    colour=0.08,
    developed=0.25,
    resized=0.2,
    trails=TrailMix(kinds=(0.76, 0.12, 0.12), crossing=0.48, short=0.12, curved=0.15, defocused=0.17),
    sky={
        _sky.add_nebula: 0.4,
        _sky.add_galaxies: 0.33,
        _sky.add_thin_galaxy: 0.14,
        _sky.add_comet: 0.08,
        _sky.add_wisps: 0.12,
        _stars.add_cluster: 0.14,
        _stars.add_bright_stars: 0.5,
        _optics.add_reflections: 0.08,
        _processing.subtract_reference: 0.07,
    },
    foreground={_sky.add_clouds: 0.03, _optics.add_vignette: 0.17, _optics.add_dust_rings: 0.15},
    sensor={
        _sensor.add_cosmic_rays: 0.55,
        _sensor.add_bad_columns: 0.4,
        _sensor.add_banding: 0.3,
        _sensor.add_pattern_noise: 0.14,
        _sensor.add_smears: 0.3,
        _sensor.add_chip_gap: 0.1,
        _sensor.add_edge_lines: 0.06,
        _sensor.add_border: 0.28,
        _processing.add_overlay: 0.02,
    },
)

# A still camera with a lens, on a tripod or a tracker, or under an all-sky dome.
PHOTO = Camera(
    name="photo",
    fwhm=2.3,
    star_filling=(1e-4, 0.1),
    arc_length=(4, 700),
    trailed=0.36,
    colour=0.6,
    developed=0.8,
    resized=0.3,
    trails=TrailMix(kinds=(0.44, 0.24, 0.32), crossing=0.22, short=0.28, curved=0.28),
    sky={
        _sky.add_nebula: 0.25,
        _sky.add_thin_galaxy: 0.04,
        _sky.add_comet: 0.06,
        _sky.add_aurora: 0.08,
        _sky.add_wisps: 0.1,
        _stars.add_bright_stars: 0.06,
        _optics.add_light_beams: 0.06,
    },
    foreground={
        _sky.add_clouds: 0.12,
        _foreground.add_horizon: 0.18,
        _structures.add_buildings: 0.08,
        _structures.add_masts: 0.08,
        _structures.add_trees: 0.09,
        _structures.add_wires: 0.05,
        _structures.add_beams: 0.06,
        _foreground.add_fisheye_rim: 0.1,
        _optics.add_lens_flare: 0.1,
        _optics.add_reflections: 0.07,
        _optics.add_window_streaks: 0.06,
    },
    sensor={
        _sensor.add_hot_pixels: 0.25,
        _sensor.add_cosmic_rays: 0.04,
        _sensor.add_bad_columns: 0.04,
        _sensor.add_banding: 0.2,
        _sensor.add_pattern_noise: 0.06,
        _sensor.add_edge_lines: 0.07,
        _sensor.add_border: 0.07,
        _processing.add_overlay: 0.1,
    },
)

# A meteor camera, which keeps each pixel's maximum over some seconds of video.
VIDEO = Camera(
    name="video",
    fwhm=2.0,
    star_filling=(2e-5, 4e-3),
    arc_length=(4, 150),
    trailed=0.05,
    colour=0.1,
    developed=1.0,
    resized=0.25,
    trails=TrailMix(kinds=(0.36, 0.44, 0.2), crossing=0.1, short=0.45, curved=0.28),
    sky={_sky.add_nebula: 0.12, _sky.add_wisps: 0.08, _sky.add_aurora: 0.03, _optics.add_light_beams: 0.04},
    foreground={**PHOTO.foreground, _sky.add_clouds: 0.18, _foreground.add_fisheye_rim: 0.06},
    sensor={
        _sensor.add_hot_pixels: 0.3,
        _sensor.add_banding: 0.3,
        _sensor.add_pattern_noise: 0.2,
        _sensor.add_edge_lines: 0.3,
        _sensor.add_border: 0.15,
        _processing.add_overlay: 0.3,
    },
)
