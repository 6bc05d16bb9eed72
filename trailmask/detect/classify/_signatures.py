"""Features that mean something only together, which a linear calibration can't combine for itself."""

from __future__ import annotations

import numpy as np
from scipy import special

_MAX_GALAXY_ELONGATION = 28  # length over FWHM
_MAX_CHANCE_SNR = 7.6  # of the best stretch of any line through noise


def combine_features(features: dict[str, float]) -> dict[str, float]:
    """Tell from 0 to 1 how well the result of `extract_features` has all the marks of each signature."""
    elongation = 100 / 3 * np.exp(features["log_length"] - features["log_fwhm"])
    snr = 15 * np.exp(features["log_snr"])
    # Each mark is the margin by which it holds, over the width of its border.
    signatures = {
        "edge_on_galaxy": [
            (_MAX_GALAXY_ELONGATION - elongation) / 3,
            (0.1 - features["brighter_end"]) / 0.12,  # it fades towards both ends,
            (0.5 - features["lopsidedness"]) / 0.1,  # equally,
            (features["width_over_stars"] - 0.3) / 0.12,  # and is wider than the stars,
            (features["star_count"] + 0.3) / 0.15,  # of which a frame that shows galaxies has dozens
        ],
        # It is short and bright, yet as thin as a pixel.
        "cosmic_ray": [
            (-1 - features["log_length"]) / 0.1,
            (snr - 100) / 15,
            (-0.5 - features["log_fwhm"]) / 0.06,
        ],
        # Noise has far more stretches to choose from than whole lines.
        "chance_stretch": [(_MAX_CHANCE_SNR - snr) / 0.25, (0.5 - features["ends_at_edge"]) / 0.1],
        # Hardly anything but a satellite crosses a whole star field at a slant, and is as sharp as its stars.
        "crosses_star_field": [
            (features["ends_at_edge"] - 0.5) / 0.1,
            (features["log_length"] - 1.7) / 0.15,
            (features["angle_from_axis"] - 0.2) / 0.04,
            (snr - 7.3) / 0.3,
            (0.9 - features["width_over_stars"]) / 0.12,
            (features["star_count"] - 0.3) / 0.15,
            (0.5 - features["along_flow"]) / 0.1,
        ],
        # A defocused satellite is wide too, but its middle never falls to half.
        "lights_abreast": [
            (features["second_light"] - 1.6) / 0.2,
            (features["width_over_stars"] - 1) / 0.2,
            (features["peak_height"] + 0.5) / 0.15,
        ],
    }
    return {name: float(special.expit(marks).prod()) for name, marks in signatures.items()}
