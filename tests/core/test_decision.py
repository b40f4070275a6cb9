"""The decision of models in formats 1 and 2."""

from hypothesis import given
from hypothesis import strategies as st

from vishwatch.core.decision import AlertRule, Decision, Score, Thresholds
from vishwatch.core.summary import VerdictSummary

ANYWHERE = AlertRule(evidence_above=1.5, max_gain_per_s=2, max_loss_per_s=0.5, alert_evidence=8)
IN_ROOMS = AlertRule(evidence_above=1, max_gain_per_s=2, max_loss_per_s=0.5, alert_evidence=5, far_field_only=True)
THRESHOLDS = Thresholds(-1.5, 2.5, (ANYWHERE, IN_ROOMS))


def run_decision(log_odds, snr_db=30, far_field=False):
    """One window a second; None is silence. Return the final verdict, the running verdicts and the alert offsets."""
    decision, summary, verdicts, alert_offsets_s = Decision(THRESHOLDS), VerdictSummary(THRESHOLDS), [], []
    for offset_s, value in enumerate(log_odds, 1):
        score = None if value is None else Score(value, snr_db, 1, 1, far_field)
        judgement, alert, _ = outcome = decision.update(offset_s, score)
        if score:
            summary.add_score(offset_s, score, outcome)
        verdicts.append(judgement.verdict)
        alert_offsets_s += [offset_s] if alert else []
    return summary.judge_speech().verdict, verdicts, alert_offsets_s


def test_one_alert_for_a_stretch_and_another_for_the_next():
    assert run_decision([6] * 600)[2] == [4]
    assert run_decision([6] * 20 + [None] * 40 + [6] * 20)[2] == [4, 64]
    assert run_decision([6] * 20 + [-4] * 60 + [6] * 20)[2] == [4, 84]


def test_a_human_taking_turns_neither_hides_a_caller_nor_repeats_the_alert():
    final_verdict, verdicts, alerts = run_decision(([5] * 3 + [-6] * 4) * 30)
    assert alerts == [9]
    assert "human" not in verdicts[9:]
    assert final_verdict == "synthetic"


def test_isolated_high_scores_do_not_accumulate_over_a_long_call():
    assert run_decision(([40] + [-2] * 5) * 6_000)[2] == []


def test_speech_buried_in_noise_is_uncertain():
    _, verdicts, alerts = run_decision([6] * 30, snr_db=3)
    assert (set(verdicts), alerts) == ({"uncertain"}, [])


def test_a_weaker_score_alerts_only_in_a_room():
    assert run_decision([1.5] * 100)[2] == []
    assert run_decision([1.5] * 100, far_field=True)[2] == [10]
    assert run_decision([1.5] * 100, snr_db=3, far_field=True)[2] == []


def test_two_rules_raise_one_alert_for_a_stretch_and_both_start_again_after_it():
    assert run_decision([6] * 20 + [None] * 40 + [6] * 20, far_field=True)[2] == [3, 63]


@given(st.floats(-8, 12), st.floats(0, 40))
def test_the_far_field_check_is_skipped_only_where_its_answer_changes_nothing(log_odds, snr_db):
    gains = {IN_ROOMS.compute_increment(Score(log_odds, snr_db, 1, 1, far_field)) for far_field in (False, True)}
    assert len(gains) == 1 or THRESHOLDS.needs_far_field_check(log_odds)


def test_a_new_speaker_is_not_judged_by_the_last_one():
    assert run_decision([-8] * 10 + [None] * 10 + [0])[1][-3:] == ["no_speech", "no_speech", "uncertain"]


@given(st.lists(st.none() | st.floats(-8, 12), min_size=30, max_size=200))
def test_alerts_are_far_apart_and_make_the_final_verdict_synthetic(log_odds):
    final_verdict, _, alerts = run_decision([*log_odds, 9, 9, 9, 9])
    assert final_verdict == "synthetic"
    assert all(later - earlier > 30 for earlier, later in zip(alerts, alerts[1:], strict=False))  # noqa: RUF007


def test_one_clearly_synthetic_window_rules_out_the_final_verdict_human():
    assert run_decision([-6] * 100 + [2] + [-6] * 100)[0] == "human"
    assert run_decision([-6] * 100 + [3] + [-6] * 100)[0] == "uncertain"
