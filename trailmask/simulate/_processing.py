"""What cameras and programs do to a frame after it is read out."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.simulate._canvas import Canvas, blur

WHITE = 255  # of an 8-bit picture
_BLACK = 0.1  # a mean level at which even the noise is clipped away
_CAPTION_CHARACTERS = list("00112233456789::--../_  ExposureGainUTClI=")


def subtract_reference(canvas: Canvas) -> None:
    """Turn the sky into a difference image, in which a mismatched reference leaves dipoles and rings."""
    matrix = np.column_stack(
        [np.eye(2), canvas.rng.normal(0, canvas.fwhm * canvas.log_uniform(0.03, 0.6), 2)]
    )
    reference = cv2.warpAffine(canvas.image, matrix, canvas.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    canvas.image -= canvas.uniform(0.9, 1.1) * blur(reference, canvas.fwhm * canvas.uniform(0, 0.7))
    if canvas.chance(0.4):
        # A trail in the reference comes out dark.
        ends = np.array([canvas.position(margin=0.3), canvas.position(margin=0.3)])
        canvas.draw_line(ends, -canvas.log_uniform(1, 50), canvas.fwhm * canvas.uniform(1, 2))


def saturate(canvas: Canvas, *, level: float) -> None:
    """Clip each colour at `level` times the sky noise."""
    canvas.set_colour_planes(np.minimum(canvas.colour_planes(), np.float32(level)))


def develop(canvas: Canvas, *, video: bool = False) -> None:
    """Stretch, denoise and sharpen the frame, and scale it to the range of an 8-bit picture."""
    knee = canvas.log_uniform(20 if video else 6, 400)  # where the stretch turns from linear to logarithmic
    linear = cv2.patchNaNs(canvas.image / np.float32(knee))
    picture = knee * np.arcsinh(linear)
    if canvas.chance(0.4):
        # Noise reduction flattens all detail below a threshold, and faint stretches of a trail with it.
        threshold = canvas.uniform(1, 4)
        detail = picture - blur(picture, canvas.uniform(3, 10))
        picture -= canvas.uniform(0.4, 0.95) * np.clip(detail, -threshold, threshold)
    darkest, median = np.quantile(picture[::8, ::8], [0.1, 0.5]).tolist()
    sky_level = canvas.uniform(15, 140)
    gain = min(canvas.log_uniform(0.9, 20), 1.3 * sky_level / max(median - darkest, 1))
    if not video and canvas.chance(0.12):
        sky_level = gain * canvas.uniform(-0.3, 2)  # a dark picture, whose noise is clipped at black
    picture = (picture - median) * gain + sky_level
    if canvas.chance(0.5):
        picture = _sharpen(canvas, np.minimum(picture, 1.3 * WHITE), along_rows=video and canvas.chance(0.6))
    canvas.image = picture
    if canvas.chroma is not None:
        canvas.chroma = np.nan_to_num(canvas.chroma)  # a real frame may have bad pixels
        canvas.chroma *= gain * canvas.log_uniform(0.5, 1.6) / np.sqrt(1 + linear * linear)
        sky_colour = canvas.rng.normal(0, 0.22, (2, 1, 1)).clip(-0.45, 0.45).astype(np.float32)
        canvas.chroma += sky_colour * max(sky_level, 0)


def _sharpen(canvas: Canvas, picture: np.ndarray, *, along_rows: bool) -> np.ndarray:
    """An unsharp mask, which leaves dark fringes beside bright lines and bright ones beside dark edges."""
    if along_rows:
        smooth = cv2.GaussianBlur(picture, (11, 1), canvas.uniform(1, 2.5))
    else:
        smooth = blur(picture, canvas.uniform(2, 7))
    return picture + canvas.log_uniform(0.3, 3) * (picture - smooth)


def resize(canvas: Canvas, *, size: int) -> Canvas:
    """Resample a square canvas to `size` pixels a side, by one of the methods that programs use."""
    method = int(canvas.rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA]))
    image = cv2.resize(canvas.image, (size, size), interpolation=method)
    resized = Canvas(image, canvas.fwhm * size / canvas.size, canvas.rng)
    resized.hidden = cv2.resize(canvas.hidden.view(np.uint8), (size, size)).view(bool)
    if canvas.chroma is not None:
        resized.chroma = np.stack([cv2.resize(plane, (size, size)) for plane in canvas.chroma])
    return resized


def encode(canvas: Canvas) -> None:
    """Round a developed frame to 8 bits, and mostly compress it as a JPEG."""
    planes = (canvas.colour_planes() + np.float32(0.5)).clip(0, WHITE).astype(np.uint8)
    if canvas.chance(0.8):
        quality = 100 - canvas.count(3, 60)
        _, encoded = cv2.imencode(".jpg", cv2.merge(list(planes[::-1])), [cv2.IMWRITE_JPEG_QUALITY, quality])
        planes = np.array(cv2.split(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))[::-1])
    canvas.set_colour_planes(planes.astype(np.float32))
    canvas.hidden |= cv2.blur(canvas.image, (9, 9)) < _BLACK


def add_overlay(canvas: Canvas) -> None:
    """Add the text, boxes and bars that capture programs write into a picture."""
    ink = np.zeros(canvas.shape, np.uint8)
    x, y = (canvas.position() * 0.8).astype(int).tolist()
    scale = canvas.log_uniform(0.22, 1.2)
    lines = canvas.count(1, 6)
    if canvas.chance(0.4):
        # A time stamp along the bottom edge.
        x = canvas.count(1, 30)
        y = canvas.shape[0] - canvas.count(2, 12)
    font = int(canvas.rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_PLAIN, cv2.FONT_HERSHEY_DUPLEX]))
    thickness = canvas.count(1, 2)
    for line in range(lines):
        text = "".join(canvas.rng.choice(_CAPTION_CHARACTERS, canvas.count(8, 90)))
        origin = (x, y + int(line * 34 * scale))
        cv2.putText(ink, text, origin, font, scale, 255, thickness, cv2.LINE_AA)
    if canvas.chance(0.2):
        cv2.rectangle(ink, (x - 9, y - 30), (x + canvas.count(60, 300), y + canvas.count(20, 150)), color=255)
    if canvas.chance(0.4):
        backing = cv2.dilate(ink, np.ones((canvas.count(3, 9), canvas.count(3, 40)), np.uint8))
        canvas.cover(backing / np.float32(255), -canvas.log_uniform(5, 60))
    canvas.cover(ink / np.float32(255), canvas.log_uniform(15, 300))
