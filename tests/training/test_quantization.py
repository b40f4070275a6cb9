"""Exports that compute in 8 bits."""

import numpy as np
import onnx
import pytest
import torch

from support.speech import HUMAN, RATE_HZ, SYNTHETIC
from vishwatch.bundle import get_model_path
from vishwatch.core.runtime import open_session
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.networks.cnn import VoiceNetwork
from vishwatch_training.networks.export import estimate_file_bytes, export_network, load_weights
from vishwatch_training.networks.registry import Architecture
from vishwatch_training.networks.whisper import WhisperNetwork


def build_cnn():
    """With a negative gain and a dead channel, which the shipped weights may lack."""
    network = VoiceNetwork()
    load_weights(network, get_model_path("cnn"))
    network.body[1][1].weight.data[:2] *= torch.tensor([-1, 0])
    return network


def build_whisper():
    network = WhisperNetwork(384, 1)
    network.head[1].weight.data *= 20  # Spreads the scores of an untrained network.
    return network


@pytest.mark.parametrize("build_network", [build_cnn, build_whisper])
def test_a_quantized_file_is_smaller_scores_alike_and_can_be_fine_tuned(build_network, tmp_path):
    torch.manual_seed(0)
    network, loaded, rng = build_network().eval(), build_network().eval(), np.random.default_rng(1)
    graph = export_network(network, Architecture(build_network), is_quantized=True)
    assert graph.ByteSize() < 0.7 * estimate_file_bytes(network)
    onnx.save(graph, tmp_path / "network.onnx")
    for weight in loaded.parameters():
        weight.data.zero_()
    load_weights(loaded, tmp_path / "network.onnx")

    session, logits = open_session(graph.SerializeToString()), []
    for voice in (HUMAN, SYNTHETIC) * 10:
        audio = Augmenter()(voice[rng.integers(8 * RATE_HZ) :][: rng.integers(RATE_HZ // 2, 2 * RATE_HZ)], rng)
        features = torch.from_numpy(compute_log_mel(compute_mel_power(audio)))[None]
        ((human, synthetic),) = session.run(None, {"features": features.numpy()})[0]
        logits.append([network(features).item(), np.log(synthetic / human), loaded(features).item()])
    expected, *others = np.transpose(logits)
    assert all(np.abs(actual - expected).mean() < 0.1 * expected.std() for actual in others)
