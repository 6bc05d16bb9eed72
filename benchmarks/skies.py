"""The 16-bit frames that are timed."""

import cv2
import numpy as np

from trailmask.simulate import make_frame

SIZES = {"1 MP": (1000, 1000), "24 MP": (4000, 6000), "61 MP": (6388, 9576)}
SKIES = {"empty": 400, "crowded": 10_000, "nebulous": 400}  # stars in a megapixel
SENSORS = ("mono", "Bayer", "colour")
TRAILS = (0, 3, 40)


def light(shape, seed, sky="empty", trails=3):
    data = make_frame(shape, trails=trails, stars=SKIES[sky], seed=seed, field=seed).data
    rng = np.random.default_rng(seed)
    for scale, height in [(600, 120), (200, 50), (60, 20), (20, 6)] if sky == "nebulous" else ():
        clouds = rng.standard_normal([size // scale + 2 for size in shape], np.float32)
        data += height * cv2.resize(clouds, shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0)
    return data


def recorded(data, sensor="mono"):
    if sensor == "Bayer":
        data = data * np.tile(np.float32([[0.5, 1], [1, 0.3]]), np.array(data.shape) // 2)
    data = data.clip(0, 65535).astype("u2")
    return np.dstack([data, data // 2, data // 3]) if sensor == "colour" else data
