import csv
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from support import ROOT
from support.speech import HUMAN, SYNTHETIC
from vishwatch import Model
from vishwatch_training.augment.codecs import transcode
from vishwatch_training.cli import main
from vishwatch_training.data import workers
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.preparation import fakes
from vishwatch_training.preparation.rules import SHIPPED_RULES, read_rules


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def commit_all(directory):
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add audio"]):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig")])
def test_gather_labels_a_clone_by_its_rules(train, tmp_path, delimiter, encoding):
    clone, speech = tmp_path / "clones" / "lab+demo", np.resize(HUMAN[16_000:48_000], 12 * 16_000)
    clone.mkdir(parents=True)
    soundfile.write(clone / "Alpha_real.wav", np.pad(speech[:48_000], 32_000), 16_000)
    for name in ("Alpha_1", "Alpha_2", "Beta_1", "jingle"):
        soundfile.write(clone / f"{name}.wav", speech, 16_000)
    (clone / "Gamma_1.wav").write_text("a pointer, not audio")
    commit = commit_all(clone)
    rules = (
        "source,commit,split,pattern,label,group,generator,family,language,speaker,pieces,most\n"
        f"lab/demo,{commit},train,_real,Real,studio,,,en,,1,9\n"
        f"lab/demo,{commit},train,^(\\w+)_,synthetic,tts,\\1,unknown,en,,2,1\n"
        f"lab/absent,{commit},train,.,human,studio,,,en,,1,9\n"
    )
    (tmp_path / "rules.csv").write_text(rules.replace(",", delimiter), encoding)
    command = ["gather", "clones", "--rules", "rules.csv", "--out", "out"]

    stderr = train(*command).err
    assert "lab+demo: 5 clips, 1 files unreadable" in stderr
    assert "lab+absent: skipped" in stderr
    clips = read_clips(tmp_path / "out")
    assert sorted(clip.generator for clip in clips) == ["", "alpha", "alpha", "beta", "beta"]
    (human,) = [clip for clip in clips if clip.label == "human"]
    assert soundfile.info(human.path).duration == pytest.approx(3, abs=0.4)
    assert "lab+demo" not in train(*command).err
    assert read_clips(tmp_path / "out") == clips
    (tmp_path / "rules.csv").write_text(rules.replace("studio", "everyday"))
    train(*command)
    assert {clip.group for clip in read_clips(tmp_path / "out")} == {"everyday", "tts"}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("lab/demo,bbb,.,human,,1,9", "another commit"),
        ("lab/demo,aaa,(,human,,1,9", "pattern"),
        ("lab/demo,aaa,.,human,\\1,1,9", "pattern"),
        ("lab/demo,aaa,.,human,,1,all", "whole numbers"),
        ("lab/demo,aaa,,human,,1,9", "no pattern"),
        ("..,aaa,.,human,,1,9", "owner/name"),
    ],
)
def test_gather_names_the_line_of_a_bad_rule(train, tmp_path, rule, cause):
    header = "source,commit,pattern,label,speaker,pieces,most"
    (tmp_path / "rules.csv").write_text(f"{header}\nlab/demo,aaa,.,human,,1,9\n{rule}\n")
    command = ["gather", "clones", "--rules", "rules.csv", "--out", "out"]
    assert re.fullmatch(f"vishwatch-train: rules.csv line 3 .*{cause}.*\n", train(*command, status=2).err)


def test_join_leaves_out_copies_of_held_out_recordings(train, tmp_path):
    tested, validated, fresh = (HUMAN[start : start + 32_000] for start in (0, 24_000, 48_000))
    recordings = {
        "a/tested": (tested, "test"),
        "a/validated": (validated, "validation"),
        "b/fresh": (fresh, "train"),
        "b/tested-again": (tested[555:] / 4, "validation"),
        "b/validated-again": (transcode(validated, "g722", np.random.default_rng(0)), "train"),
    }
    for name, (audio, split) in recordings.items():
        path = tmp_path / f"{name}.wav"
        if not path.parent.exists():
            path.parent.mkdir()
            (path.parent / "manifest.csv").write_text("path,label,split\n")
        soundfile.write(path, audio, 16_000)
        with (path.parent / "manifest.csv").open("a") as manifest:
            print(path.name, "human", split, sep=",", file=manifest)

    train("join", "a", "b", "--out", "all.csv")
    assert {clip.path.stem: clip.split for clip in read_clips(tmp_path / "all.csv")} == {
        "tested": "test",
        "validated": "validation",
        "fresh": "train",
    }


