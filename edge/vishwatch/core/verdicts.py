"""The results of detection, and its sensitivities. They need no NumPy, so light commands start quickly."""

from enum import StrEnum
from typing import NamedTuple

SENSITIVITIES = ("low", "normal", "high")
DEFAULT_SENSITIVITY = "normal"


class Verdict(StrEnum):
    """In ascending order of severity."""

    NO_SPEECH = "no_speech"
    HUMAN = "human"
    UNCERTAIN = "uncertain"
    SYNTHETIC = "synthetic"

    @property
    def severity(self) -> int:
        return list(Verdict).index(self)


class Reason(StrEnum):
    """Why a verdict is `uncertain`."""

    TOO_SHORT = "too_short"
    TOO_NOISY = "too_noisy"
    AMBIGUOUS = "ambiguous"


class Judgement(NamedTuple):
    verdict: Verdict
    p_synthetic: float | None = None
    reason: Reason | None = None


class Alert(NamedTuple):
    p_synthetic: float
    evidence_s: float


NO_SPEECH = Judgement(Verdict.NO_SPEECH)


def discount_judgement(judgement: Judgement) -> Judgement:
    """For input that was not all read. The rest may be synthetic, which rules out `human` and `no_speech`."""
    if judgement.verdict in (Verdict.HUMAN, Verdict.NO_SPEECH):
        return Judgement(Verdict.UNCERTAIN, judgement.p_synthetic, Reason.AMBIGUOUS)
    return judgement
