"""From the scores of single windows to verdicts, cautions and alerts. Scores are log-odds of a synthetic voice."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from vishwatch.core.evidence import CallRule, CallTests, Levels
from vishwatch.core.signature import Signature
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY, NO_SPEECH, Alert, Judgement, Reason, Verdict

RECENT_SPEECH_S = 4.0
CALL_TIMEOUT_S = 30.0  # Without speech. Longer than the other party's usual turn.
_ALERT_HOLD_S = 30.0  # After the last synthetic speech.
_SPEAKER_TIMEOUT_S = 5.0  # After this much silence the next speaker may be someone else.
_MIN_SPEECH_S = 1.0  # For any verdict but `uncertain`.
_MIN_SNR_DB = 14.0  # Reached in white noise about 5 dB below the speech, louder than any in training.


class Score(NamedTuple):
    """The measurements of one window with speech."""

    log_odds: float
    snr_db: float
    speech_s: float  # Speech that no earlier window contained.
    weight_s: float  # The window's share of the speech that it contains; overlapping windows have the rest.
    is_far_field: bool = False  # Classified as played through a loudspeaker into a room.
    signature: Signature = Signature()  # Measured only for a model with a `CallRule`.

    def scale_log_odds(self, rule: CallRule) -> float:
        """Return the window's input to the call's statistic. Speech buried in noise cannot raise that."""
        log_odds = self.log_odds if self.snr_db >= _MIN_SNR_DB else min(self.log_odds, 0.0)
        return rule.scale_log_odds(log_odds, self.signature, is_far_field=self.is_far_field)


@dataclass(frozen=True)
class AlertRule:
    """CUSUM parameters: each second of speech adds its score's excess over `evidence_above`, clipped to the limits."""

    evidence_above: float
    max_gain_per_s: float
    max_loss_per_s: float
    alert_evidence: float
    far_field_only: bool = False  # A room shrinks every score towards even odds, so a lower one means as much there.

    def compute_increment(self, score: Score) -> float:
        is_eligible = score.snr_db >= _MIN_SNR_DB and (score.is_far_field or not self.far_field_only)
        max_gain_per_s = self.max_gain_per_s if is_eligible else 0.0
        return score.weight_s * max(-self.max_loss_per_s, min(score.log_odds - self.evidence_above, max_gain_per_s))


@dataclass(frozen=True)
class Thresholds:
    """Set on validation sources when a model is trained. With the defaults every verdict is `uncertain`."""

    human_below: float = -1e3
    synthetic_above: float = 1e3
    alert_rules: tuple[AlertRule, ...] = ()  # In formats 1 and 2. Any one of them can alert.
    call_rule: CallRule | None = None  # From format 3.
    sensitivity: str = DEFAULT_SENSITIVITY  # Selects among the levels of `call_rule`.

    def get_min_suspect_log_odds(self, *, has_far_field: bool) -> float:
        """Return the score above which speech counts towards an alert."""
        if call_rule := self.call_rule:
            return call_rule.levels[self.sensitivity].alert_above / (call_rule.far_field_gain if has_far_field else 1)
        rules = [rule for rule in self.alert_rules if has_far_field or not rule.far_field_only]
        return min([self.synthetic_above, *(rule.evidence_above for rule in rules)])

    def needs_far_field_check(self, log_odds: float) -> bool:
        if self.call_rule:
            return self.call_rule.needs_far_field_check(log_odds)
        return any(rule.far_field_only and log_odds > rule.evidence_above for rule in self.alert_rules)


