"""Miniature trees in the corpora's layouts. Each file's text follows its name; audio files are empty."""

import pytest

from vishwatch import VishwatchError
from vishwatch_training.data.corpora import read_clips

LA19, KEY = "LA/ASVspoof2019_LA_", "notrim eval"
MLAAD_HEADER = (
    "path|original_file|language|is_original_language|duration|training_data|model_name|architecture|transcript"
)
READER = "en_US/by_book/female/judy/book/wavs/a.wav"
CORPORA = {
    "ASVspoof 2019": (
        {
            f"{LA19}cm_protocols/ASVspoof2019.LA.cm.train.trn.txt": "LA_01 LA_T_1 - - bonafide\n",
            f"{LA19}cm_protocols/ASVspoof2019.LA.cm.eval.trl.txt": "LA_02 LA_E_2 - A07 spoof\n\n",
            **dict.fromkeys([f"{LA19}train/flac/LA_T_1.flac", f"{LA19}eval/flac/LA_E_2.flac"], ""),
            f"{LA19}eval/flac/LA_E_enrolment.flac": "",
        },
        ["LA_E_2.flac synthetic A07 LA_02 test", "LA_T_1.flac human LA_01 train"],
    ),
    "ASVspoof 2021 LA": (
        {
            "keys/LA/CM/trial_metadata.txt": f"LA_01 LA_E_1 gsm loc_tx A09 spoof {KEY}\n"
            "LA_01 LA_E_2 gsm loc_tx A09 spoof notrim progress\n",
            "ASVspoof2021_LA_eval/flac/LA_E_1.flac": "",
        },
        ["LA_E_1.flac synthetic A09 LA_01 test"],
    ),
    "ASVspoof 2021 DF": (
        {
            "keys/DF/CM/trial_metadata.txt": f"LA_01 DF_E_1 mp3 asvspoof A09 spoof {KEY} vocoder - - - -\n"
            f"TEF2 DF_E_2 ogg vcc2020 - bonafide {KEY} bonafide - - - -\n",
            "ASVspoof2021_DF_eval_part00/ASVspoof2021_DF_eval/flac/DF_E_1.flac": "",
            "ASVspoof2021_DF_eval_part03/ASVspoof2021_DF_eval/flac/DF_E_2.flac": "",
        },
        ["DF_E_1.flac synthetic A09 LA_01 test", "DF_E_2.flac human TEF2 test"],
    ),
    "ASVspoof 5": (
        {
            "ASVspoof5.train.tsv": "T_01 T_1 F - - - AC1 A02 spoof -\n",
            "ASVspoof5.dev.track_1.tsv": "D_01 D_1 F - - - - bonafide bonafide -\n",  # Its audio is not downloaded.
            "ASVspoof5.eval.track_1.tsv": "E_01 E_1 M C01 3 E_9 - bonafide bonafide -\n",
            **dict.fromkeys(["flac_T/T_1.flac", "flac_E_eval/E_1.flac", "flac_E_eval/E_enrolment.flac"], ""),
        },
        ["T_1.flac synthetic A02 T_01 train", "E_1.flac human E_01 test"],
    ),
    "Fake-or-Real": (
        dict.fromkeys(
            [
                "for-norm/for-norm/training/real/file1.wav",
                "for-norm/for-norm/testing/fake/file1.mp3.wav_16k.wav",
                "for-2sec/for-2seconds/training/real/file1.wav_2sec.wav",
            ],
            "",
        ),
        ["file1.mp3.wav_16k.wav synthetic test", "file1.wav human train"],
    ),
    "In-the-Wild": (
        {
            "release_in_the_wild/meta.csv": "file,speaker,label\n1.wav,Speaker 1,bona-fide\n",
            "release_in_the_wild/1.wav": "",
        },
        ["1.wav human Speaker 1"],
    ),
    "MLAAD and M-AILABS": (
        {
            "MLAAD/fake/en/vits/meta.csv": f'{MLAAD_HEADER}\n./fake/en/vits/f.wav|{READER}|en|True|4|lj|vits|vits|"Oh\n'
            f"./fake/en/vits/g.wav|{READER}|en|True|4|lj|vits|vits|No.\n",
            **dict.fromkeys(["MLAAD/fake/en/vits/f.wav", "MLAAD/fake/en/vits/g.wav", f"M-AILABS/{READER}"], ""),
            "M-AILABS/en_US/by_book/female/judy/book/wavs/._a.wav": "",
        },
        ["f.wav synthetic vits judy", "g.wav synthetic vits judy", "a.wav human judy"],
    ),
    "Voc.v": (
        {
            "voc.v4/protocol.txt": "LA_01 hifigan_LA_T_1 - hifigan spoof\nLA_01 LA_T_1 - - bonafide\n",
            **dict.fromkeys(["voc.v4/scp/train.lst", "voc.v4/wav/hifigan_LA_T_1.wav"], ""),
        },
        ["hifigan_LA_T_1.wav synthetic hifigan LA_01 test"],
    ),
    "WaveFake": (
        dict.fromkeys(
            [
                "generated_audio/jsut_parallel_wavegan/BASIC5000_0001_gen.wav",
                "generated_audio/common_voices_prompts_pwg/gen_0.wav",
                "generated_audio/common_voices_prompts_pwg/generated/gen_0.wav",
            ],
            "",
        ),
        [
            "gen_0.wav synthetic common_voices_prompts_pwg ljspeech test",
            "BASIC5000_0001_gen.wav synthetic jsut_parallel_wavegan jsut test",
        ],
    ),
    "real and fake": (
        dict.fromkeys(["Real/a.WAV", "fake/deep/b.mp3", "fake/notes.txt"], ""),
        ["a.WAV human", "b.mp3 synthetic"],
    ),
}


def create_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(("files", "expected"), CORPORA.values(), ids=CORPORA)
def test_a_corpus_is_read_as_downloaded(files, expected, tmp_path):
    clips = read_clips(create_files(tmp_path, files))
    assert [" ".join(filter(None, (c.path.name, c.label, c.generator, c.speaker, c.split))) for c in clips] == expected
    assert all(clip.path.is_file() for clip in clips)


def test_missing_keys_and_unknown_layouts_are_named(tmp_path):
    with pytest.raises(VishwatchError, match="no clips in a known layout"):
        read_clips(tmp_path)
    with pytest.raises(VishwatchError, match="separate download"):
        read_clips(create_files(tmp_path, {"ASVspoof2021_DF_eval/flac/DF_E_1.flac": ""}))
