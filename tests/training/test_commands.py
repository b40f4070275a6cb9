import json
from functools import partial

import numpy as np
import onnx
import pytest

from support import SHARED, needs_shared
from support.programs import parse_json_lines, run_vishwatch
from support.speech import HUMAN, SYNTHETIC
from vishwatch import Model, VishwatchError, scan_samples
from vishwatch.bundle import SAMPLE_CALL
from vishwatch_training.baseline import boosting, protocol
from vishwatch_training.baseline.export import export_pipeline
from vishwatch_training.evaluation import cross_dataset
from vishwatch_training.trainer.config import OptimizerConfig


@pytest.fixture(autouse=True)
def shrink_workloads(monkeypatch):
    monkeypatch.setattr(protocol, "_TIMED_PREDICTIONS", 10)
    monkeypatch.setattr(cross_dataset, "OptimizerConfig", partial(OptimizerConfig, batch_size=4))


def read_results(directory):
    return json.loads((directory / "results.json").read_text())


def test_compare_reports_the_protocol_and_exports_a_model_that_runs(manifest, train, tmp_path):
    train("compare", manifest, "--out", tmp_path, "--export")
    results = read_results(tmp_path)
    assert ([*results["models"]], results["grouped_by"]) == (["mfcc", "fft", "hybrid"], "source")
    hybrid = results["models"]["hybrid"]
    (true_negatives, false_positives), (false_negatives, true_positives) = hybrid["confusion_matrix"]
    assert hybrid["accuracy"] == (true_negatives + true_positives) / 60
    assert hybrid["precision"] == true_positives / (true_positives + false_positives)
    assert hybrid["recall"] == true_positives / (true_positives + false_negatives)
    assert np.sum(hybrid["confusion_matrix"]) == hybrid["grouped"]["rows"] == 60
    assert sum(hybrid["feature_importances"].values()) == pytest.approx(1)
    assert results["models"][results["selected"]]["f1"] == max(model["f1"] for model in results["models"].values())
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;=piper" in page
    assert "<svg" in page
    assert "<b>" not in page
    ran = run_vishwatch("run", "--json", "--input", SAMPLE_CALL, "--model", tmp_path / f"{results['selected']}.onnx")
    scores = [message["p_synthetic"] for message in parse_json_lines(ran.stdout) if message["type"] == "verdict"]
    assert min(filter(None, scores)) < 0.5 < max(filter(None, scores))


def test_compare_measures_the_known_accuracy_of_independent_rows(train, tmp_path):
    """The Bayes accuracy for unit Gaussians 2 apart is 0.84. Testing on training rows would give nearly 1."""
    values = np.random.default_rng(0).normal(2 * (np.arange(300) % 2))
    rows = "".join(f"{value},{('real', 'fake')[index % 2]}\n" for index, value in enumerate(values))
    (tmp_path / "table.csv").write_text("mfcc1,label\n" + rows)
    train("compare", tmp_path / "table.csv", "--out", tmp_path)
    assert read_results(tmp_path)["models"]["mfcc"]["accuracy"] == pytest.approx(0.8, abs=0.07)


@needs_shared
def test_the_seed_tables_are_perfect_within_and_chance_across(train, tmp_path):
    train(
        "compare",
        SHARED / "seed/features.csv",
        "--test",
        SHARED / "seed/osr_features.csv",
        "--out",
        tmp_path,
        "--export",
    )
    mfcc = read_results(tmp_path)["models"]["mfcc"]
    assert (mfcc["accuracy"], mfcc["test"]["accuracy"]) == pytest.approx((1, 0.5), abs=0.03)
    assert not [*tmp_path.glob("*.onnx")]


@pytest.mark.parametrize(
    ("rows", "cause"), [("1,real\n" * 9, "no synthetic rows"), ("1,real\n2,fake\n" * 4, "at least 5 of each")]
)
def test_too_little_to_compare_is_named(rows, cause, train, tmp_path):
    (tmp_path / "table.csv").write_text("mfcc1,label\n" + rows)
    assert cause in train("compare", tmp_path / "table.csv", "--out", tmp_path, status=2).err


