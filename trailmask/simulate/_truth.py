"""Keep a scene's labels true to its finished pixels."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from trailmask.core import Label, LabelledFrame
from trailmask.imaging import is_inside, line_length, line_normals, points_at, resample_line, robust_std
from trailmask.simulate._canvas import FWHM_PER_SIGMA, Canvas
from trailmask.simulate._trails import MIN_LENGTH

# The S/N that a trail needs, by its length in pixels. Chance mimics a short one in many more places.
_LENGTHS = (40, 200, 400)
_MIN_SNRS = (7.5, 4.5, 3.2)
_MIN_CONTRAST = 10.0  # in units of the pixel noise, at which a profile gives a reliable width
_MIN_NOISE = 0.3  # of a pixel. Rounding to 8 bits hides that much even where a picture is flat.
_MIN_ELONGATION = 3.0  # length over width, below which bloom has made a blob of a trail
_MAX_BLOOM = 6.0  # times its width, to which saturation can swell any trail but a fireball
_LANES = 45  # on each side of a trail, in which the noise of its S/N is measured
_MAX_SAMPLES = 1500  # along a trail, which bounds the time


def transform_labels(labels: list[Label], matrix: np.ndarray) -> list[Label]:
    """Map labels through a (2, 3) affine matrix that acts on (x, y, 1)."""
    zoom = float(np.sqrt(abs(np.linalg.det(matrix[:, :2]))))
    return [
        replace(label, points=label.points @ matrix[:, :2].T + matrix[:, 2], width=label.width * zoom)
        for label in labels
    ]


def finish_scene(canvas: Canvas, truth: LabelledFrame) -> LabelledFrame:
    """Join a finished canvas and its labels.

    Trails are trimmed to the frame and the open sky, and get the width that saturation and bloom gave them.
    One that no longer shows is only ignored.
    """
    scene = replace(truth, data=canvas.image, trails=[], ignore=list(truth.ignore), hidden=canvas.hidden)
    scene.colour = None if canvas.chroma is None else canvas.colour_planes()
    for label in truth.trails:
        visible = _trim(label, canvas.hidden)
        if visible is not None:
            visible = _measure(visible, canvas.image)
        if visible is not None:
            scene.trails.append(visible)
        if visible is not label:
            scene.ignore.append(replace(label, width=2 * (visible or label).width))
    return scene


def _trim(label: Label, hidden: np.ndarray) -> Label | None:
    """The label without the ends that are hidden or outside, or None if too little of it is in the open."""
    points = resample_line(label.points, 2)
    in_open = is_inside(points, hidden.shape)
    columns, rows = points[in_open].astype(int).T
    in_open[in_open] = ~hidden[rows, columns]
    if in_open.all() and line_length(points) >= MIN_LENGTH:
        return label
    indices = np.flatnonzero(in_open)
    if len(indices) < 2:
        return None
    points = points[indices[0] : indices[-1] + 1]
    length = line_length(points)
    if length < MIN_LENGTH or len(indices) < 0.6 * len(points):
        return None
    # Taper and flashes may be in the part that is lost.
    kind = label.kind if length > 0.5 * line_length(label.points) else None
    return Label(points_at(points, np.linspace(0, length, len(label.points))), label.width, kind)


def _measure(label: Label, image: np.ndarray) -> Label | None:
    """The label with its apparent width, or None if it does not stand out from lines beside it."""
    spacing = max(0.7, float(label.width) / 4)
    length = line_length(label.points)
    centre = resample_line(label.points, max(1, length / _MAX_SAMPLES))
    offsets = spacing * np.arange(-_LANES, _LANES + 1, dtype=np.float32)
    normals = line_normals(centre).astype(np.float32)
    x, y = (centre[:, [axis]].astype(np.float32) + normals[:, [axis]] * offsets for axis in (0, 1))
    strip = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    sigma = label.width / spacing / FWHM_PER_SIGMA
    min_snr = np.interp(length, _LENGTHS, _MIN_SNRS)
    # A real trail can be much narrower than its label, and so can each of an aircraft's lights.
    stands_out = any(_measure_snr(strip, factor * sigma) > min_snr for factor in (1, 0.4))
    fwhm = spacing * _measure_fwhm(strip)
    if label.kind != "meteor" and fwhm > _MAX_BLOOM * label.width:
        return None  # it lies in the glare of something else
    if not (stands_out or fwhm) or fwhm > length / _MIN_ELONGATION:
        return None
    return replace(label, width=fwhm) if fwhm > 1.3 * label.width else label


def _measure_fwhm(strip: np.ndarray) -> float:
    """The FWHM in lanes of a ridge along the middle of a strip, or 0 unless it is bright all along."""
    profile = np.median(strip[:: len(strip) // 40 + 1], axis=0)
    sides = np.array([profile[_LANES:], profile[_LANES::-1]])
    sky = sides.min(axis=1).max()
    noise = max(robust_std(np.diff(strip[::3, ::10], axis=0).ravel()), _MIN_NOISE)
    if not profile[_LANES] - sky > _MIN_CONTRAST * noise:
        return 0.0
    half_widths = (sides < (profile[_LANES] + sky) / 2).argmax(axis=1)
    if half_widths.max() > 1.4 * half_widths.min() + 1:
        return 0.0  # the ridge is something else, beside the trail
    return float(half_widths.sum() - 1)


def _measure_snr(strip: np.ndarray, sigma: float) -> float:
    """The S/N of a ridge along the middle of an (along, across) strip."""
    taps = 2 * int(8 * sigma + 1) + 1
    kernel = cv2.getGaussianKernel(taps, sigma) - cv2.getGaussianKernel(taps, 3.5 * sigma)
    ridge = cv2.patchNaNs(cv2.sepFilter2D(strip, -1, kernel, np.ones(1)))
    min_noise = _MIN_NOISE * float(np.linalg.norm(kernel))
    beside = np.abs(np.arange(strip.shape[1]) - _LANES) > min(5 * sigma, _LANES / 2)

    def sum_along(part: np.ndarray) -> float:
        sums = part.sum(axis=0)
        noise = max(robust_std(sums[beside]), min_noise * len(part) ** 0.5)
        return float(sums[_LANES - 1 : _LANES + 2].max()) / noise

    # Clipping keeps stars out of the sums. Flashes show only without it but, unlike a star, in both halves.
    limit = 3 * max(robust_std(ridge[::4, ::4].ravel()), min_noise)
    flashes = min(sum_along(half) for half in np.array_split(ridge, 2))
    return max(sum_along(ridge.clip(-limit, limit)), flashes)
