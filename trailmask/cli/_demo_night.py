"""The demo: simulated frames through the same steps as real ones."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from trailmask.batch import FileResult, Options, mask_file
from trailmask.core import stretch_image
from trailmask.io import read, write_ccd
from trailmask.simulate import make_frame
from trailmask.stacking import combine
from trailmask.utils import atomic_path

_TRAIL_COUNTS = (3, 1, 2, 0, 2)  # in each frame
_SHAPE = (640, 1024)  # rows and columns; small enough to take seconds
_MAX_PANEL_SIDE = 2000  # pixels; more than a frame has, so that none is binned
_MASK_COLOUR = (0.9, 0.3, 0.2)  # red, green, blue


def run_demo(folder: Path) -> tuple[Path, list[FileResult]]:
    """Fill `folder`, and return the picture's path and what became of each frame."""
    frames = [make_frame(_SHAPE, trails=count, seed=seed) for seed, count in enumerate(_TRAIL_COUNTS)]
    results = []
    for number, frame in enumerate(frames, start=1):
        name = f"trailmask_demo_{number}.fits"
        source = folder / "frames" / name
        write_ccd(frame, source)
        results.append(mask_file(source, folder / "masked" / name, Options(overwrite=True)))

    first = read(results[0].output)
    plain_mean = np.mean([frame.data for frame in frames], axis=0)
    stack = combine([result.output for result in results], dtype=np.float32)
    grey = stretch_image(first.data, _MAX_PANEL_SIDE)
    panels = {
        "One frame": grey,
        "Its mask": np.where(first.mask[..., None], _MASK_COLOUR, grey[..., None]),
        f"Mean of {len(frames)} frames": stretch_image(plain_mean, _MAX_PANEL_SIDE),
        "With trailmask": stretch_image(stack.data, _MAX_PANEL_SIDE),
    }
    picture = folder / "before_and_after.png"
    _save_panels(panels, picture)
    return picture, results


def _save_panels(panels: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for ax, (title, panel) in zip(figure.subplots(nrows=2, ncols=2).flat, panels.items()):
        ax.imshow(panel, cmap="gray", vmin=0, vmax=1, origin="lower")
        ax.set_title(title)
        ax.set_axis_off()
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=100)
