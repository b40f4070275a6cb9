import pytest

from vishwatch import VishwatchError
from vishwatch_training.data.corpora import read_clips
from vishwatch_training.data.csv_reader import CsvReader
from vishwatch_training.data.tables import read_table

CLEAN = "path,label,speaker\nZoé/a.wav,human,Zoé\nb.wav,synthetic,\n"


def write_csv(tmp_path, text, encoding="utf-8"):
    (tmp_path / "input.csv").write_text(text, encoding, newline="")
    return tmp_path / "input.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\nMy clips, 2026;;\n\n" + CLEAN.replace(",", ";"), "cp1252"),
        (CLEAN.replace("\n", "\n,,\n\n"), "utf-8"),
        (' File name , LABEL,Speaker,\n"Zoé\\a.wav", Bona-fide ,Zoé,\nb.wav,SPOOF', "utf-8"),
        (CLEAN.replace("human", "real").replace("synthetic", "Fake").replace("\n", "\r"), "utf-8"),
    ],
)
def test_a_manifest_as_people_save_it_gives_the_clean_result(text, encoding, tmp_path):
    clean = read_clips(write_csv(tmp_path, CLEAN))
    assert [(clip.path, clip.label) for clip in clean] == [
        (tmp_path / "Zoé/a.wav", "human"),
        (tmp_path / "b.wav", "synthetic"),
    ]
    assert read_clips(write_csv(tmp_path, text, encoding)) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no `label` column"),
        ("path,kind\na.wav,human", "no `label` column"),
        ("speaker,label\nZoé,human", "no `path` column"),
        ("path,label\n\na.wav,1", "line 3 has the unknown label '1'"),
        ("path,label,Label\na.wav,human,fake", "'label' twice"),
        ("path,label\na,b.wav,human", "line 2 has more cells"),
        ('label,path\nhuman,"a.wav\nfake,b.wav\n', "unclosed quote"),
    ],
)
def test_a_broken_manifest_names_the_cause(text, cause, tmp_path):
    with pytest.raises(VishwatchError, match=cause):
        read_clips(write_csv(tmp_path, text))


def test_common_column_names_are_read_and_others_are_named(tmp_path, caplog):
    (clip,) = read_clips(
        write_csv(tmp_path, "path,label,Speaker ID,dataset,subset,accent\na.wav,human,7,vctk,dev,Irish")
    )
    assert (clip.speaker, clip.source, clip.split) == ("7", "vctk", "validation")
    assert caplog.messages[-1].endswith("not read: accent")
    (clip,) = read_clips(write_csv(tmp_path, "path,label,speaker_id,dataset,repo,subset\na.wav,human,7,a,b,clean-100"))
    assert (clip.speaker, clip.source, clip.split) == ("7", "b", "")
    assert caplog.messages[-1].endswith("not read: dataset, subset")


def test_a_few_chinese_letters_are_not_taken_for_another_encoding(tmp_path):
    rows = "".join(f"{index}.wav,human,{index * 1.234567}\n" for index in range(40))
    assert (
        read_clips(write_csv(tmp_path, f"path,label,seconds\n干惑钢渤.wav,fake,1\n{rows}"))[0].path.stem == "干惑钢渤"
    )


def test_tables_with_other_spellings_and_decimal_commas_agree(tmp_path):
    first = read_table(CsvReader(write_csv(tmp_path, "mfcc_0,mfcc_1,spectral_centroid,label\n1.5,-2e-1,900,real")))
    second = read_table(CsvReader(write_csv(tmp_path, "\n;centroid;MFCC2;MFCC1;Note;Label\n0;900;-0,2;1,5;Fine.;real")))
    assert first.columns == second.columns
    assert first.values.tolist() == second.values.tolist() == [[1.5, -0.2, 900]]
    assert list(first.feature_sets) == ["mfcc", "other_columns", "all_columns"]


@pytest.mark.parametrize(
    ("cell", "cause"), [("1,234", "mixes points and commas"), ("", "not a number"), ("nan", "not a")]
)
def test_a_doubtful_number_is_refused(cell, cause, tmp_path):
    with pytest.raises(VishwatchError, match=f"line 3 .*{cause}"):
        read_table(CsvReader(write_csv(tmp_path, f"mfcc1;label\n1.5;real\n{cell};fake")))
