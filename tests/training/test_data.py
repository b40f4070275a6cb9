from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

from support.speech import HUMAN, RATE_HZ, save_audio
from vishwatch import bundle
from vishwatch_training.augment.backgrounds import Backgrounds
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.baseline.protocol import extract_first_second_table
from vishwatch_training.data import splits, workers
from vishwatch_training.data.audit import audit_clips
from vishwatch_training.data.clips import Clip
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.weights import compute_sampling_weights
from vishwatch_training.data.workers import Workers
from vishwatch_training.evaluation.metrics import compute_eer, compute_poisson_upper_bound

processed_lengths = []


def record_length(audio, _rng):
    processed_lengths.append(len(audio))
    return len(audio)


@given(st.integers(0, 999), st.integers(3, 12))
def test_no_source_is_on_both_sides_of_a_split(seed, sources):
    rng = np.random.default_rng(seed)
    clips = [Clip(Path(str(n)), ("human", "synthetic")[n % 2], f"s{rng.integers(sources)}") for n in range(200)]
    divided = splits.hold_out_split(clips, "test", seed)
    trained, tested = ({clip.source for clip in splits.select_split(divided, side)} for side in ("train", "test"))
    assert trained and tested and not trained & tested


def test_a_large_source_does_not_outweigh_a_small_one():
    clips = [Clip(Path(), "human", "large")] * 100 + [Clip(Path(), "human", "small"), Clip(Path(), "synthetic")]
    assert compute_sampling_weights(clips)[-2:] == pytest.approx([1 / (1 + 100 ** (2 / 3)), 1])


def test_equal_error_rate_and_upper_bound():
    rng, synthetic = np.random.default_rng(0), np.arange(200_000) % 2 == 1
    assert compute_eer(synthetic, rng.normal(2.0 * synthetic)) == pytest.approx(0.1587, abs=0.003)
    assert compute_eer(synthetic, np.zeros(len(synthetic))) == 0.5
    assert compute_eer(synthetic[1::2], np.zeros(100_000)) is None
    assert compute_poisson_upper_bound(0) == pytest.approx(-np.log(0.05))


def test_work_is_cached_until_a_file_changes_and_bad_clips_are_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(workers, "_CLIPS_PER_CHUNK", 2)
    clips = [Clip(save_audio(tmp_path / f"{n}.wav", HUMAN[: 1_000 + n]), "human") for n in range(4)]
    clips.append(Clip(tmp_path / "absent.wav", "human"))

    def measure_lengths():
        processed_lengths.clear()
        return [result for _, result in Workers(tmp_path / "cache", 1).map_clips(record_length, clips, "", 1)]

    assert measure_lengths() == measure_lengths() == [1_000, 1_001, 1_002, 1_003]
    assert not processed_lengths
    assert caplog.messages[-2:] == [f"skipped {clips[4].path}: no such file or directory", "skipped 1 of 5 clips"]
    save_audio(clips[3].path, HUMAN)
    assert (measure_lengths()[3], processed_lengths) == (RATE_HZ, [1_002, RATE_HZ])
    for gate in ("VAD_MODEL", "FAR_FIELD_MODEL"):
        monkeypatch.setattr(bundle, gate, bundle.get_model_path("fft"))  # Any other file stands for a retrained gate.
        assert measure_lengths() == processed_lengths


def test_a_cached_job_is_run_again_when_its_background_recording_changes(tmp_path):
    clips = [Clip(save_audio(tmp_path / "speech.wav", HUMAN[:4_000]), "human")]

    def mix_with_noise(noise):
        backgrounds = Backgrounds([str(save_audio(tmp_path / "noise.wav", noise))])
        job = partial(backgrounds.add_noise, min_snr_db=0, max_snr_db=0)
        return next(Workers(tmp_path / "cache", 1).map_clips(job, clips, "", 1, seeds=[2]))[1]

    assert not np.array_equal(mix_with_noise(HUMAN[8_000:12_000]), mix_with_noise(HUMAN[20_000:25_000]))


