"""Render points, moving lights, soft lines and diverging rays at subpixel positions."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from trailmask.imaging import line_length, line_normals, points_at
from trailmask.simulate._canvas import FWHM_PER_SIGMA, Canvas, gaussian, rotate_offsets, unit_vector
from trailmask.simulate._light_curves import STEP, Light

LINE_AREA = 1.064  # the flux of a Gaussian line per pixel of length, in units of its peak times its FWHM
_MIN_BINNED_SIGMA = 1.6  # pixels. A wide Gaussian is drawn on a grid that just samples it.
_BILINEAR_VARIANCE = 1 / 6  # pixels², which sharing a point among four pixels adds to the PSF's
_WING_RATIO = 2.3  # of the widths of successive Gaussians in the PSF, which mimic power-law wings
_FAINTEST_WING = 0.1  # in units of the noise
_CHUNK = 400  # samples drawn at a time, so that a diagonal's bounding boxes stay small


class Psf(NamedTuple):
    """A Gaussian core of `fwhm` pixels, and wider Gaussians, each `wing` times as high as the last."""

    fwhm: float
    wing: float


def draw_points(
    canvas: Canvas,
    positions: np.ndarray,
    flux: np.ndarray,
    *,
    fwhm: float,
    tint: np.ndarray | None = None,
    field: int | None = None,
) -> None:
    """Add point sources to a canvas. The time goes with the area of their bounding box.

    Parameters
    ----------
    canvas : `Canvas`
        Changed in place.
    positions : `~numpy.ndarray`
        (points, 2) x and y, which may lie outside the frame.
    flux : `~numpy.ndarray`
        (points,) summed over the pixels, in units of the sky noise.
    fwhm : float
        In pixels. The pixels themselves blur a source to about 1.
    tint : `~numpy.ndarray`, optional
        (points, 2) or (2,): the excess of red and of blue over grey, as fractions of the flux.
    field : {0, 1}, optional
        Draw only the even or the odd rows, as one field of interlaced video does.
    """
    sigma = fwhm / FWHM_PER_SIGMA
    binning = max(1, int(sigma / _MIN_BINNED_SIGMA))
    margin = 4 * sigma + 2 * binning
    x, y = positions.T
    rows, columns = canvas.shape
    near = (flux != 0) & (x > -margin) & (y > -margin) & (x < columns + margin) & (y < rows + margin)
    if not near.any():
        return
    targets = [(canvas.image, flux[near])]
    if canvas.chroma is not None and tint is not None:
        targets += zip(canvas.chroma, (tint.T.reshape(2, -1) * flux)[:, near])

    x = x[near]
    y = y[near]
    left = int(np.floor(x.min() - margin))
    top = int(np.floor(y.min() - margin))
    shape = (int((y.max() + margin - top) / binning) + 2, int((x.max() + margin - left) / binning) + 2)
    indices, weights = _bilinear_weights(
        (x - left + 0.5) / binning - 0.5, (y - top + 0.5) / binning - 0.5, columns=shape[1]
    )
    variance = max((sigma / binning) ** 2 - _BILINEAR_VARIANCE, 0.01)
    for image, values in targets:
        stamp = np.zeros(shape, np.float32)
        np.add.at(stamp.ravel(), indices, (weights * (values / binning**2)).astype(np.float32).ravel())
        stamp = cv2.GaussianBlur(stamp, (0, 0), variance**0.5, borderType=cv2.BORDER_CONSTANT)
        if binning > 1:
            stamp = cv2.resize(stamp, None, fx=binning, fy=binning)
        if field is not None:
            stamp[(top + field + 1) % 2 :: 2] = 0
        _paste(image, stamp, left=left, top=top)


def _bilinear_weights(x: np.ndarray, y: np.ndarray, *, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of each point's four pixels, and their (4, points) weights."""
    column = x.astype(int)
    row = y.astype(int)
    dx = x - column
    dy = y - row
    indices = row * columns + column + np.array([[0], [1], [columns], [columns + 1]])
    weights = np.array([(1 - dx) * (1 - dy), dx * (1 - dy), (1 - dx) * dy, dx * dy])
    return indices.ravel(), weights


