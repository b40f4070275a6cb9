from dataclasses import replace

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from support.speech import CALL, HUMAN, RATE_HZ, SYNTHETIC
from vishwatch import Detector, Model, VishwatchError, scan_samples
from vishwatch.bundle import MODEL_NAMES
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.evaluation.conditions import apply_condition

MODELS = {name: Model.load(name) for name in MODEL_NAMES}
EXCERPT = CALL[10 * RATE_HZ : int(15.5 * RATE_HZ)]
TIME_S = np.arange(len(HUMAN)) / RATE_HZ
HISS = np.random.default_rng(0).normal(0, 0.05, len(HUMAN))
HUM = sum(np.sin(2 * np.pi * 50 * harmonic * TIME_S) / harmonic for harmonic in range(1, 10))


def compute_scores(name, blocks, rate_hz=RATE_HZ):
    detector = Detector(MODELS[name], rate_hz)
    readings = [reading for block in blocks for reading in detector.feed(block)] + detector.flush()
    scores = {reading.offset_s: reading.judgement.p_synthetic for reading in readings if reading.score}
    assert scores
    return scores


@given(st.sampled_from(MODEL_NAMES), st.sampled_from([8_000, 16_000, 44_100]), st.lists(st.floats(0, 1), max_size=30))
def test_how_a_stream_is_split_into_blocks_makes_no_difference(name, rate_hz, cuts):
    audio = soxr.resample(EXCERPT, RATE_HZ, rate_hz)
    blocks = np.split(audio, sorted(int(cut * len(audio)) for cut in cuts))
    assert compute_scores(name, blocks, rate_hz) == compute_scores(name, [audio], rate_hz)


@given(st.sampled_from(MODEL_NAMES), st.floats(-60, 90), st.floats(-0.5, 0.5))
def test_level_and_dc_offset_make_no_difference(name, gain_db, offset):
    changed = (EXCERPT + offset) * 10 ** (gain_db / 20)
    tolerance = 0.05 if name == "cnn" else 2e-3  # Rounding to 8 bits amplifies any difference to about 0.1 in log-odds.
    assert compute_scores(name, [changed]) == pytest.approx(compute_scores(name, [EXCERPT]), abs=tolerance)


def test_the_two_voices_are_told_apart():
    assert scan_samples(SYNTHETIC).verdict == "synthetic"
    assert scan_samples(HUMAN).p_synthetic < 0.5
    assert len(scan_samples(CALL).alerts) == 1


def test_the_far_field_gain_alerts_sooner_by_speakerphone():
    def scan_alerted_calls(voice, model):
        calls = (apply_condition(voice, "room", Backgrounds(), np.random.default_rng(seed)) for seed in range(12))
        return [report for call in calls if (report := scan_samples(call, model=model)).alerts]

    both, one = MODELS["cnn"], Model.load("cnn")
    thresholds = both.metadata.thresholds
    rule = replace(thresholds.call_rule, far_field_gain=1)
    one.metadata = replace(one.metadata, thresholds=replace(thresholds, call_rule=rule))
    reports = scan_alerted_calls(SYNTHETIC, both)
    after_alert_s = [
        sum(report.duration_s - report.alerts[0] for report in group)
        for group in (reports, scan_alerted_calls(SYNTHETIC, one))
    ]
    assert after_alert_s[0] > after_alert_s[1]
    assert all(report.worst.stretches_s for report in reports)
    assert not scan_alerted_calls(HUMAN, both)