def test_no_rule_trains_on_speech_that_the_shipped_model_holds_out():
    held_out = {row["source"] for row in read_rows(ROOT / "models" / "sources.csv") if row["split"] == "validation"}
    rules = [
        rule for name in ("labels", "pool") for rule in read_rows(SHIPPED_RULES[name]) if rule["label"] != "no_speech"
    ]
    assert {rule["split"] for rule in rules if rule["source"] in held_out} == {"validation"}


def test_no_calibration_or_test_caller_comes_from_a_training_source():
    splits = {(row["source"], row["split"]) for row in read_rows(ROOT / "models" / "sources.csv")}
    rules = [rule for rule in read_rows(SHIPPED_RULES["callers"]) if rule["label"] != "no_speech"]
    assert {rule["split"] for rule in rules} == {"validation", "test"}
    assert {(rule["source"], rule["split"]) for rule in rules} <= splits


@pytest.mark.parametrize("name", ["labels", "pool", "callers"])
def test_the_shipped_rules_are_valid(name):
    assert {*read_rules([Path(name)])} == {rule["source"] for rule in read_rows(SHIPPED_RULES[name])}


def test_one_run_goes_from_clones_to_a_calibrated_model(train, tmp_path):
    rules = "source,commit,split,pattern,label,speaker,pieces,most\n"
    for source_index, split in enumerate(["train", "validation"]):
        (clone := tmp_path / "clones" / f"lab+{split}").mkdir(parents=True)
        for name, voice in (("real", HUMAN), ("fake", SYNTHETIC)):
            for index in range(5):
                soundfile.write(
                    clone / f"{name}_{index}.wav", voice[(5 * source_index + index) * 19_000 :][:24_000], 16_000
                )
        commit = commit_all(clone)
        rules += "".join(f"lab/{split},{commit},{split},^{name},{name},{name},1,9\n" for name in ("real", "fake"))
    (tmp_path / "rules.csv").write_text(rules)
    (tmp_path / "run.toml").write_text("""format_version = 1
        [data]\nclones = "clones"\nrules = ["rules.csv"]\nfakes = {griffin-lim = 2}
        [optimizer]\nsteps = 2\nbatch_size = 4""")

    printed = train("run", "run.toml", "--out", "own.onnx")
    metadata = Model.load(tmp_path / "own.onnx").metadata
    assert (metadata.name, metadata.trained_on["clips"]) == ("cnn", {"human": 5, "synthetic": 7})
    assert [*metadata.thresholds.call_rule.levels] == ["low", "normal", "high"]
    assert "the thresholds are unreliable" in printed.err
    train("prepare", "clones", "--rules", "rules.csv", "--fakes", "griffin-lim=2", "--out", "data")
    assert len(read_clips(tmp_path / "data")) == len(read_clips(tmp_path / "own.onnx.work" / "data")) == 22


@pytest.mark.parametrize(("generator", "group"), [("unit-selection", "edited"), ("griffin-lim", "resynthesis")])
def test_a_resynthesized_fake_keeps_its_speaker_and_language(train, tmp_path, generator, group):
    soundfile.write("a.wav", HUMAN[:32_000], 16_000)
    (tmp_path / "in.csv").write_text("path,label,source,speaker,language\na.wav,human,lab,one,de\n")
    for _ in range(2):
        train("make-fakes", "in.csv", generator, 1, "--out", "out")
    (fake,) = read_clips(tmp_path / "out")
    assert (fake.label, fake.group, fake.source, fake.speaker, fake.language) == (
        "synthetic",
        group,
        "lab",
        "one",
        "de",
    )
    audio = soundfile.read(fake.path)[0]
    assert len(audio) == pytest.approx(32_000, rel=0.05)
    assert abs(np.corrcoef(audio[:30_000], HUMAN[:30_000])[0, 1]) < 0.9


