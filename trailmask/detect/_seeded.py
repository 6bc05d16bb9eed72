"""Look for a trail along a line that the user gives."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from trailmask.detect._line_search import starless
from trailmask.detect._refine import centre, line_snr, refine
from trailmask.detect._track import Candidate
from trailmask.imaging import Pyramid

SLACK = 14  # pixels by which either end may be off, sideways
LEAST_SNR = 4.0  # so few lines are tried that noise rarely reaches this


def seeded_tracks(lines: list[np.ndarray], pyramid: Pyramid) -> list[Candidate | None]:
    """The trail near each line, or None where there is none."""
    level = pyramid[2]
    images = (level.snr_image, starless(level)) if lines else ()
    found: list[Candidate | None] = []
    for line in lines:
        options = []
        for image in images:
            points, fwhm = centre(image, level.from_frame(line), 2.0, SLACK / 2)
            track = Candidate(level.to_frame(points), 2 * fwhm, 2, snr=line_snr(image, points, fwhm))
            # The ends of a faint trail are the user's to judge.
            if track.snr > 12:
                track = refine(track, level, image, slack=2.5, keep_ends=True) or track
            options.append(replace(track, fwhm=max(track.fwhm, 3.0)))
        best = max(options, key=lambda track: track.snr)
        found.append(best if best.snr >= LEAST_SNR else None)
    return found