def test_a_dask_cluster_gives_the_same_results(manifest, train, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CLIPS_PER_CHUNK", 16)
    clips = read_clips(manifest)
    local = extract_first_second_table(clips, Workers(jobs=1))
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config("dask"):
            np.testing.assert_allclose(extract_first_second_table(clips, Workers()).values, local.values, 1e-5, 1e-4)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        arguments = ["--models", "fft", "--trials", 1, "--out", tmp_path, "--dask", cluster.scheduler_address]
        assert "±" in train("cross-eval", "--train", manifest, *arguments).out
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > sum(done.values()) > 0


@pytest.mark.parametrize(
    ("cue", "plant_cue"),
    [
        ("duration", lambda audio: audio[:-6_000]),
        ("leading silence", lambda audio: np.append(np.zeros(4_000), audio[4_000:])),
        ("level", lambda audio: audio * 0.1),
        ("bandwidth", lambda audio: np.fft.irfft(np.fft.rfft(audio) * (np.fft.rfftfreq(len(audio)) < 0.1))),
        (None, lambda audio: audio),
    ],
)
def test_the_audit_finds_a_planted_shortcut(cue, plant_cue, tmp_path):
    rng, clips = np.random.default_rng(1), []
    for index in range(60):
        audio = rng.normal(0, rng.uniform(0.05, 0.1), 2 * rng.integers(8_000, 10_000))
        path = save_audio(tmp_path / f"{index}.wav", plant_cue(audio) if index % 2 else audio)
        clips.append(Clip(path, ("human", "synthetic")[index % 2]))
    findings = " ".join(audit_clips(clips, Workers(jobs=1)))
    assert (f"The {cue} alone gives the label" if cue else "No shortcut was found") in findings
    assert "No clip has a `source` or a `speaker`" in findings


def test_the_audit_finds_leaks_and_imbalanced_classes(manifest):
    fake, *humans = [clip for clip in read_clips(manifest)[1:] if clip.label == "human" or clip.path.stem == "1"]
    clips = [replace(clip, speaker="one", split="train") for clip in humans]
    findings = " ".join(
        audit_clips([*clips, replace(clips[0], split="test"), replace(fake, source="own")], Workers(jobs=1))
    )
    for words in ("imbalanced", "source alone", "on both sides of the split: 1", "can cross the split: 1"):
        assert words in findings


@pytest.mark.parametrize(("split", "found"), [("test", "1 of 2 checked"), ("", "2 of 3 checked")])
def test_the_audit_finds_a_copy_that_was_trimmed_and_re_encoded(split, found, tmp_path):
    original, other = HUMAN[:40_000], HUMAN[40_000:]
    copy = transcode(original[300:], "mp3", np.random.default_rng(0))
    clips = [
        Clip(save_audio(tmp_path / "original.wav", original), "human", split=split and "train"),
        Clip(save_audio(tmp_path / "copy.wav", copy), "human", split=split),
        Clip(save_audio(tmp_path / "other.wav", other), "synthetic", split=split),
    ]
    assert any(found in finding for finding in audit_clips(clips, Workers(jobs=1)))


def test_the_audit_finds_an_exact_copy_outside_its_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("vishwatch_training.data.audit._MAX_SAMPLED_CLIPS", 2)
    sounds = np.random.default_rng(0).normal(0, 0.1, (20, RATE_HZ))
    clips = [
        Clip(save_audio(tmp_path / f"{n}.wav", sound), ("human", "synthetic")[n % 2], split="test")
        for n, sound in enumerate(sounds)
    ]
    copied = min({*range(20)} - {int(clip.path.stem) for clip in splits.sample_clips(clips, 2, 0)})
    clips.append(Clip(save_audio(tmp_path / "copy.wav", sounds[copied]), "human", split="train"))
    findings = " ".join(audit_clips(clips, Workers(jobs=1)))
    assert "exact copy that can cross the split: 1." in findings
    assert "checked" not in findings


def test_the_audit_finds_a_row_that_is_listed_twice(manifest):
    clips = [replace(clip, split="") for clip in read_clips(manifest) if clip.path.stem in ("0", "1")]
    once, twice = (" ".join(audit_clips(listed, Workers(jobs=1))) for listed in (clips, [*clips, clips[0]]))
    assert "exact copy" not in once
    assert "exact copy that can cross the split: 1." in twice
