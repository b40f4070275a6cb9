"""How many calls raise a caution or an alert, by scenario."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from vishwatch.core.decision import Decision, Score, Thresholds
from vishwatch_training.data.clips import HUMAN, SYNTHETIC
from vishwatch_training.evaluation.calls import ScoredCall, select_long_calls
from vishwatch_training.evaluation.conditions import CONDITIONS
from vishwatch_training.evaluation.metrics import compute_poisson_upper_bound
from vishwatch_training.evaluation.scoring import Timeline

_HANDOVER_AFTER_S = 300.0


def group_by_scenario(calls: Sequence[ScoredCall], label: str) -> dict[str, list[Timeline]]:
    timelines = defaultdict(list)
    for call, timeline in select_long_calls(calls, label):
        timelines[call.scenario].append(timeline)
    return dict(timelines)


def measure_rates(timelines: Sequence[Timeline], thresholds: Thresholds) -> dict[str, Any]:
    """Alerts cluster by voice, so the bounds count calls, not alerts. They are one-sided, at 95%."""
    alert_count, warned_count, speech_to_alert_s = 0, 0, []
    for timeline in timelines:
        decision = Decision(thresholds)
        outcomes = [decision.update(offset_s, score) for offset_s, score in timeline]
        elapsed_speech_s = itertools.accumulate(score.speech_s for _, score in timeline)
        alerts_s = [speech_s for speech_s, outcome in zip(elapsed_speech_s, outcomes, strict=True) if outcome.alert]
        alert_count += len(alerts_s)
        speech_to_alert_s += alerts_s[:1]
        warned_count += any(outcome.alert or outcome.caution for outcome in outcomes)
    call_count, alerted_count = len(timelines), len(speech_to_alert_s)
    hours = sum(timeline[-1][0] for timeline in timelines) / 3600
    return {
        "calls": call_count,
        "hours": hours,
        "warned": warned_count,
        "alerted": alerted_count,
        "alerts": alert_count,
        "max_warned_fraction_95": _bound_fraction(warned_count, call_count),
        "max_alerted_fraction_95": _bound_fraction(alerted_count, call_count),
        "max_alerted_per_hour_95": compute_poisson_upper_bound(alerted_count) / hours,
        "median_speech_to_alert_s": float(np.median(speech_to_alert_s)) if speech_to_alert_s else None,
    }


def _bound_fraction(count: int, total: int) -> float:
    """Clopper-Pearson."""
    return float(stats.beta.ppf(0.95, count + 1, total - count)) if count < total else 1.0


def measure_handovers(calls: Sequence[ScoredCall], thresholds: Thresholds) -> dict[str, dict[str, int]]:
    """Count the synthetic callers that alert when they follow five minutes of a human."""
    humans, callers = (group_by_scenario(calls, label) for label in (HUMAN, SYNTHETIC))
    counts = {}
    for condition in (name for name in CONDITIONS if name in humans and name in callers):
        alerted_count = 0
        for human, caller in zip(itertools.cycle(humans[condition]), callers[condition]):
            decision = Decision(thresholds)
            for offset_s, score in _loop_on_line(human, caller[0][1]):
                decision.update(offset_s, score)
            outcomes = [decision.update(_HANDOVER_AFTER_S + offset_s, score) for offset_s, score in caller]
            alerted_count += any(outcome.alert for outcome in outcomes)
        counts[condition] = {"calls": len(callers[condition]), "alerted": alerted_count}
    return counts


def _loop_on_line(timeline: Timeline, line_score: Score) -> Iterator[tuple[float, Score]]:
    """Repeat `timeline` with the signature of `line_score`: the hardest case, where nothing separates the voices."""
    for start_s in np.arange(0, _HANDOVER_AFTER_S, timeline[-1][0]).tolist():
        for offset_s, score in timeline:
            if start_s + offset_s <= _HANDOVER_AFTER_S:
                yield start_s + offset_s, score._replace(signature=line_score.signature)
