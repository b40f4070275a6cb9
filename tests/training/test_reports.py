import csv
import html
import json
import re

import numpy as np
import pytest
from scipy import special

from vishwatch_training.evaluation.metrics import Rate

TITLES = {
    "EER": "eer",
    "Accuracy": "accuracy",
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
    "Synthetic called human": "false_trust",
    "Human called human": "cleared",
    "Human called synthetic": "false_alarms",
    "Noise called synthetic": "noise_alarms",
}


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_terminal_csv_json_and_html_agree_on_every_figure(manifest, train, tmp_path, cnn):
    conditions = ["clean", "room"]
    printed = train("evaluate", manifest, "--out", tmp_path, "--conditions", *conditions).out
    results, page = json.loads((tmp_path / "results.json").read_text()), (tmp_path / "report.html").read_text()
    terminal_rows = [re.split(r" {2,}", line.strip()) for line in printed.splitlines()]
    page_rows = [[*map(html.unescape, re.findall(r"<t[hd]>(.*?)</", row))] for row in re.findall(r"<tr>.*?</tr>", page)]
    csv_rows = {(row["subject"], row["figure"]): row for row in read_rows(tmp_path / "figures.csv")}

    expected_rows = [[name, f"{value:.3f}"] for name, value in results["thresholds"].items()]
    for title, name in TITLES.items():
        expected_rows.append([title])
        for condition, figures in results["conditions"].items():
            cell, interval = f"{100 * figures[name]:.1f}", figures["intervals"].get(name, {})
            assert {key: float(csv_rows[condition, name][key]) for key in ("value", *interval)} == {
                "value": figures[name],
                **interval,
            }
            if name != "f1":
                cell += " ({count}/{total}, {low:.1%}-{high:.1%})".format(**interval).replace("%", "")
            expected_rows[-1].append(cell)
    for condition, figures in results["conditions"].items():
        expected_rows += [
            [*map(clip.get, ("path", "label", "verdict")), f"{clip['p_synthetic']:.3f}"]
            for clip in figures["worst_clips"]
        ]
        scores = read_rows(tmp_path / f"scores-{condition}.csv")
        verdicts = [row["verdict"] for row in scores if row["label"] == "synthetic"]
        assert figures["recall"] == figures["caught"] == verdicts.count("synthetic") / 30
        assert figures["confusion_matrix"][1][1] == verdicts.count("synthetic")
        human_scores = [float(row["p_synthetic"] or 0.5) for row in scores if row["label"] == "human"]
        assert figures["worst_clips"][0]["p_synthetic"] == max(human_scores)
    for row in expected_rows:
        assert row in terminal_rows
        assert row in page_rows

    # At a threshold of 0.5 the recall would differ, so the outputs cannot agree by chance.
    room_fakes = [row for row in read_rows(tmp_path / "scores-room.csv") if row["label"] == "synthetic"]
    assert (
        np.mean([float(row["p_synthetic"] or 0) > 0.5 for row in room_fakes]) > results["conditions"]["room"]["recall"]
    )
    assert results["thresholds"]["synthetic_above_p"] == special.expit(cnn.metadata.thresholds.synthetic_above)
    asvspoof_scores = dict(map(str.split, (tmp_path / "scores-clean.txt").read_text().splitlines()))
    assert np.mean([float(asvspoof_scores[str(index)]) for index in range(0, 60, 2)]) > 0 > float(asvspoof_scores["1"])
    assert results["conditions"]["clean"]["noise_alarms"] == 0


def test_no_errors_in_few_clips_leave_a_wide_interval():
    assert Rate(0, 6).compute_interval() == pytest.approx(
        {"count": 0, "total": 6, "low": 0, "high": 1 - 0.025 ** (1 / 6)}
    )
