"""Turn the evidence on a candidate into probabilities, by logistic regression."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from scipy import special

from trailmask.core import KINDS
from trailmask.utils import atomic_path

CONSTANT = "constant"


@dataclass(frozen=True)
class Calibration:
    """The weights of named terms: `CONSTANT`, a piece of evidence, or a product such as ``"a * b"``.

    Parameters
    ----------
    trail : dict
        The weights in the logit of "this is a trail".
    kinds : dict
        For each kind, the weights in its log probability.
    threshold : float
        The probability from which a candidate is reported.
    """

    trail: dict[str, float]
    kinds: dict[str, dict[str, float]]
    threshold: float

    @classmethod
    def read(cls, path: Path) -> Calibration:
        try:
            fields = json.loads(path.read_bytes())
            return cls(
                trail=_parse_weights(fields["trail"]),
                kinds={kind: _parse_weights(fields["kinds"][kind]) for kind in KINDS},
                threshold=float(fields["threshold"]),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a calibration from 'trailmask train': {error!r}") from error

    def write(self, path: Path) -> None:
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")

    def score(self, evidence: dict[str, float]) -> float:
        """Give the probability that a candidate is a trail."""
        return float(special.expit(_weigh(self.trail, evidence)))

    def name_kinds(self, evidence: dict[str, float]) -> dict[str, float]:
        """Give the probability of each kind, if the candidate is a trail."""
        logits = [_weigh(self.kinds[kind], evidence) for kind in KINDS]
        return dict(zip(KINDS, special.softmax(logits).tolist()))


def evaluate_term(term: str, evidence: dict[str, float]) -> float:
    """Give the value of one of a `Calibration`'s terms."""
    value = 1.0
    for name in term.split(" * "):
        if name in evidence:
            value *= evidence[name]
        elif name != CONSTANT:
            raise ValueError(
                f"The model's calibration weighs {name!r}, which this trailmask doesn't measure."
            )
    return value


def _weigh(weights: dict[str, float], evidence: dict[str, float]) -> float:
    return sum(weight * evaluate_term(term, evidence) for term, weight in weights.items())


def _parse_weights(weights: dict) -> dict[str, float]:
    return {term: float(weight) for term, weight in weights.items()}
