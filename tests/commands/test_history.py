import csv
import json
import os
import subprocess
import sys

import pytest

from support.history import create_call_events, insert_calls, insert_rows, store_events
from support.programs import parse_json_lines, run_vishwatch
from vishwatch.cli import main


@pytest.fixture
def run_history(tmp_path, capsys):
    def run_command(*flags, directory=tmp_path):
        return main(["history", "--state-dir", str(directory), *flags]), *capsys.readouterr()

    return run_command


def test_the_table_has_local_times_and_alert_ids(tmp_path):
    payload = {"id": "alert-1", "time": "2027-01-10T23:30:00.000Z", "caller": "+15550100", "correct": False}
    insert_rows(tmp_path, [("alert-1", "alert", payload["time"], None, json.dumps(payload))])
    lines = run_vishwatch("history", "--state-dir", tmp_path, env=os.environ | {"TZ": "UTC-2"}).stdout.splitlines()
    assert lines[1].split() == ["2027-01-11", "01:30:00", "-", "-", "-", "+15550100"]
    assert lines[2] == "    ALERT alert-1 at 01:30:00, marked wrong"


def test_only_the_table_is_limited_by_default(tmp_path, run_history):
    insert_calls(tmp_path, 30)
    _, table, note = run_history()
    assert (len(table.splitlines()), "--limit" in note) == (21, True)
    flag_sets = (["--limit", "25"], ["--json"], ["--csv"], ["--json", "--limit", "3"])
    assert [len(run_history(*flags)[1].splitlines()) for flags in flag_sets] == [26, 30, 31, 3]


def test_a_caller_stays_text(tmp_path, run_history):
    caller = '=cmd|"x",\x1b[2J\n\u202e'
    store_events(tmp_path, create_call_events(caller, alert_id="alert-1"))
    outputs = table, csv_text, json_text = [run_history(*flags)[1] for flags in ([], ["--csv"], ["--json"])]
    assert all(line.isprintable() for output in outputs for line in output.splitlines())
    assert len(table.splitlines()) == 3
    (row,) = csv.DictReader(csv_text.splitlines())
    assert (row["caller"], row["alerts"]) == ('\'=cmd|"x",\\x1b[2J\\n\\u202e', "alert-1")
    assert parse_json_lines(json_text)[0]["caller"] == caller


def test_an_absent_store_is_reported_and_not_created(tmp_path, run_history):
    status, output, message = run_history()
    assert (status, output, "no calls are stored" in message) == (0, "", True)
    status, output, message = run_history(directory=tmp_path / "absent")
    assert (status, output, "does not exist" in message) == (1, "", True)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(("content", "expected_status", "expected"), [(b"x" * 999, 1, "corrupt"), (b"", 0, "no calls")])
def test_a_damaged_store_is_left_unchanged(content, expected_status, expected, tmp_path, run_history):
    (tmp_path / "events.sqlite3").write_bytes(content)
    status, output, message = run_history("--json")
    assert (status, output, expected in message) == (expected_status, "", True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_numpy_is_not_imported(tmp_path):
    insert_calls(tmp_path, 1)
    command = [sys.executable, "-X", "importtime", "-m", "vishwatch", "history", "--state-dir", tmp_path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("sqlite3" in imports, "numpy" in imports) == (True, False)
