import json

import onnx
import pytest

from support import ROOT
from support.speech import SYNTHETIC
from vishwatch import Model, VishwatchError, scan_samples
from vishwatch.bundle import FAR_FIELD_MODEL, MODEL_NAMES, VAD_MODEL, get_model_path
from vishwatch.core.decision import AlertRule, Thresholds
from vishwatch.core.evidence import CallRule, ChangeRule, Levels

STORED = ROOT / "tests" / "core" / "stored"  # Never regenerate these: they represent the models that users have.


def save_modified_model(tmp_path, change, path):
    graph = onnx.load(path)
    metadata = json.loads(graph.metadata_props[0].value)
    change(metadata)
    onnx.helper.set_model_props(graph, {"vishwatch": json.dumps(metadata)} if metadata else {})
    onnx.save(graph, tmp_path / "modified.onnx")
    return tmp_path / "modified.onnx"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict.clear, "not a vishwatch model"),
        (lambda metadata: metadata.update(format_version=99), "upgrade vishwatch"),
        (lambda metadata: metadata["features"].update(rate_hz=8_000), "does not produce"),
        (lambda metadata: metadata.update(features=Model.load("fft").metadata.features.settings), "does not fit"),
        (lambda metadata: metadata["thresholds"].update(human_below=float("nan")), "damaged"),
        (lambda metadata: metadata["thresholds"]["alert_rules"][0].update(alert_evidence=float("nan")), "damaged"),
        (lambda metadata: metadata["calibration"].update(slope=-1), "`slope` = -1, which must be greater than 0"),
        (lambda metadata: metadata["calibration"].update(slope=0), "`slope`"),
        (lambda metadata: metadata["thresholds"].update(human_below=9), "`synthetic_above` .* at least 9"),
        (lambda metadata: metadata["thresholds"]["alert_rules"][0].update(alert_evidence=0), "`alert_evidence`"),
        (lambda metadata: metadata["thresholds"]["alert_rules"][1].update(most_gain_per_s=0), "`most_gain_per_s`"),
        (lambda metadata: metadata["thresholds"]["alert_rules"][0].update(most_loss_per_s=-1), "`most_loss_per_s`"),
    ],
)
def test_a_foreign_or_mismatched_model_is_refused(tmp_path, change, cause):
    with pytest.raises(VishwatchError, match=cause):
        Model.load(save_modified_model(tmp_path, change, STORED / "format-2-cnn.onnx"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rule: rule["levels"].pop("high"), "damaged"),
        (lambda rule: rule["levels"]["low"].update(alert_above=1), "`alert_above` = 1, which must be at least 1.5"),
        (lambda rule: rule["levels"]["normal"].update(caution_above=0), "`caution_above`"),
        (lambda rule: rule["change_rules"][0].update(scale_s=0), "`scale_s`"),
        (lambda rule: rule["change_rules"][1].update(min_log_odds=3), "`reference_log_odds`"),
        (lambda rule: rule.update(far_field_gain=float("nan")), "damaged"),
        (lambda rule: rule.update(prior_s=-1), "`prior_s`"),
        (lambda rule: rule.update(max_log_odds=-1), "`max_log_odds`"),
    ],
)
def test_an_invalid_call_rule_is_refused(tmp_path, change, cause):
    path = STORED / "format-4-cnn.onnx"
    with pytest.raises(VishwatchError, match=cause):
        Model.load(save_modified_model(tmp_path, lambda metadata: change(metadata["thresholds"]["call_rule"]), path))


def test_a_higher_sensitivity_alerts_sooner_and_an_unknown_one_is_refused():
    low, high = (scan_samples(SYNTHETIC, model=Model.load("cnn", sensitivity)) for sensitivity in ("low", "high"))
    assert high.alerts[0] < low.alerts[0]
    with pytest.raises(VishwatchError, match="one of low, normal, high"):
        Model.load("cnn", "highest")


def test_a_model_of_format_2_has_no_cautions_and_ignores_sensitivity(tmp_path):
    thresholds = json.loads(onnx.load(STORED / "format-2-cnn.onnx").metadata_props[0].value)["thresholds"]
    path = save_modified_model(
        tmp_path, lambda metadata: metadata.update(format_version=2, thresholds=thresholds), get_model_path("cnn")
    )
    low, high = (scan_samples(SYNTHETIC, model=Model.load(path, sensitivity)) for sensitivity in ("low", "high"))
    assert low == high
    assert (len(low.alerts), low.cautions) == (1, [])


def test_a_truncated_or_absent_model_is_refused(tmp_path):
    (tmp_path / "cut.onnx").write_bytes(get_model_path("cnn").read_bytes()[:500_000])
    with pytest.raises(VishwatchError, match="damaged"):
        Model.load(tmp_path / "cut.onnx")
    with pytest.raises(VishwatchError, match="one of cnn, hybrid"):
        Model.load("cmn")


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_bundled_models_are_small_and_record_their_training_set(name):
    assert sum(path.stat().st_size for path in (get_model_path(name), VAD_MODEL, FAR_FIELD_MODEL)) < 2_000_000
    assert Model.load(name).metadata.trained_on["clips"]["human"] > 1_000


@pytest.mark.parametrize(
    ("file", "p_synthetic"),
    [("format-1-hybrid.onnx", 0.7550), *((f"format-{version}-cnn.onnx", 0.0348) for version in (1, 2, 3, 4))],
)
def test_stored_models_still_open_and_score_the_same(file, p_synthetic):
    report = scan_samples(SYNTHETIC, model=Model.load(STORED / file))
    assert report.p_synthetic == pytest.approx(p_synthetic, rel=0.05)


@pytest.mark.parametrize("file", ["format-1-hybrid.onnx", "format-1-cnn.onnx"])
def test_a_model_of_format_1_keeps_its_thresholds_and_its_one_alert_rule(file):
    path = STORED / file
    stored = json.loads(onnx.load(path).metadata_props[0].value)["thresholds"]
    rule = AlertRule(
        *(stored[key] for key in ("evidence_above", "most_gain_per_s", "most_loss_per_s", "alert_evidence"))
    )
    assert Model.load(path).metadata.thresholds == Thresholds(stored["human_below"], stored["synthetic_above"], (rule,))


def test_a_model_of_format_2_keeps_both_alert_rules():
    rules = AlertRule(1.5, 4, 0.25, 13), AlertRule(1, 3, 0.5, 7.5, far_field_only=True)
    assert Model.load(STORED / "format-2-cnn.onnx").metadata.thresholds == Thresholds(-2, 3, rules)


def test_a_model_of_format_3_keeps_its_call_rule():
    levels = {"low": Levels(1.5, 3), "normal": Levels(1, 1.5), "high": Levels(0.75, 1.25)}
    rule = CallRule(levels, 1.3, 1.6, (ChangeRule(2, -2, 6, 7.5),), 6, -2, 6)
    assert Model.load(STORED / "format-3-cnn.onnx").metadata.thresholds == Thresholds(-2, 3, call_rule=rule)


@pytest.mark.parametrize("version", [2, 4])
def test_metadata_is_written_with_the_keys_of_its_format(version):
    path = STORED / f"format-{version}-cnn.onnx"
    assert json.loads(Model.load(path).metadata.to_json()) == json.loads(onnx.load(path).metadata_props[0].value)
