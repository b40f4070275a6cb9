import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.speech import HUMAN, RATE_HZ
from vishwatch.core.spectrum import compute_log_mel, compute_mel_power
from vishwatch_training.augment import noises
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.codecs import CODECS, transcode
from vishwatch_training.augment.config import AugmentationConfig, EffectProbabilities
from vishwatch_training.augment.effects import mix_at_snr
from vishwatch_training.augment.pipeline import Augmenter
from vishwatch_training.augment.suppression import mask_noise
from vishwatch_training.evaluation.conditions import apply_condition


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_changes_the_samples_and_keeps_the_speech(codec):
    coded = transcode(HUMAN[:48_000], codec, np.random.default_rng(0))
    envelopes = [audio.reshape(-1, 4_000).std(axis=1) for audio in (HUMAN[:48_000], coded)]
    assert np.corrcoef(envelopes)[0, 1] > 0.7
    assert np.corrcoef(HUMAN[:48_000], coded)[0, 1] < 0.9999
    assert 0.01 < coded.std() < 0.2


@given(st.integers(0, 10**6), st.sampled_from([0, 1]))
def test_augmentation_is_seeded_and_keeps_audio_valid(seed, gain):
    first, second = (Augmenter()(gain * HUMAN[:20_000], np.random.default_rng(seed)) for _ in range(2))
    assert (first.dtype, len(first), np.isfinite(first).all()) == (np.float32, 20_000, True)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("seed", range(5))
def test_a_masked_voice_stays_and_the_noise_in_its_pause_goes(seed):
    rng, speech = np.random.default_rng(seed), np.pad(HUMAN[:32_000], (0, 16_000))
    noisy = mix_at_snr(speech, noises.generate_hiss(len(speech), rng), 20)
    cleaned = mask_noise(speech, noisy, rng)
    assert np.corrcoef(speech, cleaned)[0, 1] > 0.9
    assert cleaned[40_000:].std() < noisy[40_000:].std() / 10


@given(st.sampled_from(noises.GENERATORS), st.integers(0, 2**32))
def test_computed_noise_is_audible_and_of_the_length_asked(compute, seed):
    sound = compute(RATE_HZ, np.random.default_rng(seed))
    assert (sound.shape, sound.dtype) == ((RATE_HZ,), np.float32)
    assert 0 < sound.std() < np.inf


def test_training_runs_amr_without_starting_a_process(monkeypatch):
    transcode(HUMAN[:8_000], "amr", np.random.default_rng(0))  # Locating the library starts one.
    monkeypatch.setattr("subprocess.Popen", None)
    assert transcode(HUMAN[:8_000], "amr", np.random.default_rng(0)).std() > 0.01


def test_a_configured_suppressor_is_applied(halving_model):
    probabilities = dict.fromkeys(EffectProbabilities.__struct_fields__, 0) | {"real_suppressor": 1}
    config = AugmentationConfig(
        {"clean": 1}, suppressors={"gtcrn": halving_model}, effects=EffectProbabilities(**probabilities)
    )
    augmented = Augmenter(config=config)(HUMAN[:32_000], np.random.default_rng(0))
    assert 20 * np.log10(augmented.std()) == pytest.approx(-32, abs=0.1)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("phone", [-6.51, -7.05, -6.74, -5.54, -7.11]), ("room", [-4.6, -5.43, -3.72, -3.43, -3.43])],
)
def test_the_evaluation_conditions_are_frozen(condition, expected):
    """A change here makes published figures incomparable. The seeds cover the five codecs."""
    versions = (
        apply_condition(HUMAN[:32_000], condition, Backgrounds(), np.random.default_rng(seed))
        for seed in (0, 1, 2, 4, 9)
    )
    assert [compute_log_mel(compute_mel_power(audio)).mean() for audio in versions] == pytest.approx(expected, abs=0.03)
