"""The channel gains and the levels of a call's statistic, from the peaks that human calls reach."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vishwatch.core.evidence import CallRule, CallTests, Levels
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY
from vishwatch_training.data.clips import DENOISED, HUMAN, SYNTHETIC
from vishwatch_training.evaluation.calls import ScoredCall, select_long_calls

# The fractions of human calls that may raise a caution and an alert.
RATE_LIMITS = {"low": (0.01, 0.001), "normal": (0.03, 0.005), "high": (0.1, 0.02)}
_DENOISED_FACTOR = 4  # The limits are this many times higher after noise suppression.
_GAINS = (1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6)
# Simulated rooms understate how high human voices can score, and a higher gain detects few more callers.
_FAR_FIELD_GAINS = (1.0, 1.1, 1.2, 1.3)
_TAIL_FRACTION = 0.1
_MIN_TAIL_CALLS = 5

Peaks = NDArray[np.float64]


def fit_call_rule(calls: Sequence[ScoredCall]) -> CallRule:
    """Return the rule within RATE_LIMITS that detects most synthetic `calls`, which have calibrated scores."""
    # Denoised speech counts only through a codec, as every call has one.
    humans = [scored for scored in select_long_calls(calls, HUMAN) if scored.call.scenario != f"{DENOISED} clean"]
    callers, groups = select_long_calls(calls, SYNTHETIC), np.array([*map(_classify_call, humans)])

    def count_detections(rule: CallRule) -> int:
        peaks = _measure_peaks(callers, rule).max(axis=1)
        return sum(int((peaks > level).sum()) for level in rule.levels[DEFAULT_SENSITIVITY])

    def select_best_rule(candidates: list[CallRule]) -> CallRule:
        return max((_fit_levels(candidate, humans, groups) for candidate in candidates), key=count_detections)

    rule = select_best_rule([CallRule(narrowband_gain=gain) for gain in _GAINS])
    return select_best_rule(
        [CallRule(narrowband_gain=rule.narrowband_gain, far_field_gain=gain) for gain in _FAR_FIELD_GAINS]
    )


def _fit_levels(rule: CallRule, humans: Sequence[ScoredCall], groups: NDArray[np.str_]) -> CallRule:
    test_peaks, (_, alert_rate) = _measure_peaks(humans, rule), RATE_LIMITS[DEFAULT_SENSITIVITY]
    test_levels = np.array([_estimate_worst_level(peaks, groups, alert_rate) for peaks in test_peaks.T])
    scales = test_levels / test_levels[0]  # Each test alone then raises as many false alerts as the voice test.
    peaks = (test_peaks / scales).max(axis=1)
    levels = {
        sensitivity: Levels(*(_estimate_worst_level(peaks, groups, rate) for rate in rates))
        for sensitivity, rates in RATE_LIMITS.items()
    }
    change_rules = tuple(
        change._replace(scale_s=change.scale_s * scale)
        for change, scale in zip(rule.change_rules, scales[1:].tolist(), strict=True)
    )
    return replace(rule, levels=levels, change_rules=change_rules)


def _classify_call(scored: ScoredCall) -> str:
    """Return DENOISED, or the kind of channel that most of the call's windows show."""
    if scored.call.caller.group == DENOISED:
        return DENOISED
    counts = Counter(
        "far_field" if score.is_far_field else "narrowband" if score.signature.is_narrowband else "wideband"
        for _, score in scored.timeline
    )
    return counts.most_common(1)[0][0]


def _measure_peaks(calls: Sequence[ScoredCall], rule: CallRule) -> Peaks:
    """Return the highest statistics, as [call, test]."""
    peaks = []
    for _, timeline in calls:
        tests = CallTests(rule)
        rows = [tests.add_window(score.scale_log_odds(rule), score.weight_s, score.signature) for _, score in timeline]
        peaks.append([max(column).statistic for column in zip(*rows, strict=True)])
    return np.array(peaks)


def _estimate_worst_level(peaks: Peaks, groups: NDArray[np.str_], rate: float) -> float:
    """A node stays on one kind of channel, so an easy group must not make up for a hard one."""
    levels = [0.15 * math.log(0.5 / rate)]  # For a handful of easy calls, which show no tail.
    for group in set(groups):
        descending = np.sort(peaks[groups == group])[::-1]
        if group == DENOISED:  # A mixture of suppressors has no exponential tail.
            levels.append(_count_level(descending, rate * _DENOISED_FACTOR))
        else:
            levels += _count_level(descending, rate), _fit_tail_level(descending, rate)
    return max(levels)


def _count_level(descending: Peaks, rate: float) -> float:
    """Return the level that the fraction `rate` of the peaks exceeds, rounded up to a whole call."""
    return float(descending[min(math.ceil(rate * len(descending)), len(descending) - 1)])


def _fit_tail_level(descending: Peaks, rate: float) -> float:
    """Return that level by an exponential fit to the highest peaks, which reaches rates that are too low to count."""
    *tail, base = descending[: max(_MIN_TAIL_CALLS, int(_TAIL_FRACTION * len(descending))) + 1].tolist()
    return float(base + (np.median(tail) - base) * math.log2(len(tail) / len(descending) / rate) if tail else base)
