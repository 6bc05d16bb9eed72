"""What every part of a simulated scene draws on."""

from __future__ import annotations

import cv2
import numpy as np

from trailmask.imaging import MoffatProfile, draw_trail


class Canvas:
    """An image in units of the sky noise, with its stars' FWHM and a source of random choices."""

    def __init__(self, image: np.ndarray, fwhm: float, rng: np.random.Generator) -> None:
        self.image = image
        self.fwhm = fwhm
        self.rng = rng
        self.shape = image.shape
        self.size = max(image.shape)
        self.hidden = np.zeros(image.shape, bool)
        self.y = np.arange(image.shape[0], dtype=np.float32)[:, None]
        self.x = np.arange(image.shape[1], dtype=np.float32)[None]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def uniform(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def count(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`, small ones being likelier."""
        return int(self.log_uniform(low, high + 1))

    def sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def place(self, margin: float = 0.0) -> np.ndarray:
        """An (x, y) position, up to `margin` frames outside this one."""
        return self.rng.uniform(-margin, 1 + margin, 2) * self.shape[::-1]

    def angle(self) -> float:
        return self.uniform(0, 2 * np.pi)

    def blur(self, image: np.ndarray, fwhm: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), max(fwhm, 0.1) / 2.355)

    def line(self, points: np.ndarray, peak: float | np.ndarray, fwhm: float) -> None:
        draw_trail(self.image, points, peak, MoffatProfile(fwhm, self.uniform(3, 8)))

    def smooth_field(self, scale: float, stretch: float = 1.0, roughness: float = 0.55) -> np.ndarray:
        """Fractal structure of about unit scatter, `scale` pixels across and `stretch` times as long."""
        side = int(self.size * 0.75) + 2
        field = np.zeros((2, 2), np.float32)
        cells, weight = max(2.0, 2 * side / scale), 1.0
        while cells < side and weight > 0.02:
            shape = (int(cells) + 1, int(cells / stretch) + 2)
            field = cv2.resize(field, shape[::-1], interpolation=cv2.INTER_CUBIC)
            field += weight * self.rng.standard_normal(shape, np.float32)
            cells, weight = cells * 2, weight * roughness
        field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC)
        turn = cv2.getRotationMatrix2D((side / 2, side / 2), self.uniform(0, 360), 2)
        turn[:, 2] += np.array(self.shape[::-1]) / 2 - side / 2
        return cv2.warpAffine(field, turn, self.shape[::-1], borderMode=cv2.BORDER_REFLECT)

    def wander(self, count: int, knots: int) -> np.ndarray:
        """`count` values of about unit scatter that change smoothly, `knots` times in all."""
        values = self.rng.standard_normal((1, knots + 1), np.float32)
        return cv2.resize(values, (count, 1), interpolation=cv2.INTER_CUBIC)[0]

    def window(self, centre: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image around a position, and its pixels' x and y offsets from there."""
        columns, rows = (slice(max(0, int(c - radius)), max(0, int(c + radius) + 1)) for c in centre)
        return (
            self.image[rows, columns],
            self.x[:, columns] - float(centre[0]),
            self.y[rows] - float(centre[1]),
        )

    def cover(self, share: np.ndarray, front: float | np.ndarray) -> None:
        """Put something in front of the sky, wherever `share` is above 0."""
        self.image += share * (front - self.image)
        self.hidden |= share > 0.6


def heading(angle: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])
