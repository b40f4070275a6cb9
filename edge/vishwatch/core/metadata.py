"""The JSON inside a model file. Its keys are a stored format, so each is spelt out here."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Self

from vishwatch.core.decision import AlertRule, Thresholds
from vishwatch.core.evidence import CallRule, ChangeRule, Levels
from vishwatch.core.features import FEATURE_SETS, FeatureSet
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY, SENSITIVITIES
from vishwatch.errors import UsageError

METADATA_KEY = "vishwatch"
FORMAT_VERSION = 4


@dataclass(frozen=True)
class Calibration:
    """Platt scaling, from the classifier's log-odds to those observed on sources outside its training set."""

    slope: float = 1.0
    offset: float = 0.0

    def apply(self, raw_log_odds: float) -> float:
        return self.slope * raw_log_odds + self.offset


@dataclass(frozen=True)
class Metadata:
    name: str
    features: FeatureSet
    calibration: Calibration
    thresholds: Thresholds
    trained_on: dict[str, Any]

    def to_json(self) -> str:
        """Without a call rule the format is 2, which earlier releases can open."""
        call_rule = self.thresholds.call_rule
        rules = (
            {"call_rule": _serialize_call_rule(call_rule)}
            if call_rule
            else {"alert_rules": [*map(_serialize_alert_rule, self.thresholds.alert_rules)]}
        )
        return json.dumps(
            {
                "format_version": FORMAT_VERSION if call_rule else 2,
                "name": self.name,
                "features": self.features.settings,
                "calibration": {"slope": self.calibration.slope, "offset": self.calibration.offset},
                "thresholds": {
                    "human_below": self.thresholds.human_below,
                    "synthetic_above": self.thresholds.synthetic_above,
                    **rules,
                },
                "trained_on": self.trained_on,
            }
        )

    @classmethod
    def from_json(cls, text: str, sensitivity: str = DEFAULT_SENSITIVITY) -> Self:
        stored = json.loads(text)
        if (version := stored["format_version"]) not in (1, 2, 3, FORMAT_VERSION):
            raise UsageError(f"has format version {version}, not {FORMAT_VERSION}: upgrade vishwatch")
        features = FEATURE_SETS.get(stored["features"]["name"])
        if features is None or features.settings != stored["features"]:
            raise UsageError(f"needs features that vishwatch does not produce, {stored['features']}: train it again")
        platt = stored["calibration"]
        calibration = Calibration(_parse_number(platt, "slope", greater_than=0), _parse_number(platt, "offset"))
        thresholds = replace(_parse_thresholds(stored["thresholds"], version), sensitivity=sensitivity)
        return cls(str(stored["name"]), features, calibration, thresholds, stored["trained_on"])


def _serialize_alert_rule(rule: AlertRule) -> dict[str, float]:
    return {
        "evidence_above": rule.evidence_above,
        "most_gain_per_s": rule.max_gain_per_s,
        "most_loss_per_s": rule.max_loss_per_s,
        "alert_evidence": rule.alert_evidence,
        "rooms_only": rule.far_field_only,
    }


def _parse_alert_rule(stored: dict[str, Any]) -> AlertRule:
    return AlertRule(
        _parse_number(stored, "evidence_above"),
        _parse_number(stored, "most_gain_per_s", greater_than=0),
        _parse_number(stored, "most_loss_per_s", minimum=0),
        _parse_number(stored, "alert_evidence", greater_than=0),
        bool(stored.get("rooms_only")),
    )


def _serialize_change_rule(rule: ChangeRule) -> dict[str, float]:
    return {
        "reference_log_odds": rule.reference_log_odds,
        "min_log_odds": rule.min_log_odds,
        "max_log_odds": rule.max_log_odds,
        "scale_s": rule.scale_s,
    }


def _parse_change_rule(stored: dict[str, Any]) -> ChangeRule:
    min_log_odds = _parse_number(stored, "min_log_odds")
    # Otherwise the sum would never fall, or never rise.
    reference_log_odds = _parse_number(stored, "reference_log_odds", greater_than=min_log_odds, minimum=0)
    max_log_odds = _parse_number(stored, "max_log_odds", greater_than=reference_log_odds)
    return ChangeRule(reference_log_odds, min_log_odds, max_log_odds, _parse_number(stored, "scale_s", greater_than=0))


def _serialize_call_rule(rule: CallRule) -> dict[str, object]:
    return {
        "levels": {
            sensitivity: {"caution_above": levels.caution_above, "alert_above": levels.alert_above}
            for sensitivity, levels in rule.levels.items()
        },
        "narrowband_gain": rule.narrowband_gain,
        "far_field_gain": rule.far_field_gain,
        "change_rules": [*map(_serialize_change_rule, rule.change_rules)],
        "prior_s": rule.prior_s,
        "min_log_odds": rule.min_log_odds,
        "max_log_odds": rule.max_log_odds,
    }


def _parse_levels(stored: dict[str, Any]) -> Levels:
    caution_above = _parse_number(stored, "caution_above", greater_than=0)
    return Levels(caution_above, _parse_number(stored, "alert_above", minimum=caution_above))


def _parse_call_rule(stored: dict[str, Any], version: int) -> CallRule:
    if version == 3:  # It has one change rule, with the voice test's limits.
        change_rule = stored | {"reference_log_odds": stored["change_above"], "scale_s": stored["change_scale_s"]}
        stored = stored | {"change_rules": [change_rule]}
    min_log_odds = _parse_number(stored, "min_log_odds")
    return CallRule(
        levels={sensitivity: _parse_levels(stored["levels"][sensitivity]) for sensitivity in SENSITIVITIES},
        narrowband_gain=_parse_number(stored, "narrowband_gain", greater_than=0),
        far_field_gain=_parse_number(stored, "far_field_gain", greater_than=0),
        change_rules=tuple(map(_parse_change_rule, stored["change_rules"])),
        prior_s=_parse_number(stored, "prior_s", minimum=0),
        min_log_odds=min_log_odds,
        max_log_odds=_parse_number(stored, "max_log_odds", greater_than=max(min_log_odds, 0)),
    )


def _parse_thresholds(stored: dict[str, Any], version: int) -> Thresholds:
    human_below = _parse_number(stored, "human_below")
    synthetic_above = _parse_number(stored, "synthetic_above", minimum=human_below)
    if version >= 3:
        return Thresholds(human_below, synthetic_above, call_rule=_parse_call_rule(stored["call_rule"], version))
    rules = [stored] if version == 1 else stored["alert_rules"]  # Format 1 has one rule, beside the thresholds.
    return Thresholds(human_below, synthetic_above, tuple(map(_parse_alert_rule, rules)))


def _parse_number(
    stored: dict[str, Any], key: str, *, greater_than: float = -math.inf, minimum: float = -math.inf
) -> float:
    value = stored[key]
    if not math.isfinite(value):
        raise ValueError(f"{key} is {value}")
    if value <= greater_than or value < minimum:
        bound = f"greater than {greater_than}" if value <= greater_than else f"at least {minimum}"
        raise UsageError(f"has `{key}` = {value}, which must be {bound}: calibrate it again")
    return float(value)
