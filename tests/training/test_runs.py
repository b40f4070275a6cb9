import json
import re
from functools import partial

import numpy as np
import onnx
import pytest
import torch

from support import ROOT
from support.programs import parse_json_lines, run_vishwatch
from support.speech import HUMAN, SYNTHETIC, save_audio
from vishwatch import Model, scan_samples
from vishwatch.bundle import SAMPLE_CALL, get_model_path
from vishwatch.core import features
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power
from vishwatch.errors import UsageError
from vishwatch_training.commands import fit
from vishwatch_training.data.clips import Clip
from vishwatch_training.networks.cnn import VoiceNetwork
from vishwatch_training.networks.export import load_weights
from vishwatch_training.networks.registry import NETWORKS, Architecture
from vishwatch_training.trainer import pipeline, run_key
from vishwatch_training.trainer.config import FORMAT_VERSION, OptimizerConfig, RunConfig, read_run_file
from vishwatch_training.trainer.network_training import load_teachers

HEADER = 'format_version = 1\n[data]\ninputs = ["clips.csv"]\n'


def write_run_file(directory, text):
    (directory / "run.toml").write_text(text)
    return directory / "run.toml"


class LinearNetwork(torch.nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.hidden, self.head = torch.nn.Linear(40, width), torch.nn.Linear(width, 1)

    def forward(self, frames):
        return self.head(self.hidden(frames).relu().mean(dim=1)).squeeze(1)


def compute_low_bands(audio):
    return compute_log_mel(compute_mel_power(audio))[:, :40]


def test_a_small_fine_tune_keeps_the_thresholds_and_reports_against_its_base(manifest, train, tmp_path, cnn):
    text = f"""{HEADER.replace("clips.csv", str(manifest))}
        [network]\nbase = "cnn"\nfrozen = ["body.0"]
        [optimizer]\nsteps = 4\nlearning_rate = 1e-9\nbatch_size = 16\nnew_examples_per_step = 2
        [validation]\ninterval_steps = 2"""
    printed = train("run", write_run_file(tmp_path, text), "--out", tmp_path / "own.onnx")
    own = Model.load(tmp_path / "own.onnx")
    assert (own.metadata.thresholds, own.metadata.calibration) == (cnn.metadata.thresholds, cnn.metadata.calibration)
    assert "keeping the calibration and thresholds of cnn: validation has 1 human and 1 synthetic" in printed.err
    assert re.search(r"new +base\nEER( +\d+\.\d \(\d/5, \d+\.\d-\d\d\.\d\)){2}", printed.out)
    history = json.loads((tmp_path / "own.onnx.work" / "results.json").read_text())["history"]
    assert [(entry["step"], entry["eer_clean"] < 0.5) for entry in history] == [(2, True), (4, True)]

    shipped, tuned = VoiceNetwork(), VoiceNetwork()
    load_weights(shipped, get_model_path("cnn"))
    load_weights(tuned, tmp_path / "own.onnx")
    assert torch.equal(tuned.head[0].weight, shipped.head[0].weight)  # The default rate would have changed them.
    assert torch.equal(tuned.body[0][1].running_var, shipped.body[0][1].running_var)
    assert not torch.equal(tuned.body[1][1].running_var, shipped.body[1][1].running_var)
    assert scan_samples(HUMAN, model=own).p_synthetic < 0.5 < scan_samples(SYNTHETIC, model=own).p_synthetic
    assert own.metadata.trained_on["fine_tuned"]
    assert b"site-packages" not in (tmp_path / "own.onnx").read_bytes()


def test_a_teacher_must_be_a_network_like_its_student(tmp_path):
    config = read_run_file(write_run_file(tmp_path, f"{HEADER}[loss]\nteachers = {{ hybrid = 1 }}"))
    with pytest.raises(UsageError, match="the teacher hybrid is not a network"):
        pipeline.check_config(config)


def test_teachers_are_found_from_the_run_file_and_give_the_weighted_mean_of_their_logits(tmp_path, cnn):
    graph = onnx.load(get_model_path("cnn"))
    (bias,) = (tensor for tensor in graph.graph.initializer if tensor.name == "network.head.2.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + 4, bias.name))
    onnx.save(graph, tmp_path / "biased.onnx")
    config = read_run_file(write_run_file(tmp_path, f'{HEADER}[loss]\nteachers = {{ cnn = 3, "biased.onnx" = 1 }}'))
    window = compute_log_mel(compute_mel_power(HUMAN[:32_000]))
    logit = load_teachers(config)(torch.from_numpy(window)[None]).item()
    assert cnn.metadata.calibration.apply(logit - 1) == pytest.approx(cnn.predict_log_odds(window), abs=0.2)


def test_alerts_name_the_model_file(tmp_path):
    (tmp_path / "own.onnx").write_bytes(get_model_path("cnn").read_bytes())
    messages = parse_json_lines(
        run_vishwatch("run", "--json", "--input", SAMPLE_CALL, "--model", tmp_path / "own.onnx").stdout
    )
    assert {message["model"] for message in messages if message["type"] == "alert"} == {"own"}


def test_a_registered_network_with_its_own_features_trains_and_is_recalibrated_with_enough_callers(
    manifest, train, tmp_path, monkeypatch
):
    feature_set = features.FeatureSet("low_bands", 1.0, 1.0, tuple(map(str, range(40))), {}, (compute_low_bands,))
    monkeypatch.setitem(features.FEATURE_SETS, "low_bands", feature_set)
    monkeypatch.setitem(NETWORKS, "linear", Architecture(LinearNetwork, feature_set))
    monkeypatch.setattr(pipeline, "MIN_CALIBRATION_CALLERS", {"human": 1, "synthetic": 1})
    monkeypatch.setattr(fit, "OptimizerConfig", partial(OptimizerConfig, batch_size=8, new_examples_per_step=1))
    train("fit", manifest, "--model", "linear", "--steps", 2, "--out", tmp_path / "first.onnx")
    options = ["--steps", 2, "--learning-rate", 0.1, "--keep", 0.5, "--out", tmp_path / "second.onnx"]
    assert "keeping" not in train("fit", manifest, "--model", "linear", "--from", tmp_path / "first.onnx", *options).err
    first, second = (Model.load(tmp_path / f"{name}.onnx").metadata for name in ("first", "second"))
    assert (second.name, second.features, second.trained_on["fine_tuned"]) == ("linear", feature_set, True)
    assert (second.calibration, second.thresholds) != (first.calibration, first.thresholds)


def test_a_gate_is_trained_without_metadata(manifest, train, tmp_path):
    text = f"""{HEADER.replace("clips.csv", str(manifest))}
        [network]\nname = "room"
        [optimizer]\nsteps = 1\nbatch_size = 8"""
    train("run", write_run_file(tmp_path, text), "--out", tmp_path / "room.onnx")
    session = open_session((tmp_path / "room.onnx").read_bytes())
    assert session.run(["logits"], {"features": np.zeros((1, 40, 80), np.float32)})[0].shape == (1, 10)
    assert not session.get_modelmeta().custom_metadata_map


def test_an_oversized_network_is_refused_before_any_data_is_read(train, tmp_path, monkeypatch):
    monkeypatch.setitem(NETWORKS, "wide", Architecture(partial(LinearNetwork, 60_000)))
    refusal = train("fit", tmp_path / "absent.csv", "--model", "wide", "--out", tmp_path / "a", status=2).err
    assert "over `max_bytes` = 2,000,000" in refusal


def test_the_run_key_follows_the_configuration_the_audio_the_base_and_the_code(tmp_path, monkeypatch):
    clips, base_path = [Clip(save_audio(tmp_path / "a.wav", HUMAN[:1_000]), "human")], tmp_path / "base.onnx"
    base_path.write_bytes(b"first")

    def compute_key(text=""):
        config = read_run_file(write_run_file(tmp_path, f'{HEADER}[network]\nbase = "base.onnx"\n{text}'))
        return run_key.compute_run_key(clips, config)

    keys = [
        compute_key(),
        compute_key("[augmentation.effects]\nnoise = 0.5"),
        compute_key("[loss]\nlabel_smoothing = 0.1"),
    ]
    assert compute_key("[optimizer]\nsteps = 9") == keys[0]
    for change in (
        lambda: save_audio(clips[0].path, HUMAN[:2_000]),
        lambda: base_path.write_bytes(b"second"),
        lambda: monkeypatch.setattr(run_key, "compute_code_digest", lambda: "edited"),
    ):
        change()
        keys.append(compute_key())
    assert len(set(keys)) == 6


def test_the_documented_run_file_shows_the_defaults(tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "training.md").read_text(), re.DOTALL)[1]
    config = read_run_file(write_run_file(tmp_path, text))
    assert config.data.inputs == (tmp_path / "clips.csv",)
    expected = RunConfig(FORMAT_VERSION, data=config.data, optimizer=OptimizerConfig(40_000, 0.002))
    assert config == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER.replace("format_version = 1", ""), "missing required field `format_version`"),
        (HEADER.replace("= 1", "= 2"), "format_version 2"),
        ("format_version = 1", "names no data"),
        (HEADER + "fakes = {world = 5}", "without `clones`"),
        (HEADER.replace('"clips.csv"', "5"), "`data.inputs[0]`"),
        (HEADER + "[optimizer]\nstep = 5", "unknown field `step`"),
        (HEADER + "[optimizer]\nsteps = 0", "`optimizer.steps`"),
        (HEADER + "[optimizer]\nlearning_rate = nan", "`optimizer.learning_rate`"),
        (HEADER + "[optimizer]\nlearning_rate = 0,001", "line 5"),
        (HEADER + "[optimizer]\nkeep = 0.5", "--from cnn"),
        (HEADER + "[augmentation]\ncodecs = {g723 = 1}", "unknown name 'g723'"),
        (HEADER + "[augmentation]\nconditions = {phone = 0}", "a weight above 0"),
        (HEADER + '[augmentation]\nsuppressors = {gtcrn = "run.toml"}', "is not a model for gtcrn"),
        (HEADER + '[network]\nname = "rnn"', "'rnn' is unknown"),
        (HEADER + '[network]\nbase = "cnn"\nfrozen = ["stem"]', "`frozen` names 'stem'"),
        (HEADER + '[network]\nbase = "fft"', "cannot be fine-tuned from fft"),
    ],
)
def test_an_invalid_run_file_is_refused_with_the_cause(text, cause, train, tmp_path):
    assert cause in train("run", write_run_file(tmp_path, text), "--out", tmp_path / "a", status=2).err


def test_fit_warns_that_steps_do_not_change_boosted_trees(train, tmp_path):
    printed = train("fit", tmp_path / "absent.csv", "--model", "fft", "--steps", 9, "--out", tmp_path / "a", status=2)
    assert "do not change fft" in printed.err


@pytest.mark.parametrize("rate", ["0", "-0.001", "nan", "5", "0,001"])
def test_an_invalid_learning_rate_is_refused(manifest, train, tmp_path, rate):
    assert "such as 0.0007" in train("fit", manifest, "--learning-rate", rate, "--out", tmp_path / "a", status=2).err
