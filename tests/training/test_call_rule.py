from pathlib import Path

import numpy as np
import pytest

from support.speech import HUMAN
from vishwatch.core.decision import Score, Thresholds
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power
from vishwatch_training.augment.codecs import transcode_amr_wb
from vishwatch_training.data.callers import Caller, group_callers, sample_across_sources
from vishwatch_training.data.clips import Clip
from vishwatch_training.evaluation.call_rates import measure_handovers, measure_rates
from vishwatch_training.evaluation.call_rule import fit_call_rule
from vishwatch_training.evaluation.calls import Call, ScoredCall, plan_calls


def make_caller(label, source="", group=""):
    return Caller((Clip(Path(), label, source, group),), 30)


def generate_calls(label, mean, call_count, *, seed=0, group="", is_far_field=False):
    """Each voice has a bias of its own. A room halves every score."""
    rng, call = np.random.default_rng(seed), Call("phone", make_caller(label, group=group))
    log_odds = rng.normal(mean, 1.3, (call_count, 1)) + rng.normal(0, 1.5, (call_count, 10))
    return [
        ScoredCall(call, [(3.0 * index, Score(value, 30, 3, 3, is_far_field)) for index, value in enumerate(row, 1)])
        for row in (log_odds / (2 if is_far_field else 1)).tolist()
    ]


def measure_calls(calls, rule, sensitivity="normal"):
    return measure_rates([timeline for _, timeline in calls], Thresholds(call_rule=rule, sensitivity=sensitivity))


CALLS = generate_calls("human", -2, 400) + generate_calls("synthetic", 4, 50)


@pytest.fixture(scope="module")
def rule():
    return fit_call_rule(CALLS)


def test_the_limits_hold_in_calibration_and_within_its_sampling_error_on_other_voices(rule):
    calibration_rates = measure_calls(CALLS[:400], rule)
    assert calibration_rates["alerted"] <= 2
    assert calibration_rates["warned"] <= 12

    humans = generate_calls("human", -2, 1_000, seed=1)
    low, normal, high = (measure_calls(humans, rule, sensitivity) for sensitivity in ("low", "normal", "high"))
    assert low["alerted"] < normal["alerted"] < high["alerted"]
    assert normal["alerted"] / len(humans) < calibration_rates["max_alerted_fraction_95"]
    assert 0.01 < normal["warned"] / len(humans) < calibration_rates["max_warned_fraction_95"]
    assert measure_calls(generate_calls("synthetic", 4, 100, seed=2), rule)["alerted"] > 85


def test_a_room_gets_a_gain_and_does_not_lower_the_levels(rule):
    in_rooms = [
        *generate_calls("human", -2, 100, seed=1, is_far_field=True),
        *generate_calls("synthetic", 4, 50, is_far_field=True),
    ]
    extended = fit_call_rule(CALLS + in_rooms)
    assert (rule.far_field_gain, extended.levels["normal"]) == (1, pytest.approx(rule.levels["normal"], rel=0.05))
    assert extended.far_field_gain == 1.3  # The highest allowed.


def test_denoised_humans_raise_the_levels_to_their_own_limit(rule):
    denoised = generate_calls("human", 0, 100, group="denoised")
    assert measure_calls(denoised, rule)["alerted"] > 5
    assert measure_calls(denoised, fit_call_rule(CALLS + denoised))["alerted"] in (1, 2)


def test_one_easy_call_still_gives_positive_levels():
    rule = fit_call_rule(generate_calls("human", -9, 1) + generate_calls("synthetic", 9, 1))
    assert all(0 < levels.caution_above < levels.alert_above for levels in rule.levels.values())


def test_bounds_count_calls(rule):
    rates = measure_calls(generate_calls("human", -9, 600), rule)
    assert (rates["alerted"], rates["hours"]) == (0, 5)
    assert (rates["max_alerted_fraction_95"], rates["max_alerted_per_hour_95"]) == pytest.approx((0.005, 0.6), rel=0.01)


def test_handovers_count_only_the_synthetic_callers_that_alert(rule):
    calls = generate_calls("human", -5, 3) + generate_calls("synthetic", 9, 4) + generate_calls("synthetic", -5, 2)
    assert measure_handovers(calls, Thresholds(call_rule=rule)) == {"phone": {"calls": 6, "alerted": 4}}


def test_a_caller_is_one_speaker_for_at_most_three_minutes(caplog):
    speakers = ["a"] * 30 + ["b"] * 2 + [""] * 20
    durations_s = {Clip(Path(str(index)), "human", speaker=speaker): 10.0 for index, speaker in enumerate(speakers)}
    callers = [({clip.speaker for clip in caller.clips}, caller.duration_s) for caller in group_callers(durations_s)]
    assert callers == [({"a"}, 180), ({"b"}, 20), ({""}, 180), ({""}, 20)]
    assert "no `speaker`" in caplog.text


def test_a_large_source_does_not_fill_a_sample():
    callers = [make_caller("human", "large")] * 100 + [make_caller("human", "small")] * 3
    assert [caller.source for caller in sample_across_sources(callers, 10)].count("small") == 3


def test_a_denoised_caller_is_counted_apart():
    scenarios = [call.scenario for call in plan_calls([make_caller("human", group="denoised")])]
    assert scenarios == ["denoised clean", "denoised phone"]


def test_amr_wb_keeps_the_length_and_the_spectrogram():
    decoded = transcode_amr_wb(HUMAN[:32_100], np.random.default_rng(0))
    before, after = (compute_log_mel(compute_mel_power(audio)).ravel() for audio in (HUMAN[:32_100], decoded))
    assert len(decoded) == 32_100
    assert 0.85 < np.corrcoef(before, after)[0, 1] < 0.999