def test_an_export_matches_scikit_learn_on_crowded_values_or_fails(monkeypatch):
    rng = np.random.default_rng(0)
    rows = (3_000 + rng.integers(0, 40, (400, 3)) * 2.0**-12).astype(np.float32)
    pipeline = boosting.build_classifier().fit(rows.astype(float), rng.integers(2, size=400))
    assert isinstance(export_pipeline(pipeline, rows), onnx.ModelProto)
    monkeypatch.setattr(pipeline, "predict_proba", lambda _: np.full((400, 2), 0.5), raising=False)
    with pytest.raises(VishwatchError, match="differs from scikit-learn"):
        export_pipeline(pipeline, rows)


def test_a_model_fitted_to_random_labels_is_always_uncertain(manifest, train, tmp_path):
    labels = np.random.default_rng(0).permutation(["human", "synthetic"] * 30)
    (tmp_path / "random.csv").write_text(
        "path,label\n" + "".join(f"{manifest.parent}/{index}.flac,{labels[index]}\n" for index in range(60))
    )
    train("fit", tmp_path / "random.csv", "--model", "fft", "--out", tmp_path / "own.onnx")
    model = Model.load(tmp_path / "own.onnx")
    assert {scan_samples(voice, model=model).verdict for voice in (HUMAN, SYNTHETIC)} == {"uncertain"}


def test_cross_eval_takes_a_corpus_that_is_all_fake(manifest, train, tmp_path):
    (tmp_path / "fakes.csv").write_text(
        "path,label\n" + "".join(f"{manifest.parent}/{index}.flac,fake\n" for index in (1, 3, 5))
    )
    options = ["--models", "mfcc", "cnn", "--trials", 2, "--steps", 2, "--out", tmp_path]
    printed = train("cross-eval", "--train", f"own={manifest}", "--test", tmp_path / "fakes.csv", *options)
    table = read_results(tmp_path)["cross_dataset"]
    own, fakes = table["mfcc"]["own"]["own"], table["mfcc"]["own"]["fakes"]
    assert (own["rows"], fakes["rows"], fakes["eer"]) == (10, 3, None)
    by_generator, by_language = own["by_generator"], own["by_language"]
    assert ([*by_generator], by_language) == (["<b>=piper"], {"en": own["accuracy"]})
    assert table["cnn"]["own"]["own"]["eer"] is not None
    assert "±" in printed.out


def test_a_gradient_attack_does_more_harm_than_re_encoding(manifest, train, tmp_path):
    train("evade", manifest, "--out", tmp_path, "--clips", 10)
    attacks = read_results(tmp_path)["attacks"]
    assert attacks["gradient, 40 dB down"]["caught"] < attacks["MP3"]["caught"]
    assert {"recorded noise, 15 dB down", "pitch up 2 semitones"} < set(attacks)


def test_false_alerts_are_counted_by_the_call_and_by_the_hour(manifest, train, tmp_path):
    (tmp_path / "wrong.csv").write_text(
        "path,label\n" + "".join(f"{manifest.parent}/{index}.flac,human\n" for index in range(1, 20, 2))
    )
    train("false-alerts", tmp_path / "wrong.csv", "--out", tmp_path)
    scenarios = read_results(tmp_path)["sensitivities"]["normal"]["human"]
    clean = scenarios["clean"]
    assert (clean["calls"], clean["alerted"], clean["hours"]) == (1, 1, pytest.approx(25 / 3600, rel=0.15))
    assert scenarios["shared clean"]["hours"] == pytest.approx(2 * clean["hours"], rel=0.05)
    assert {"phone", "room", "hd_voice", "packet_loss"} < set(scenarios)


def test_calibrate_gives_a_stored_model_the_call_rule(manifest, train, tmp_path):
    train("calibrate", manifest, "--model", "fft", "--out", tmp_path / "own.onnx")
    assert Model.load("fft").metadata.thresholds.call_rule is None
    assert [*Model.load(tmp_path / "own.onnx").metadata.thresholds.call_rule.levels] == ["low", "normal", "high"]
