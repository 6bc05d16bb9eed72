"""The image that every part of a simulated scene draws on, and the random numbers that they draw from."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import MoffatProfile, draw_trail

FWHM_PER_SIGMA = 2.355  # of a Gaussian
GAUSSIAN_AREA = 1.13  # a Gaussian's flux, in units of its peak times its FWHM squared
_OPAQUE = 0.6  # the opacity above which a trail can't be expected to show through


class Canvas:
    """A scene while it is drawn.

    Attributes
    ----------
    image : `~numpy.ndarray`
        (rows, columns) float32. The grey light above the sky level, in units of the sky noise.
    chroma : `~numpy.ndarray` or None
        (2, rows, columns) float32 in a colour scene: red minus grey, and blue minus grey. Effects that
        have no colour need not know of it.
    hidden : `~numpy.ndarray`
        (rows, columns) bool. True where something stands in front of the sky.
    fwhm : float
        The stars' full width at half maximum, in pixels.
    x, y : `~numpy.ndarray`
        The pixel coordinates, as a row and a column that broadcast.
    """

    def __init__(self, image: np.ndarray, fwhm: float, rng: np.random.Generator) -> None:
        self.image = image
        self.chroma: np.ndarray | None = None
        self.hidden = np.zeros(image.shape, bool)
        self.fwhm = fwhm
        self.rng = rng
        self.shape = image.shape
        self.size = max(image.shape)
        self.y = np.arange(image.shape[0], dtype=np.float32)[:, None]
        self.x = np.arange(image.shape[1], dtype=np.float32)[None]

    def blank(self) -> Canvas:
        """Make an empty grey canvas of the same shape and seeing, which shares the random numbers."""
        return Canvas(np.zeros(self.shape, np.float32), self.fwhm, self.rng)

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def count(self, low: int, high: int) -> int:
        """Draw a whole number from `low` to `high`, small ones being likelier."""
        return int(self.log_uniform(low, high + 1))

    def sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def angle(self) -> float:
        """Draw any angle, in radians."""
        return self.uniform(0, 2 * np.pi)

    def axis_angle(self) -> float:
        """Draw an angle along the rows or the columns, in radians."""
        return float(self.rng.integers(4) * np.pi / 2)

    def position(self, margin: float = 0.0) -> np.ndarray:
        """Draw an (x, y) position, up to `margin` frame widths outside the frame."""
        return self.rng.uniform(-margin, 1 + margin, 2) * self.shape[::-1]

    def white_noise(self) -> np.ndarray:
        return self.rng.standard_normal(self.shape, np.float32)

    def smooth_noise(self, samples: int, *, knots: int) -> np.ndarray:
        """Draw `samples` values of about unit variance, splined through `knots` + 1 independent ones."""
        values = self.rng.standard_normal((1, knots + 1), np.float32)
        return cv2.resize(values, (samples, 1), interpolation=cv2.INTER_CUBIC)[0]

    def fractal_noise(self, scale: float, stretch: float = 1.0, roughness: float = 0.55) -> np.ndarray:
        """Draw an image of about unit variance. Features are `scale` pixels wide and `stretch` times as long.

        Each finer octave has `roughness` times the amplitude of the last.
        """
        side = (
            int(self.size * 0.75) + 2
        )  # at half resolution, and large enough to cover the frame when turned
        field = np.zeros((2, 2), np.float32)
        cells = max(2.0, 2 * side / scale)
        amplitude = 1.0
        while cells < side and amplitude > 0.02:
            shape = (int(cells) + 1, int(cells / stretch) + 2)
            field = cv2.resize(field, shape[::-1], interpolation=cv2.INTER_CUBIC)
            field += amplitude * self.rng.standard_normal(shape, np.float32)
            cells *= 2
            amplitude *= roughness
        field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC)
        matrix = cv2.getRotationMatrix2D((side / 2, side / 2), angle=self.uniform(0, 360), scale=2)
        matrix[:, 2] += np.array(self.shape[::-1]) / 2 - side / 2
        return cv2.warpAffine(field, matrix, self.shape[::-1], borderMode=cv2.BORDER_REFLECT)

    def draw_line(self, points: np.ndarray, peak: float | np.ndarray, fwhm: float) -> None:
        """Add a grey line. `peak` is one value, or several evenly spaced from end to end."""
        draw_trail(self.image, points, peak, MoffatProfile(fwhm, beta=self.uniform(3, 8)))

    def cutout(self, centre: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a view of the image around an (x, y) position, and its pixels' x and y offsets."""
        columns, rows = (slice(max(0, int(c - radius)), max(0, int(c + radius) + 1)) for c in centre)
        dx = self.x[:, columns] - float(centre[0])
        dy = self.y[rows] - float(centre[1])
        return self.image[rows, columns], dx, dy

    def cover(self, opacity: np.ndarray, brightness: float | np.ndarray) -> None:
        """Put something in front of the sky. `opacity` is an image of values from 0 to 1."""
        self.image += opacity * (brightness - self.image)
        self.hidden |= opacity > _OPAQUE
        if self.chroma is not None:
            tint = self.rng.normal(0, 0.2, (2, 1, 1)).astype(np.float32)
            self.chroma += opacity * (tint * brightness - self.chroma)

    def colour_planes(self) -> np.ndarray:
        """Return red, green and blue as (3, rows, columns), or the one plane of a grey scene."""
        if self.chroma is None:
            return self.image[None]
        red, blue = self.chroma
        return np.stack([self.image + red, self.image - red - blue, self.image + blue])

    def set_colour_planes(self, planes: np.ndarray) -> None:
        """Replace the image and its chroma: the inverse of `colour_planes`."""
        if len(planes) == 1:
            self.image = planes[0]
        else:
            self.image = planes.mean(axis=0)
            self.chroma = planes[::2] - self.image


def blur(image: np.ndarray, fwhm: float) -> np.ndarray:
    """Convolve an image with a Gaussian whose FWHM is given in pixels."""
    return cv2.GaussianBlur(image, (0, 0), max(fwhm, 0.1) / FWHM_PER_SIGMA)


def unit_vector(angle: float | np.ndarray) -> np.ndarray:
    """Return the (x, y) direction of an angle in radians. Several angles give shape (2, angles)."""
    return np.array([np.cos(angle), np.sin(angle)])


def rotate_offsets(dx: np.ndarray, dy: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Resolve x and y offsets into distances along and across the direction of an angle."""
    ux, uy = map(float, unit_vector(angle))
    return dx * ux + dy * uy, dy * ux - dx * uy


def gaussian(offset: np.ndarray) -> np.ndarray:
    """Return exp(-offset²), floored where it would become denormal, which is slow to compute with."""
    return np.exp(-np.minimum(offset * offset, 30))