def test_a_tts_fake_has_the_language_of_its_voice(tmp_path, monkeypatch):
    monkeypatch.setattr(fakes, "synthesize_speech", lambda *_: SYNTHETIC[:4_000])
    clips = fakes.generate_fakes([], "espeak-ng", 20, tmp_path)
    assert {clip.language for clip in clips} == {"en", "de", "es"}
    assert all(clip.speaker.startswith(clip.language) for clip in clips)


def test_denoise_shares_chunks_among_processes(tmp_path, halving_model, monkeypatch):
    monkeypatch.setattr(workers, "_CLIPS_PER_CHUNK", 2)
    soundfile.write("a.wav", HUMAN[:4_000], 16_000)
    (tmp_path / "in.csv").write_text("path,label\n" + "a.wav,human\n" * 4)
    assert main(["denoise", "in.csv", "gtcrn", str(halving_model), "--out", "out", "--jobs", "2"]) == 0
    assert len(read_clips(tmp_path / "out")) == 4


def test_denoise_copies_one_split_through_a_suppressor(train, tmp_path, halving_model):
    soundfile.write(tmp_path / "a.wav", HUMAN[:32_000], 16_000)
    (tmp_path / "in.csv").write_text("path,label,source,split\na.wav,human,kept,train\na.wav,human,other,test\n")
    command = ["denoise", "--out", "out", "in.csv", "gtcrn"]

    train(*command, "halving.onnx", "--snr-db", "20", "20")
    (copy,) = read_clips(tmp_path / "out")
    audio = soundfile.read(copy.path)[0]
    assert (copy.label, copy.source, copy.split) == ("human", "kept", "train")
    assert np.corrcoef(audio, HUMAN[:32_000])[0, 1] == pytest.approx(1.01**-0.5, abs=0.002)
    assert 20 * np.log10(audio.std()) == pytest.approx(-32, abs=0.1)
    train(*command, "halving.onnx", "--snr-db", "20", "20", "--seed", "1")
    assert np.corrcoef(audio, soundfile.read(copy.path)[0])[0, 1] < 0.999
    assert sorted(path.name for path in copy.path.parent.iterdir()) == ["0.flac", "manifest.csv"]
    assert "absent.onnx does not exist" in train(*command, "absent.onnx", status=2).err


def test_denoise_joins_each_human_speaker_into_one_call(train, tmp_path, halving_model):
    soundfile.write(tmp_path / "a.wav", HUMAN[:16_000], 16_000)
    soundfile.write(tmp_path / "b.wav", HUMAN[16_000:40_000], 16_000)
    (tmp_path / "in.csv").write_text("path,label,speaker\na.wav,human,one\nb.wav,human,one\nb.wav,synthetic,two\n")
    command = ["denoise", "--out", "out", "in.csv", "gtcrn", "halving.onnx", "--callers"]

    train(*command)
    (copy,) = read_clips(tmp_path / "out")
    assert (copy.label, copy.group, soundfile.info(copy.path).frames) == ("human", "denoised", 40_000)


def test_denoise_keeps_the_end_of_a_clip_that_stops_within_one_of_arnndns_frames(train, tmp_path):
    lines = ["rnnoise-nu model file version 1"]  # With weights of zero, it halves every band.
    for inputs, outputs, gates in [(42, 24, 1), (24, 24, 3), (90, 48, 3), (114, 96, 3), (96, 22, 1), (24, 1, 1)]:
        rows = (inputs, 1) if gates == 1 else (inputs, outputs, 1)
        lines += [f"{inputs} {outputs} 1", *(" ".join("0" * count * outputs * gates) for count in rows)]
    (tmp_path / "halving.rnnn").write_text("\n".join(lines) + "\n")
    soundfile.write(tmp_path / "a.wav", 0.1 * np.sin(np.arange(16_100) / 3), 16_000)
    (tmp_path / "in.csv").write_text("path,label\na.wav,human\n")
    command = ["denoise", "--out", "out", "in.csv", "arnndn", "halving.rnnn"]

    train(*command, "--snr-db", "60", "60")
    audio = soundfile.read(tmp_path / "out" / "0.flac")[0]
    assert len(audio) == 16_100
    assert audio[-100:].std() == pytest.approx(audio[8_000:9_000].std(), rel=0.05)
