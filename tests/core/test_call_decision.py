"""The decision of models from format 3 on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.speech import HUMAN
from vishwatch.core.decision import Decision, Score, Thresholds
from vishwatch.core.evidence import CallRule, ChangeRule, Levels
from vishwatch.core.signature import Signature, measure_signature
from vishwatch.core.spectrum import compute_mel_power
from vishwatch.core.summary import VerdictSummary
from vishwatch_training.augment.codecs import transcode

LEVELS = {"low": Levels(1.5, 3), "normal": Levels(1, 1.5), "high": Levels(0.7, 1.1)}
CHANGE_RULES = ChangeRule(2, -2, 6, scale_s=7.5), ChangeRule(3, 2.5, 8, scale_s=8.5)
RULE = CallRule(LEVELS, narrowband_gain=1.3, far_field_gain=1.6, change_rules=CHANGE_RULES)
THRESHOLDS = Thresholds(-3, 3.5, call_rule=RULE)
SILENCE = [None]


class Result(NamedTuple):
    verdict: str
    cautions_s: list[int]
    alerts_s: list[int]


def make_speech(log_odds, duration_s, **fields):
    return [Score(log_odds, 30, 1, 1)._replace(**fields)] * duration_s


def run_call(scores, sensitivity="normal"):
    """One window a second."""
    thresholds = replace(THRESHOLDS, sensitivity=sensitivity)
    decision, summary, cautions_s, alerts_s = Decision(thresholds), VerdictSummary(thresholds), [], []
    for offset_s, score in enumerate(scores, 1):
        outcome = decision.update(offset_s, score)
        if score:
            summary.add_score(offset_s, score, outcome)
        cautions_s += [offset_s] if outcome.caution else []
        alerts_s += [offset_s] if outcome.alert else []
    return Result(summary.judge_speech().verdict, cautions_s, alerts_s)


def test_a_clear_voice_alerts_early_and_a_faint_one_later():
    assert run_call(make_speech(6, 600)) == ("synthetic", [2], [3])
    assert run_call(make_speech(1.9, 600)) == ("synthetic", [7], [23])


def test_a_voice_with_a_small_bias_never_alerts():
    assert run_call(make_speech(0.9, 3_600)) == ("uncertain", [], [])
    assert run_call(make_speech(1.35, 3_600)) == ("uncertain", [18], [])


def test_one_extreme_window_raises_nothing():
    assert run_call(make_speech(99, 1) + make_speech(-4, 60))[1:] == ([], [])


def test_a_clone_alerts_after_an_hour_of_a_human_on_the_same_line():
    assert run_call(make_speech(-5, 3_600) + make_speech(4, 15)) == ("synthetic", [3_604], [3_606])


@pytest.mark.parametrize("signature", [Signature(level_db=12), Signature(treble_db=-50)])
def test_a_human_with_another_level_or_bandwidth_does_not_dilute_the_caller(signature):
    caller = make_speech(2.2, 4)
    assert run_call((make_speech(-5, 4, signature=signature) + caller) * 6).alerts_s
    assert not run_call((make_speech(-5, 4) + caller) * 6).alerts_s


def test_a_clear_caller_alerts_between_the_turns_of_a_human_with_the_same_level_and_bandwidth():
    human = make_speech(-5, 4)
    assert run_call((human + make_speech(6, 2)) * 4)[1:] == ([6], [18])
    assert run_call((human + make_speech(4, 2)) * 100)[1:] == ([], [])


@pytest.mark.parametrize("channel", [{"signature": Signature(treble_db=-50)}, {"is_far_field": True}])
def test_a_narrow_line_or_a_room_needs_a_lower_score(channel):
    assert run_call(make_speech(1.4, 60, **channel)).alerts_s
    assert not run_call(make_speech(1.4, 60)).alerts_s


def test_speech_buried_in_noise_raises_nothing():
    assert run_call(make_speech(6, 60, snr_db=3)) == ("uncertain", [], [])


def test_sensitivity_selects_the_levels():
    results = [run_call(make_speech(1.4, 60), sensitivity) for sensitivity in LEVELS]
    assert [(len(result.cautions_s), len(result.alerts_s)) for result in results] == [(0, 0), (1, 0), (1, 1)]


def test_a_second_stretch_alerts_again_but_only_a_new_call_gets_another_caution():
    stretch = make_speech(6, 10)
    assert run_call(stretch + make_speech(-5, 31) + stretch)[1:] == ([2], [3, 44])
    assert run_call(stretch + SILENCE * 31 + stretch)[1:] == ([2, 43], [3, 44])


def test_no_evidence_passes_to_the_next_call():
    speech = make_speech(2, 10)
    assert run_call(speech + SILENCE * 29 + speech).alerts_s
    assert not run_call(speech + SILENCE * 31 + speech).alerts_s


def test_the_final_verdict_follows_the_statistic():
    assert run_call(make_speech(-5, 60)).verdict == "human"
    assert run_call(make_speech(4, 1)) == ("uncertain", [], [])
    assert run_call(make_speech(5, 2)) == ("synthetic", [2], [])
    assert run_call(make_speech(3, 4) + make_speech(-5, 200)) == ("uncertain", [4], [])


@given(st.lists(st.tuples(st.floats(-8, 12), st.floats(-20, 20)), min_size=1, max_size=200))
def test_a_call_has_at_most_one_caution_and_it_precedes_every_alert(windows):
    result = run_call([Score(log_odds, 30, 1, 1, signature=Signature(level_db)) for log_odds, level_db in windows])
    assert len(result.cautions_s) <= 1
    assert all(caution_s < alert_s for caution_s in result.cautions_s for alert_s in result.alerts_s)
    assert result.verdict == "synthetic" or not result.alerts_s


@given(st.floats(-8, 12), st.floats(-50, 0))
def test_the_far_field_check_is_skipped_only_where_its_result_changes_nothing(log_odds, treble_db):
    signature = Signature(treble_db=treble_db)
    values = {min(RULE.scale_log_odds(log_odds, signature, is_far_field=flag), 8) for flag in (False, True)}
    assert len(values) == 1 or THRESHOLDS.needs_far_field_check(log_odds)


def test_a_signature_shows_level_and_bandwidth():
    narrowband_audio = transcode(HUMAN, "g711", np.random.default_rng(0))
    original, quiet, narrowband = (
        measure_signature(compute_mel_power(audio)) for audio in (HUMAN, HUMAN / 10, narrowband_audio)
    )
    assert quiet == pytest.approx(original._replace(level_db=original.level_db - 20), abs=0.01)
    assert (original.is_narrowband, narrowband.is_narrowband) == (False, True)
