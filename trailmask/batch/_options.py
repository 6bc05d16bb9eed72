"""What a batch is asked to do, and what comes of each file."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trailmask.core import KINDS, Trails, check_bit, check_kinds
from trailmask.detect import Network, model_files
from trailmask.io import HduKey
from trailmask.utils import require

EXPORTS = ("regions", "png", "weight", "flag", "zero", "fill", "subtract")


@dataclass(frozen=True)
class Options:
    """`mask_files` documents these."""

    hdus: list[HduKey] | None = None
    kinds: tuple[str, ...] = KINDS
    bit: int | None = None
    dq_bit: int | None = None
    masks_only: bool = False
    exports: tuple[str, ...] = ()
    corrections: str | None = None
    overwrite: bool = False
    model: Path | None = None
    provider: str | None = None
    threads: int | None = None
    cutouts: bool = False

    def check(self) -> None:
        """Refuse now what would fail for every file."""
        check_kinds(self.kinds)
        for bit in (self.bit, self.dq_bit):
            if bit is not None:
                check_bit(bit)
        if unknown := set(self.exports) - set(EXPORTS):
            raise ValueError(f"Got the exports {sorted(unknown)}; expected some of {', '.join(EXPORTS)}.")
        if self.corrections not in (None, "seed", "replace"):
            raise ValueError(f"Got corrections={self.corrections!r}; expected 'seed' or 'replace'.")
        if self.corrections or "regions" in self.exports:
            require("regions", "all")
        Network(model_files(self.model)[0], self.provider)


@dataclass(frozen=True)
class FileResult:
    """What `mask_files` made of one file.

    Parameters
    ----------
    source, output : `~pathlib.Path`
        The input, and the file that holds its masks.
    status : str
        ``"written"``, ``"kept"`` (from an earlier run), ``"skipped"`` or ``"failed"``.
    message : str
        Why it was skipped or failed, or any warning.
    trails : dict
        The `Trails` of each image, by its HDU's index.
    masked : dict
        The share of each image's pixels that its trails cover.
    time : str
        When the exposure began, in ISO format, if the file says.
    cutouts : dict
        For a report, each image's trails as JPEG pictures.
    """

    source: Path
    output: Path
    status: str
    message: str = ""
    trails: dict[int, Trails] = field(default_factory=dict)
    masked: dict[int, float] = field(default_factory=dict)
    time: str = ""
    cutouts: dict[int, Any] = field(default_factory=dict, repr=False)
