"""The networks of a search: the trail finder's, and the two ensembles that read a candidate's stamp."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from trailmask.masking import TrailFinder
from trailmask.utils import MODELS, load_session

ModelLike: TypeAlias = str | os.PathLike | Iterable[str | os.PathLike] | None

CLASSIFIER = "mover_classifier.onnx"
REGRESSOR = "mover_regressor.onnx"
_SEGMENTER = "segmenter.onnx"
_VERIFIER = "verifier.onnx"
_MAX_STAMP_SNR = 15.0  # brighter stamps are scaled down to it, to stay in the networks' range
_BATCH_SIZE = 16  # stamps


@dataclass(frozen=True)
class Networks:
    """Every network that a search uses. It holds only paths, so that it can be sent to another process.

    The provider and the threads of ``finder`` serve the whole search.
    """

    finder: TrailFinder
    classifier: Path
    regressor: Path

    @classmethod
    def from_model(
        cls, model: ModelLike = None, *, provider: str | None = None, threads: int | None = None
    ) -> Networks:
        """Find and load the networks that `search_movers`' arguments name, or raise a ValueError."""
        if isinstance(model, str | os.PathLike):
            model = [model]
        given: dict[str, Path] = {}
        for path in map(Path, model or []):
            for name, location in _list_networks(path).items():
                if name in given and not location.samefile(given[name]):
                    raise ValueError(f"Got two models for {name}: {given[name]} and {location}.")
                given[name] = location.absolute()
        networks = cls(
            TrailFinder(given.get(_SEGMENTER), provider, threads),
            classifier=given.get(CLASSIFIER, MODELS / CLASSIFIER),
            regressor=given.get(REGRESSOR, MODELS / REGRESSOR),
        )
        # Refuse a bad file now, and not after the frames have been aligned.
        networks.finder.load()
        for path in (networks.classifier, networks.regressor):
            if [tensor.name for tensor in load_session(path, provider).get_inputs()] != ["stamps"]:
                raise ValueError(f"{path} is not a mover network: its one input must be 'stamps'.")
        return networks

    def classify(self, stamps: np.ndarray, snr: np.ndarray) -> np.ndarray:
        """Return the probability that each of `stack_stamps`' stamps shows a point source."""
        return self._run(self.classifier, stamps, snr, outputs=1)[:, 0]

    def regress_flux(
        self, stamps: np.ndarray, snr: np.ndarray, flux: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each stamp's flux and its error. The ratio of ``flux`` to ``snr`` only sets their unit."""
        unit = stamp_scales(snr) * flux / snr
        means, errors = self._run(self.regressor, stamps, snr, outputs=2).T
        return means * unit, errors * unit

    def _run(self, path: Path, stamps: np.ndarray, snr: np.ndarray, *, outputs: int) -> np.ndarray:
        session = load_session(path, self.finder.provider)
        scaled = stamps / stamp_scales(snr)[:, None, None, None]
        results = np.empty((len(stamps), outputs))
        for start in range(0, len(stamps), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            results[batch] = session.run(None, {"stamps": scaled[batch]})[0]
        return results


def stamp_scales(snr: np.ndarray) -> np.ndarray:
    """Return what the stamps of candidates with these S/N are divided by, before a network reads them."""
    return np.maximum(snr / _MAX_STAMP_SNR, 1).astype(np.float32)


def _list_networks(path: Path) -> dict[str, Path]:
    """The networks at a path, by their usual file names. The segmenter's entry is `TrailFinder`'s model."""
    if path.is_file():
        return {path.name if path.name in (CLASSIFIER, REGRESSOR) else _SEGMENTER: path}
    names = (_SEGMENTER, _VERIFIER, CLASSIFIER, REGRESSOR)
    found = {name: path / name for name in names if (path / name).is_file()}
    if not found:
        raise ValueError(f"{path} is not an ONNX file, or a folder with any of {', '.join(names)}.")
    if found.pop(_VERIFIER, None):
        if _SEGMENTER not in found:
            raise ValueError(f"{path} has {_VERIFIER} without the {_SEGMENTER} that it was trained for.")
        found[_SEGMENTER] = path
    return found
