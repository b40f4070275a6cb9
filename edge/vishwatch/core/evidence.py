"""One statistic for a call: the largest of a sequential test of the current voice and two change detectors."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vishwatch.core.signature import Signature

_MAX_WINDOWS = 120  # Three minutes for `cnn`. By then a voice's own bias, not chance, limits the mean.
# A window whose signature differs by one of these counts 1/e towards the current voice.
_INVERSE_TOLERANCES = 1 / np.array(Signature(6, 20, 20, 20, 20))


class Levels(NamedTuple):
    """The values of the statistic that raise a caution and an alert."""

    caution_above: float
    alert_above: float


class ChangeRule(NamedTuple):
    """A CUSUM's parameters: each second adds its log-odds, clipped to the limits, less `reference_log_odds`."""

    reference_log_odds: float
    min_log_odds: float
    max_log_odds: float
    scale_s: float = 8.0  # Divides the sum. Calibration gives it the false-alert rate of the voice test.


# The first forgets a human quickly, for a synthetic voice that takes over. The second hardly falls during a human's
# turn, for a clearly synthetic caller who shares the channel at the same level and bandwidth.
_CHANGE_RULES = (ChangeRule(2.0, -2.0, 6.0), ChangeRule(3.0, 2.5, 8.0))


@dataclass(frozen=True)
class CallRule:
    """The parameters of the statistic. Calibration sets the levels, the gains and each change rule's scale."""

    levels: dict[str, Levels] = field(default_factory=dict)  # By sensitivity.
    # A narrow line or a room shrinks every score towards even odds, so a lower one means as much there.
    narrowband_gain: float = 1.0
    far_field_gain: float = 1.0
    change_rules: tuple[ChangeRule, ...] = _CHANGE_RULES
    prior_s: float = 6.0  # Seconds of even odds that each voice starts with.
    min_log_odds: float = -2.0  # So that another party's very human score cannot cancel a caller's.
    max_log_odds: float = 6.0  # So that one odd window cannot alert.

    def scale_log_odds(self, log_odds: float, signature: Signature, *, is_far_field: bool) -> float:
        gain = self.narrowband_gain if signature.is_narrowband else 1.0
        if is_far_field and log_odds > 0:
            gain = self.far_field_gain
        return gain * log_odds

    def needs_far_field_check(self, log_odds: float) -> bool:
        max_log_odds = max([self.max_log_odds, *(rule.max_log_odds for rule in self.change_rules)])
        return 0 < log_odds * min(1.0, self.narrowband_gain, self.far_field_gain) < max_log_odds


class Evidence(NamedTuple):
    statistic: float
    mean_log_odds: float  # Of the speech that the statistic rests on.
    weight_s: float


class VoiceTest:
    """The mean log-odds of the windows that resemble the newest, shrunk towards even odds by `prior_s`.

    A voice's errors repeat, so the statistic tends to that voice's mean where a sum would grow without limit.
    Weighting by resemblance keeps a party who shares the channel from diluting the caller.
    """

    def __init__(self, rule: CallRule) -> None:
        self._rule, self._window_count = rule, 0
        self._signatures = np.zeros((_MAX_WINDOWS, len(Signature._fields)))
        self._weighted_values = np.zeros((_MAX_WINDOWS, 2))  # Each window's log-odds and 1, times its weight.

    def add_window(self, log_odds: float, weight_s: float, signature: Signature) -> Evidence:
        index = self._window_count % _MAX_WINDOWS
        self._window_count += 1
        self._signatures[index] = _INVERSE_TOLERANCES * signature
        self._weighted_values[index] = _clip_log_odds(log_odds, self._rule) * weight_s, weight_s
        differences = self._signatures - self._signatures[index]
        similarities = np.exp(-np.einsum("ij,ij->i", differences, differences))
        log_odds_sum, total_s = (similarities @ self._weighted_values).tolist()
        return Evidence(log_odds_sum / (total_s + self._rule.prior_s), log_odds_sum / total_s, total_s)


class ChangeDetector:
    """A CUSUM. It restarts at zero, so however long a human has spoken, a synthetic voice starts afresh."""

    def __init__(self, rule: ChangeRule) -> None:
        self._rule, self._excess_sum, self._weight_s = rule, 0.0, 0.0

    def add_window(self, log_odds: float, weight_s: float) -> Evidence:
        self._excess_sum += (_clip_log_odds(log_odds, self._rule) - self._rule.reference_log_odds) * weight_s
        self._weight_s += weight_s
        if self._excess_sum <= 0:
            self._excess_sum = self._weight_s = 0.0
            return Evidence(0.0, 0.0, 0.0)
        mean_log_odds = self._rule.reference_log_odds + self._excess_sum / self._weight_s
        return Evidence(self._excess_sum / self._rule.scale_s, mean_log_odds, self._weight_s)


def _clip_log_odds(log_odds: float, rule: CallRule | ChangeRule) -> float:
    return max(rule.min_log_odds, min(log_odds, rule.max_log_odds))


class CallTests:
    """The voice test and the change detectors of one call."""

    def __init__(self, rule: CallRule) -> None:
        self._voice_test, self._change_detectors = VoiceTest(rule), [*map(ChangeDetector, rule.change_rules)]

    def add_window(self, log_odds: float, weight_s: float, signature: Signature) -> list[Evidence]:
        """Return each test's evidence, the voice test's first."""
        changes = (detector.add_window(log_odds, weight_s) for detector in self._change_detectors)
        return [self._voice_test.add_window(log_odds, weight_s, signature), *changes]
