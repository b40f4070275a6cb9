"""Probabilities and thresholds from callers that a model was not trained on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from vishwatch.core.decision import RECENT_SPEECH_S, ScoreAccumulator, Thresholds
from vishwatch.core.metadata import Calibration
from vishwatch_training.data.clips import SYNTHETIC, require_both_classes
from vishwatch_training.evaluation.call_rates import group_by_scenario, measure_rates
from vishwatch_training.evaluation.call_rule import fit_call_rule
from vishwatch_training.evaluation.calls import ScoredCall
from vishwatch_training.evaluation.conditions import CONDITIONS
from vishwatch_training.evaluation.metrics import Rate

_FALSE_ALARMS = 0.0025  # The aim is 2%, also on studio and denoised speech, which pass it several times as often.
_FALSE_TRUST = 0.035  # The aim is 5%, also in measured rooms and on sources that are harder than the average.
# However few errors a small validation set shows, a verdict needs this much calibrated confidence.
_MIN_FOR_SYNTHETIC = math.log(0.85 / 0.15)
_MAX_FOR_HUMAN = math.log(0.3 / 0.7)
_POOLED = "pooled"  # All scenarios with one party, impaired and denoised ones too.


class Calibrated(NamedTuple):
    calibration: Calibration
    thresholds: Thresholds
    alert_rates: dict[str, Rate]  # Of the same synthetic callers, so they are optimistic.


def calibrate(calls: Sequence[ScoredCall]) -> Calibrated:
    """`calls` hold an uncalibrated model's scores. The worst condition sets each verdict's threshold."""
    legs = [scored for scored in calls if not scored.call.near_party]
    raw, synthetic = {}, {}
    for name in CONDITIONS:
        raw[name], synthetic[name] = _average_excerpts([scored for scored in legs if scored.call.scenario == name])
    raw[_POOLED], synthetic[_POOLED] = _average_excerpts(legs)
    platt = _fit_platt_scaling(raw[_POOLED], synthetic[_POOLED])
    log_odds = {name: np.array([*map(platt.apply, values)]) for name, values in raw.items()}
    human_below = min(np.quantile(log_odds[name][synthetic[name]], _FALSE_TRUST) for name in log_odds)
    synthetic_above = max(np.quantile(log_odds[name][~synthetic[name]], 1 - _FALSE_ALARMS) for name in log_odds)
    calls = [_rescale_call(scored, platt) for scored in calls]
    thresholds = Thresholds(
        min(float(human_below), _MAX_FOR_HUMAN),
        max(float(synthetic_above), _MIN_FOR_SYNTHETIC),
        call_rule=fit_call_rule(calls),
    )
    callers = group_by_scenario(calls, SYNTHETIC)
    alert_rates = {
        name: Rate(measure_rates(callers[name], thresholds)["alerted"], len(callers[name]))
        for name in CONDITIONS
        if name in callers
    }
    return Calibrated(platt, thresholds, alert_rates)


def _average_excerpts(calls: Sequence[ScoredCall]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Cut `calls` into excerpts of RECENT_SPEECH_S. Return the mean score of each, and whether it is synthetic."""
    require_both_classes([call.caller.clips[0] for call, _ in calls], "the validation speech")
    means, synthetic = [], []
    for call, timeline in calls:
        excerpts = [ScoreAccumulator()]
        for _, score in timeline:
            excerpts[-1].add_score(score)
            if excerpts[-1].weight_s >= RECENT_SPEECH_S:
                excerpts.append(ScoreAccumulator())
        excerpts = excerpts[:-1] or excerpts  # The incomplete one counts only if there is no other.
        means += [excerpt.log_odds for excerpt in excerpts]
        synthetic += [call.caller.label == SYNTHETIC] * len(excerpts)
    return np.array(means), np.array(synthetic)


def _fit_platt_scaling(log_odds: NDArray[np.float64], synthetic: NDArray[np.bool_]) -> Calibration:
    """For even prior odds. A model that is worse than chance gets a slope near 0, and so always says `uncertain`."""
    fitted = LogisticRegression(class_weight="balanced").fit(log_odds[:, None], synthetic)
    slope = float(fitted.coef_[0, 0])
    return Calibration(slope, float(fitted.intercept_[0])) if slope > 0 else Calibration(1e-3, 0.0)


def _rescale_call(scored: ScoredCall, platt: Calibration) -> ScoredCall:
    timeline = [(offset_s, score._replace(log_odds=platt.apply(score.log_odds))) for offset_s, score in scored.timeline]
    return ScoredCall(scored.call, timeline)
