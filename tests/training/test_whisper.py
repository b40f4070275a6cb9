"""The Whisper networks."""

import librosa
import numpy as np
import torch
from huggingface_hub import constants

from support.speech import HUMAN, RATE_HZ
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power
from vishwatch_training.augment.effects import scale_to_level
from vishwatch_training.networks.registry import NETWORKS
from vishwatch_training.networks.whisper import WhisperNetwork

SPEECH = scale_to_level(HUMAN[: 2 * RATE_HZ], -26)
FEATURES = torch.from_numpy(compute_log_mel(compute_mel_power(SPEECH)))[None]


def test_converted_features_match_those_that_whisper_was_trained_on():
    # The offset centers librosa's frames of 400 samples in ours of 512.
    power = librosa.feature.melspectrogram(
        y=SPEECH[56:], sr=RATE_HZ, n_fft=400, hop_length=160, center=False, n_mels=80
    )
    log_power = np.log10(power + 1e-10)[:, : FEATURES.shape[1]]
    expected = (np.maximum(log_power, log_power.max() - 8) + 4) / 4
    converted = WhisperNetwork(64, 1).convert_features(FEATURES)[0].numpy()
    assert np.sqrt(np.mean((converted - expected) ** 2)) < 0.2 * expected.std()


def test_a_run_starts_from_the_published_encoder(monkeypatch):
    # A socket cannot wait as long as HF_HUB_ETAG_TIMEOUT may ask.
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, 300))
    architecture = NETWORKS["whisper-tiny"]
    first, second = architecture.build_network(), architecture.build_network()
    for network in (first, second):
        architecture.load_pretrained(network)
    torch.testing.assert_close(first.layers.state_dict(), second.layers.state_dict(), rtol=0, atol=0)
    assert not torch.equal(first.head[1].weight, second.head[1].weight)
    torch.testing.assert_close(first.embed_positions.weight[:, 0], torch.arange(200.0).sin(), rtol=0, atol=1e-3)
