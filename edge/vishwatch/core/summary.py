"""The final verdict on a whole call, or on one channel of a recording."""

from vishwatch.core.decision import RECENT_SPEECH_S, Outcome, RecentScores, Score, ScoreAccumulator, Thresholds
from vishwatch.core.verdicts import Alert, Judgement, Reason, Verdict

_MAX_SUSPECT_FRACTION = 0.2


class VerdictSummary:
    """A human's turns must neither hide a synthetic caller nor clear one, so the mean score does not decide alone."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._total, self._recent = ScoreAccumulator(), RecentScores()
        self._suspect_s = 0.0
        self._has_synthetic_window = False
        self._strongest_alert: Alert | None = None
        self._has_warned = False

    @property
    def speech_s(self) -> float:
        return self._total.speech_s

    def add_score(self, offset_s: float, score: Score, outcome: Outcome) -> None:
        self._total.add_score(score)
        recent = self._recent.add_score(offset_s, score)
        if recent.weight_s >= RECENT_SPEECH_S and recent.log_odds > 0:
            self._suspect_s += score.weight_s
        self._has_synthetic_window |= score.log_odds > self._thresholds.synthetic_above
        self._has_warned |= bool(outcome.alert or outcome.caution)
        if alert := outcome.alert:
            self._strongest_alert = max(alert, self._strongest_alert or alert)

    def judge_speech(self) -> Judgement:
        is_suspect = self._has_synthetic_window or self._suspect_s > _MAX_SUSPECT_FRACTION * self._total.weight_s
        judgement = self._total.judge_speech(self._thresholds, is_suspect=is_suspect or self._has_warned)
        if self._thresholds.call_rule and not self._has_warned and judgement.verdict is Verdict.SYNTHETIC:
            return Judgement(Verdict.UNCERTAIN, judgement.p_synthetic, Reason.AMBIGUOUS)
        if self._strongest_alert is None or judgement.verdict is Verdict.SYNTHETIC:
            return judgement
        return Judgement(Verdict.SYNTHETIC, self._strongest_alert.p_synthetic)
