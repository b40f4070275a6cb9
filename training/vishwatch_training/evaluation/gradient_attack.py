"""A gradient attack, by someone who has the model file: faint noise computed to make a voice pass as human."""

import functools
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor

from vishwatch.core import spectrum
from vishwatch.core.spectrum import Floats
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.augment.effects import Effect, compute_rms
from vishwatch_training.networks.export import load_weights
from vishwatch_training.networks.registry import NETWORKS

_STEPS = 8


def build_gradient_attacks(model_path: Path, network_name: str) -> dict[str, Effect]:
    network = NETWORKS[network_name].build_network().eval().requires_grad_(False)
    load_weights(network, model_path)
    weights = {name: weight.numpy() for name, weight in network.state_dict().items()}
    return {
        "gradient, 40 dB down": functools.partial(_run_attack, network_name, weights, 40, None),
        "gradient, 40 dB down, then GSM": functools.partial(_run_attack, network_name, weights, 40, "gsm"),
    }


def compute_log_mel(audio: Tensor) -> Tensor:
    """The core's log-mel frames, with a gradient."""
    frames = audio.unfold(0, spectrum.FFT_SAMPLES, spectrum.STEP_SAMPLES) * torch.from_numpy(spectrum.HANN)
    power = torch.view_as_real(torch.fft.rfft(frames)).square().sum(-1) @ torch.from_numpy(spectrum.BAND_MEANS)
    return (power / power.mean() + spectrum.FLOOR).log()


def _run_attack(
    network_name: str, weights: dict[str, Floats], snr_db: float, codec: str | None, audio: Floats, rng: Generator
) -> Floats:
    """Projected gradient descent. No sample moves by more than `snr_db` below the clip's RMS level."""
    if len(audio) < spectrum.FFT_SAMPLES:
        return audio
    network = NETWORKS[network_name].build_network().eval().requires_grad_(False)
    network.load_state_dict({name: torch.tensor(weight) for name, weight in weights.items()})
    limit, original = compute_rms(audio) * 10 ** (-snr_db / 20), torch.from_numpy(audio)
    change = torch.zeros_like(original, requires_grad=True)
    for _ in range(_STEPS):
        (gradient,) = torch.autograd.grad(network(compute_log_mel(original + change)[None]).sum(), change)
        change.data = (change.data - gradient.sign() * limit / 4).clamp(-limit, limit)
    attacked: Floats = (original + change.data).numpy()
    return transcode(attacked, codec, rng) if codec else attacked
