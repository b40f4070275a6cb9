import copy
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from support.speech import HUMAN
from vishwatch.bundle import get_model_path
from vishwatch.core import spectrum
from vishwatch.core.features import LOG_MEL
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.data.clips import Clip
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.evaluation import gradient_attack
from vishwatch_training.networks.cnn import VoiceNetwork
from vishwatch_training.networks.export import load_weights
from vishwatch_training.networks.gate import GateNetwork
from vishwatch_training.networks.layers import build_convolution
from vishwatch_training.trainer import loop
from vishwatch_training.trainer.config import LossConfig, OptimizerConfig, RunConfig
from vishwatch_training.trainer.distillation import Teachers
from vishwatch_training.trainer.examples import Example, RoomExamples, SpeechExamples, VoiceExamples
from vishwatch_training.trainer.sam import perturb_weights

FEATURES = spectrum.compute_log_mel(spectrum.compute_mel_power(HUMAN[:32_000]))


class RandomExamples:
    """Positive examples are louder."""

    features, max_frame_count = LOG_MEL, 40

    def __getitem__(self, index):
        return Example(np.random.default_rng(index).normal(index % 2, 1, (40, 80)), np.full(40, index % 2))


def build_trainer(directory, steps, label_smoothing=0.0, teachers=None, **options):
    torch.manual_seed(0)
    optimizer = OptimizerConfig(steps, **{"learning_rate": 0.1, "batch_size": 8, "replay_examples": 100} | options)
    config = RunConfig(1, optimizer=optimizer, loss=LossConfig(label_smoothing))
    return loop.Trainer(GateNetwork(width=8), RandomExamples(), config, directory, teachers)


def train_weights(directory, steps, **options):
    trainer = build_trainer(directory, steps, **options)
    return list(trainer.run_steps()), trainer.build_result().state_dict()


def test_an_interrupted_run_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 3)
    losses, weights = train_weights(tmp_path / "whole", 9)
    assert list(itertools.islice(build_trainer(tmp_path / "interrupted", 9).run_steps(), 8)) == losses[:8]
    resumed_losses, resumed_weights = train_weights(tmp_path / "interrupted", 9)
    assert resumed_losses == losses[6:]
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)


def test_a_lengthened_run_equals_one_that_was_long_from_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_WARM_UP_STEPS", 2)
    losses, weights = train_weights(tmp_path / "long", 20)
    short_losses, _ = train_weights(tmp_path / "lengthened", 10)
    lengthened_losses, lengthened_weights = train_weights(tmp_path / "lengthened", 20)
    assert lengthened_losses == losses[4:]
    torch.testing.assert_close(lengthened_weights, weights, rtol=0, atol=0)
    assert train_weights(tmp_path / "long", 10)[0] == short_losses  # A later checkpoint is not used.


def test_a_checkpoint_of_another_format_is_refused(tmp_path):
    torch.save({"format_version": 2}, tmp_path / "stable.pt")
    with pytest.raises(loop.VishwatchError, match="format version 1"):
        build_trainer(tmp_path, 9)


def test_label_smoothing_bounds_the_loss(tmp_path):
    plain, smoothed = (train_weights(tmp_path / str(value), 30, label_smoothing=value)[0][-1] for value in (0, 0.4))
    assert plain < 0.5 < smoothed  # The entropy of a target of 0.8 is 0.5004.


class InvertedTeacher(torch.nn.Module):
    def forward(self, features):
        return 10 * (0.5 - features[:, ::4].mean(dim=2))


@pytest.mark.parametrize(("teachers", "expected_sign"), [(None, 1), (Teachers([InvertedTeacher()], [1]), -1)])
def test_a_student_follows_its_teacher_against_the_labels(tmp_path, teachers, expected_sign):
    trainer = build_trainer(tmp_path, 30, teachers=teachers)
    list(trainer.run_steps())
    quiet, loud = trainer.build_result().train()(torch.randn(2, 40, 80) + torch.arange(2)[:, None, None]).mean(dim=1)
    assert [quiet.sign(), loud.sign()] == [-expected_sign, expected_sign]


def test_masking_flattens_a_few_adjacent_bands_of_some_windows():
    features = torch.randn(200, 10, 80)
    masked = loop._mask_bands(features, np.random.default_rng(0))
    band_counts = (masked.std(dim=1) < 1e-6).sum(dim=1)
    assert (band_counts.max(), (band_counts > 0).float().mean()) == (11, pytest.approx(0.3, abs=0.1))
    torch.testing.assert_close(masked.mean(dim=1), features.mean(dim=1))


@pytest.mark.parametrize("seed", range(3))
def test_every_clip_is_sampled_in_proportion_to_its_weight(seed):
    clips = [Clip(Path(str(index)), ("human", "synthetic")[index % 2]) for index in range(500)]
    counts = Counter(map(VoiceExamples(clips, RunConfig(1, seed), LOG_MEL).select_clip, range(5_000)))
    assert all(8 <= counts[clip] <= 12 for clip in clips)