def _paste(image: np.ndarray, stamp: np.ndarray, *, left: int, top: int) -> None:
    stamp = stamp[max(-top, 0) :, max(-left, 0) :]
    view = image[max(top, 0) :, max(left, 0) :][: stamp.shape[0], : stamp.shape[1]]
    view += stamp[: view.shape[0], : view.shape[1]]


def draw_lights(
    canvas: Canvas,
    positions: np.ndarray,
    lights: list[Light],
    psf: Psf,
    *,
    gain: float,
    peak: float,
    field_length: float,
) -> None:
    """Draw each light through the PSF. Only bright trails need its outer Gaussians, which make them bloom.

    `positions` is (samples, 2) x and y. `gain` converts the lights' brightness to units of the noise, and
    `peak` is the S/N of the brightest pixel.
    `field_length` is how far the object moves during one field of interlaced video, in pixels, or else 0.
    """
    normals = line_normals(positions)
    # As (sample, light, ...).
    points = np.stack([positions + light.offset * normals for light in lights], axis=1)
    brightness = np.stack([light.brightness for light in lights], axis=1)
    tints = np.stack([np.broadcast_to(light.tint, positions.shape) for light in lights], axis=1)
    fields: dict[int | None, np.ndarray] = {None: brightness}
    if field_length:
        parity = (np.arange(len(positions))[:, None] * STEP // field_length) % 2
        fields = {field: 1.5 * brightness * (parity == field) for field in (0, 1)}

    for order in range(5):
        height = psf.wing**order
        fwhm = psf.fwhm * _WING_RATIO**order
        if order > 0 and (peak * height < _FAINTEST_WING or fwhm > canvas.size / 3):
            break
        scale = gain * height * (1 - psf.wing) * LINE_AREA * fwhm * STEP
        chunk_size = _CHUNK * max(1, int(fwhm / 5))
        for start in range(0, len(positions), chunk_size):
            chunk = slice(start, start + chunk_size)
            for field, light in fields.items():
                flux = scale * light[chunk].ravel()
                tint = tints[chunk].reshape(-1, 2)
                draw_points(canvas, points[chunk].reshape(-1, 2), flux, fwhm=fwhm, tint=tint, field=field)


def draw_along(canvas: Canvas, points: np.ndarray, peak: np.ndarray, *, fwhm: float) -> None:
    """Add a grey line with a Gaussian profile. For a wide line, this is quicker than `Canvas.draw_line`.

    `points` is (points, 2) x and y, and `peak` holds values evenly spaced from end to end.
    """
    length = line_length(points)
    step = max(0.5, fwhm / 4)
    along = np.arange(0, length, step)
    flux = np.interp(along, np.linspace(0, length, len(peak)), peak) * LINE_AREA * fwhm * step
    draw_points(canvas, points_at(points, along), flux, fwhm=fwhm)


def draw_ray(
    canvas: Canvas,
    start: np.ndarray,
    angle: float,
    *,
    length: float,
    width: float,
    divergence: float,
    peak: float,
) -> None:
    """Add a cone of light that fades away within `length` pixels of an (x, y) position.

    Its FWHM is `width` pixels at the start, and grows by `divergence` with each pixel.
    """
    ends = np.array([start, start + length * unit_vector(angle)])
    margin = 1.5 * (width + divergence * length)
    left, top = np.maximum(ends.min(axis=0) - margin, 0).astype(int)
    right, bottom = np.maximum(ends.max(axis=0) + margin, 0).astype(int)
    dx = canvas.x[:, left:right] - float(start[0])
    dy = canvas.y[top:bottom] - float(start[1])
    along, across = rotate_offsets(dx, dy, angle)
    fwhm = width + divergence * np.maximum(along, 0)
    fading = np.clip(1 - along / length, 0, 1) ** 2 * np.clip(along / width + 0.5, 0, 1)
    profile = gaussian(across / fwhm * (FWHM_PER_SIGMA / 2**0.5))
    canvas.image[top:bottom, left:right] += peak * fading * np.sqrt(width / fwhm) * profile
