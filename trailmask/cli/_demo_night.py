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

_TRAILS = (3, 1, 2, 0, 2)  # in each frame


def run_demo(folder: Path) -> tuple[Path, list[FileResult]]:
    """Fill `folder`, and give the picture's path and what became of each frame."""
    results = []
    frames = [make_frame((640, 1024), trails=count, seed=seed) for seed, count in enumerate(_TRAILS)]
    for number, frame in enumerate(frames, 1):
        source, output = (folder / part / f"trailmask_demo_{number}.fits" for part in ("frames", "masked"))
        write_ccd(frame, source)
        results.append(mask_file(source, output, Options(overwrite=True)))

    first = read(results[0].output)
    picture = stretch_image(first.data, 2000)[..., None]
    panels = {
        "One frame": picture,
        "Its mask": np.where(first.mask[..., None], (0.9, 0.3, 0.2), picture),
        f"Mean of {len(frames)} frames": stretch_image(
            np.mean([frame.data for frame in frames], axis=0), 2000
        ),
        "With trailmask": stretch_image(
            combine([result.output for result in results], dtype=np.float32).data, 2000
        ),
    }
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for ax, (title, panel) in zip(figure.subplots(2, 2).flat, panels.items()):
        ax.imshow(panel, cmap="gray", vmin=0, vmax=1, origin="lower")
        ax.set_title(title)
        ax.set_axis_off()
    with atomic_path(folder / "before_and_after.png") as temporary:
        figure.savefig(temporary, dpi=100)
    return folder / "before_and_after.png", results
