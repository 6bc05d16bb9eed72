"""What a batch is asked to do, and what comes of each file."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from trailmask.core import KINDS, Trails, check_bit, check_kinds
from trailmask.io import DEFAULT_FOLDER, HduKey
from trailmask.masking import TrailFinder
from trailmask.utils import require

EXPORTS = ("regions", "png", "weight", "flag", "zero", "fill", "subtract")
CORRECTIONS = ("seed", "replace", "withdraw")


@dataclass(frozen=True)
class Options:
    """The options of a batch. `mask_files` documents all but the last three.

    Attributes
    ----------
    cutouts : bool
        Whether to make pictures of the trails, for a report.
    default_folder : `~pathlib.Path`
        Where a run with no ``-o`` has put its outputs. It is absolute, since workers may run elsewhere.
    protected : frozenset of `~pathlib.Path`
        Inputs that lie where a correction would otherwise renew an earlier output, resolved.
    """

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
    default_folder: Path = field(default_factory=Path(DEFAULT_FOLDER).absolute)
    protected: frozenset[Path] = frozenset()

    @property
    def finder(self) -> TrailFinder:
        """What searches each frame."""
        return TrailFinder(self.model, self.provider, self.threads)

    def check(self) -> None:
        """Refuse now what would fail for every file."""
        check_kinds(self.kinds)
        for bit in (self.bit, self.dq_bit):
            if bit is not None:
                check_bit(bit)
        if unknown := set(self.exports) - set(EXPORTS):
            raise ValueError(f"Got the exports {sorted(unknown)}; expected some of {', '.join(EXPORTS)}.")
        if self.corrections not in (None, *CORRECTIONS):
            expected = ", ".join(map(repr, CORRECTIONS))
            raise ValueError(f"Got corrections={self.corrections!r}; expected one of {expected}.")
        if self.corrections in ("seed", "replace") or "regions" in self.exports:
            require("regions", "all")
        self.finder.load()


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
        The fraction of each image's pixels that its trails cover.
    time : str
        When the exposure began, in ISO format, if the file says.
    cutouts : dict
        For a report, each image's trails as JPEG pictures.
    corrections : dict
        ``"replace"`` or ``"seed"``, for each image that the user has corrected.

    Examples
    --------
    A bad file is reported in its result, and raises no error:

    >>> import trailmask
    >>> (result,) = trailmask.mask_files("no_such_frame.fits")
    >>> result.source.name, result.status, result.trails
    ('no_such_frame.fits', 'failed', {})
    """

    source: Path
    output: Path
    status: str
    message: str = ""
    trails: dict[int, Trails] = field(default_factory=dict)
    masked: dict[int, float] = field(default_factory=dict)
    time: str = ""
    cutouts: dict[int, list[bytes]] = field(default_factory=dict, repr=False)
    corrections: dict[int, str] = field(default_factory=dict)