def _to_probability(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


@dataclass
class ScoreAccumulator:
    """Weighted sums over a set of windows."""

    speech_s: float = 0.0
    weight_s: float = 0.0
    _log_odds_sum: float = 0.0
    _snr_db_sum: float = 0.0

    @classmethod
    def from_scores(cls, scores: Iterable[Score]) -> Self:
        accumulator = cls()
        for score in scores:
            accumulator.add_score(score)
        return accumulator

    def add_score(self, score: Score) -> None:
        self.speech_s += score.speech_s
        self.weight_s += score.weight_s
        self._log_odds_sum += score.log_odds * score.weight_s
        self._snr_db_sum += score.snr_db * score.weight_s

    @property
    def log_odds(self) -> float:
        return self._log_odds_sum / self.weight_s

    @property
    def p_synthetic(self) -> float:
        return _to_probability(self.log_odds)

    def judge_speech(self, thresholds: Thresholds, *, is_suspect: bool) -> Judgement:
        """With `is_suspect`, the verdict is never `human`."""
        if not self.weight_s:
            return NO_SPEECH
        if self.speech_s < _MIN_SPEECH_S:
            return Judgement(Verdict.UNCERTAIN, self.p_synthetic, Reason.TOO_SHORT)
        if self._snr_db_sum / self.weight_s < _MIN_SNR_DB:
            return Judgement(Verdict.UNCERTAIN, self.p_synthetic, Reason.TOO_NOISY)
        if self.log_odds > thresholds.synthetic_above:
            return Judgement(Verdict.SYNTHETIC, self.p_synthetic)
        if self.log_odds < thresholds.human_below and not is_suspect:
            return Judgement(Verdict.HUMAN, self.p_synthetic)
        return Judgement(Verdict.UNCERTAIN, self.p_synthetic, Reason.AMBIGUOUS)


class RecentScores:
    """A sliding window over the last RECENT_SPEECH_S of one speaker's speech."""

    def __init__(self) -> None:
        self._scores: deque[Score] = deque()  # Newest first.
        self.last_offset_s = -math.inf

    def add_score(self, offset_s: float, score: Score) -> ScoreAccumulator:
        if offset_s - self.last_offset_s > _SPEAKER_TIMEOUT_S:
            self._scores.clear()
        self.last_offset_s = offset_s
        self._scores.appendleft(score)
        recent = ScoreAccumulator()
        for count, earlier in enumerate(self._scores, 1):
            recent.add_score(earlier)
            if recent.weight_s >= RECENT_SPEECH_S:
                while len(self._scores) > count:
                    self._scores.pop()
                break
        return recent


class _Cusum:
    """One-sided, so weak evidence does not accumulate over a long call. Its decrement is clipped, so a human who
    takes turns with a synthetic caller does not reset it."""

    def __init__(self, rule: AlertRule) -> None:
        self.rule, self.statistic, self.evidence = rule, 0.0, ScoreAccumulator()

    def add_score(self, score: Score) -> bool:
        """Return whether the increment was positive."""
        increment = self.rule.compute_increment(score)
        if not self.statistic:
            self.evidence = ScoreAccumulator()
        self.statistic = max(0.0, min(self.statistic + increment, self.rule.alert_evidence))
        if increment > 0:
            self.evidence.add_score(score)
        return increment > 0


class _Detection(NamedTuple):
    """What the evidence says after one window."""

    is_synthetic_speech: bool  # This window continues a stretch, so it holds an alert.
    alert: Alert | None = None
    caution: Alert | None = None


class _CusumEvidence:
    """The evidence of models in formats 1 and 2, which have no cautions."""

    def __init__(self, rules: Iterable[AlertRule]) -> None:
        self._cusums = [*map(_Cusum, rules)]

    def add_score(self, score: Score) -> _Detection:
        increased = [cusum for cusum in self._cusums if cusum.add_score(score)]
        triggered = (cusum.evidence for cusum in increased if cusum.statistic >= cusum.rule.alert_evidence)
        return _Detection(
            any(cusum.statistic >= cusum.rule.alert_evidence / 2 for cusum in increased),
            next((Alert(evidence.p_synthetic, evidence.weight_s) for evidence in triggered), None),
        )


class _CallEvidence:
    def __init__(self, rule: CallRule, levels: Levels) -> None:
        self._rule, self._levels, self._tests = rule, levels, CallTests(rule)

    def add_score(self, score: Score) -> _Detection:
        log_odds = score.scale_log_odds(self._rule)
        evidence = max(self._tests.add_window(log_odds, score.weight_s, score.signature))
        if evidence.statistic <= self._levels.caution_above:
            return _Detection(False)
        warning = Alert(_to_probability(evidence.mean_log_odds), evidence.weight_s)
        if evidence.statistic > self._levels.alert_above and log_odds > 0:
            return _Detection(True, warning, warning)
        return _Detection(log_odds > self._levels.alert_above, None, warning)


class Outcome(NamedTuple):
    judgement: Judgement
    alert: Alert | None = None
    caution: Alert | None = None


class Decision:
    """One channel's running verdict, caution and alerts. CALL_TIMEOUT_S without speech starts a new call."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._thresholds = thresholds
        self._recent = RecentScores()
        self._last_synthetic_s = -math.inf
        self.alerting = False
        self.has_warned = False  # A caution or an alert was raised in this call.
        self._reset_evidence()

    def update(self, offset_s: float, score: Score | None) -> Outcome:
        """Process the window that ends at `offset_s`; `score` is None if it has no speech."""
        has_call_ended = offset_s - self._recent.last_offset_s > CALL_TIMEOUT_S
        self.has_warned &= not has_call_ended
        if has_call_ended or (self.alerting and offset_s - self._last_synthetic_s > _ALERT_HOLD_S):
            self._reset_evidence()
        if score is None:
            return Outcome(NO_SPEECH)
        recent, detection = self._recent.add_score(offset_s, score), self._evidence.add_score(score)
        if detection.is_synthetic_speech:
            self._last_synthetic_s = offset_s
        if detection.alert and not self.alerting:
            self.alerting = self.has_warned = True
            return Outcome(Judgement(Verdict.SYNTHETIC, detection.alert.p_synthetic), detection.alert)
        caution = None if self.has_warned else detection.caution
        self.has_warned |= bool(caution)
        is_suspect = self.alerting or bool(detection.caution)
        return Outcome(recent.judge_speech(self._thresholds, is_suspect=is_suspect), None, caution)

    def _reset_evidence(self) -> None:
        rule = self._thresholds.call_rule
        self._evidence = (
            _CallEvidence(rule, rule.levels[self._thresholds.sensitivity])
            if rule
            else _CusumEvidence(self._thresholds.alert_rules)
        )
        self.alerting = False