def generate_melody():
    pitches_hz = np.repeat(np.resize([262, 330, 392, 523, 440, 349], len(TIME_S) // 4_000 + 1), 4_000)[: len(TIME_S)]
    return sum(np.sin(2 * np.pi * pitches_hz * n * TIME_S) / n**2 for n in (1, 2, 3)) * np.exp(-8 * (TIME_S % 0.25))


@pytest.mark.parametrize("name", ["cnn", "hybrid"])
@pytest.mark.parametrize(
    "audio", [0 * HISS, 0 * HISS + 0.3, HISS, HUM, generate_melody(), HUMAN[:100], []], ids=range(7)
)
def test_silence_noise_and_music_are_no_speech(name, audio):
    report = scan_samples(audio, model=MODELS[name])
    assert (report.verdict, report.p_synthetic, report.alerts) == ("no_speech", None, [])


@pytest.mark.parametrize("pitch_hz", [110, 220, 440])
@pytest.mark.parametrize("sweeps_per_s", [1.5, 4])
def test_a_siren_is_no_speech(pitch_hz, sweeps_per_s):
    phase = 2 * np.pi * np.cumsum(pitch_hz * (1 + 0.35 * np.sin(2 * np.pi * sweeps_per_s * TIME_S))) / RATE_HZ
    assert scan_samples(sum(np.sin(n * phase) / n for n in range(1, 5_000 // pitch_hz))).verdict == "no_speech"


@pytest.mark.parametrize(
    "degraded",
    [HUMAN + HISS * 6 * (TIME_S % 1 < 0.02), HUMAN + 0.05 * HUM, np.clip(HUMAN * 40, -1, 1)],
    ids=["static", "hum", "clipping"],
)
def test_a_human_on_a_bad_line_raises_no_alert(degraded):
    report = scan_samples(np.tile(degraded, 5))
    assert report.worst.speech_s > 20
    assert not report.alerts


def test_too_little_or_too_noisy_speech_is_uncertain():
    short, noisy = scan_samples(SYNTHETIC[:14_000]).worst, scan_samples(SYNTHETIC[: len(HISS)] + HISS).worst
    assert (short.verdict, short.reason) == ("uncertain", "too_short")
    assert (noisy.verdict, noisy.reason) == ("uncertain", "too_noisy")


def test_a_channel_that_copies_the_first_is_not_judged_again():
    assert len(scan_samples(np.stack([HUMAN, -0.5 * HUMAN], axis=1)).channels) == 1


def test_a_quiet_caller_under_hum_that_both_channels_share_is_judged():
    hum = 0.07 * np.sin(2 * np.pi * 50 * np.arange(len(SYNTHETIC)) / RATE_HZ)
    report = scan_samples(np.stack([hum, hum + 0.015 * SYNTHETIC / np.abs(SYNTHETIC).max()], axis=1))
    assert [channel.verdict for channel in report.channels] == ["no_speech", "synthetic"]


def test_hum_far_above_a_human_does_not_change_the_score():
    hum = 30 * HUMAN.std() * np.sin(2 * np.pi * 60 * TIME_S)
    assert scan_samples(HUMAN + hum).p_synthetic == pytest.approx(scan_samples(HUMAN).p_synthetic, abs=0.05)


def test_a_caller_on_each_channel_raises_an_alert_on_each():
    audio = np.stack([np.pad(SYNTHETIC, (0, 2 * RATE_HZ)), np.pad(SYNTHETIC, (2 * RATE_HZ, 0))], axis=1)
    assert [reading.channel for reading in Detector(MODELS["cnn"]).feed(audio) if reading.alert] == [0, 1]


@pytest.mark.parametrize("delay_samples", [0, 7, 2_000])
def test_an_imperfect_copy_of_one_voice_raises_one_alert(delay_samples):
    imperfect_copy = np.roll(SYNTHETIC, delay_samples) + np.random.default_rng(0).normal(0, 1e-4, len(SYNTHETIC))
    report = scan_samples(np.stack([SYNTHETIC, -0.5 * imperfect_copy], axis=1))
    assert [channel.verdict for channel in report.channels] == ["synthetic"] * 2
    assert len(report.alerts) == 1


def test_an_imperfect_copy_of_one_voice_raises_one_caution():
    imperfect_copy = SYNTHETIC + np.random.default_rng(0).normal(0, 1e-4, len(SYNTHETIC))
    report = scan_samples(np.stack([SYNTHETIC, imperfect_copy], axis=1), model=Model.load("cnn", "low"))
    assert (len(report.channels), len(report.cautions)) == (2, 1)
    assert report.cautions[0] < report.alerts[0]


@pytest.mark.parametrize("human_s", [20, 20.5, 61])
def test_a_short_synthetic_passage_rules_out_human_and_is_located(human_s):
    human = np.resize(HUMAN, int(human_s * RATE_HZ))
    assert scan_samples(human).verdict == "human"
    channel = scan_samples(np.concatenate([human, CALL[14 * RATE_HZ : 17 * RATE_HZ]])).worst
    assert channel.verdict in ("uncertain", "synthetic")
    assert channel.stretches_s == [pytest.approx((human_s, human_s + 3), abs=1.6)]


def test_a_dead_first_channel_hides_nothing():
    assert scan_samples(np.stack([0 * SYNTHETIC, SYNTHETIC], axis=1)).verdict == "synthetic"


def test_no_window_spans_lost_audio():
    detector = Detector(MODELS["cnn"])
    assert not detector.feed(HUMAN[:24_000])
    detector.skip(10)
    assert [reading.offset_s for reading in detector.feed(HUMAN[:40_000])] == [13.5]


@pytest.mark.parametrize(
    ("samples", "rate_hz", "cause"),
    [
        ([0, np.nan], 16_000, "NaN"),
        ([np.inf], 16_000, "infinite"),
        ([0], 16, "rate"),
        (np.ones((2, 999)), 8_000, "shape"),
    ],
)
def test_bad_samples_are_refused(samples, rate_hz, cause):
    with pytest.raises(VishwatchError, match=cause):
        scan_samples(samples, rate_hz)
