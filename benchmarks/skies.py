"""The 16-bit frames that are timed."""

import cv2
import numpy as np

from trailmask.simulate import make_frame

SIZES = {"1 MP": (1000, 1000), "24 MP": (4000, 6000), "61 MP": (6388, 9576)}
SKIES = {"empty": 400, "crowded": 10_000, "nebulous": 400}  # stars in a megapixel
SENSORS = ("mono", "Bayer", "colour")
TRAILS = (0, 3, 40)
NEBULA_OCTAVES = {600: 120, 200: 50, 60: 20, 20: 6}  # the amplitude in adu at each scale in pixels
BAYER_RESPONSE = np.float32([[0.5, 1], [1, 0.3]])  # of the red, green and blue pixels


def light(shape, seed, sky="empty", trails=3):
    """Simulate one of `SKIES` as a float32 array, in adu."""
    data = make_frame(shape, trails=trails, stars=SKIES[sky], seed=seed, field=seed).data
    if sky == "nebulous":
        rng = np.random.default_rng(seed)
        for scale, amplitude in NEBULA_OCTAVES.items():
            clouds = rng.standard_normal([size // scale + 2 for size in shape], np.float32)
            data += amplitude * cv2.resize(clouds, shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0)
    return data


def recorded(data, sensor="mono"):
    """Convert light to the 16-bit pixels of one of `SENSORS`."""
    if sensor == "Bayer":
        data = data * np.tile(BAYER_RESPONSE, np.array(data.shape) // 2)
    data = data.clip(0, 65535).astype(np.uint16)
    if sensor == "colour":
        return np.dstack([data, data // 2, data // 3])
    return data
