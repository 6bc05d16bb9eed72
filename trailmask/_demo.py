"""The demo: simulated frames through the same steps as real ones."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from trailmask._plot import stretched
from trailmask._trails import Trails
from trailmask.io._atomic import atomic_path
from trailmask.io._mask_file import Options, mask_file
from trailmask.io._read import read
from trailmask.simulate import make_frame

_TRAILS = (3, 1, 2)  # in each frame


def run_demo(folder: Path) -> tuple[Path, dict[Path, Trails]]:
    """Fill `folder`, and give the picture's path and each masked file's trails."""
    found = {}
    for seed, count in enumerate(_TRAILS):
        name = f"trailmask_demo_{seed + 1}.fits"
        with atomic_path(folder / "frames" / name) as temporary:
            make_frame(trails=count, seed=seed).write(temporary, format="fits")
        output = folder / "masked" / name
        found[output] = mask_file(folder / "frames" / name, output, Options(overwrite=True)).trails[0]

    figure = Figure(figsize=(12, 4.8), layout="constrained")
    before, after = figure.subplots(1, 2)
    path, trails = next(iter(found.items()))
    ccd = read(path)
    picture = np.repeat(stretched(ccd.data, 2000)[..., None], 3, axis=2)
    before.imshow(picture, origin="lower")
    after.imshow(np.where(ccd.mask[..., None], (0.9, 0.3, 0.2), picture), origin="lower")
    for ax, title in [(before, "Before"), (after, f"After: {len(trails)} trails masked")]:
        ax.set_title(title)
        ax.set_axis_off()
    with atomic_path(folder / "before_and_after.png") as temporary:
        figure.savefig(temporary, format="png", dpi=110)
    return folder / "before_and_after.png", found