def test_keep_interpolates_the_weights_and_recomputes_the_batch_norms(tmp_path):
    torch.manual_seed(0)
    initial = GateNetwork(width=8).state_dict()
    final, blend = (train_weights(tmp_path, 4, keep=keep)[1] for keep in (0, 0.25))
    assert not torch.allclose(initial["head.weight"], final["head.weight"])
    torch.testing.assert_close(blend["head.weight"], 0.25 * initial["head.weight"] + 0.75 * final["head.weight"])
    assert not torch.allclose(blend["body.0.1.running_var"], final["body.0.1.running_var"], rtol=0.01)


def test_perturbed_weights_raise_the_loss_and_only_their_gradients_remain():
    torch.manual_seed(0)
    network, windows = GateNetwork(width=64), torch.randn(4, 40, spectrum.MEL_BANDS)

    def compute_gradients():
        loss = torch.nn.functional.softplus(network(windows)).mean()
        loss.backward()
        return loss.item()

    initial_loss = compute_gradients()
    initial_state = copy.deepcopy(network.state_dict())
    with perturb_weights(network):
        assert network.head.weight.grad is None
        assert compute_gradients() > initial_loss
        gradient = network.head.weight.grad.clone()
    torch.testing.assert_close(network.state_dict(), initial_state, rtol=0, atol=0)
    assert torch.equal(network.head.weight.grad, gradient)


def test_a_sharpness_aware_step_applies_the_gradient_of_the_perturbed_weights(tmp_path, monkeypatch):
    compute_gradients, passes, applied = loop.Trainer._compute_gradients, [], []

    def record_pass(trainer, *batch):
        passes.append((loss := compute_gradients(trainer, *batch), trainer._network.head.weight.grad.clone()))
        return loss

    monkeypatch.setattr(loop.Trainer, "_compute_gradients", record_pass)
    monkeypatch.setattr(loop.MuonAdamW, "step", lambda self, _: applied.append(self._network.head.weight.grad))
    losses, _ = train_weights(tmp_path, 1, sharpness_aware=True)
    (loss, gradient), (perturbed_loss, perturbed_gradient) = passes
    assert losses == [loss]
    assert perturbed_loss > loss
    assert torch.equal(applied[0], perturbed_gradient)
    assert not torch.equal(applied[0], gradient)


def test_room_examples_are_labelled_by_their_condition_alone(manifest, monkeypatch):
    conditions = []
    monkeypatch.setattr(Augmenter, "__call__", lambda _, audio, rng, condition: conditions.append(condition) or audio)
    examples = RoomExamples(read_clips(manifest), RunConfig(1), LOG_MEL)
    targets = [examples[index].targets[0] for index in range(30)]
    assert targets == [condition == "room" for condition in conditions]
    assert set(conditions) == {"clean", "phone", "room"}


def test_speech_examples_have_positive_targets_only_for_speech(manifest):
    examples = SpeechExamples(read_clips(manifest), RunConfig(1), LOG_MEL)
    expected = [examples.select_clip(index).label != "no_speech" for index in range(10)]
    assert [examples[index].targets.any() for index in range(10)] == expected
    assert set(expected) == {True, False}


@pytest.mark.parametrize(("kernel", "dilation"), [((1, 1), 1), ((3, 1), 1), ((3, 1), 8)])
def test_a_temporal_convolution_trains_with_the_function_that_is_exported(kernel, dilation):
    convolution, maps = build_convolution(4, 6, kernel, dilation=dilation)[0], torch.randn(2, 4, 5, 3)
    torch.testing.assert_close(convolution.train()(maps), convolution.eval()(maps))


def test_the_shipped_file_holds_the_network_that_can_be_fine_tuned(cnn):
    network = VoiceNetwork().eval()
    load_weights(network, get_model_path("cnn"))
    expected = cnn.metadata.calibration.apply(network(torch.from_numpy(FEATURES)[None]).item())
    assert cnn.predict_log_odds(FEATURES) == pytest.approx(expected, abs=0.2)
    np.testing.assert_allclose(gradient_attack.compute_log_mel(torch.from_numpy(HUMAN[:32_000])), FEATURES, atol=2e-3)


def test_a_file_without_the_extras_is_fine_tuned_from_the_scores_that_it_gave(tmp_path):
    earlier = onnx.load(get_model_path("cnn"))
    for tensor in [tensor for tensor in earlier.graph.initializer if "extras." in tensor.name]:
        earlier.graph.initializer.remove(tensor)
    onnx.save(earlier, tmp_path / "earlier.onnx")
    network, features = VoiceNetwork().eval(), torch.from_numpy(FEATURES)
    load_weights(network, tmp_path / "earlier.onnx")
    frames = network.body((features - features.mean(dim=0))[None, None])[0, :, :, 0]
    expected = network.head(torch.cat([frames.mean(dim=1), (frames.var(dim=1, correction=0) + 1e-4).sqrt()]))
    assert network(features[None]).item() == pytest.approx(expected.item(), abs=1e-3)
