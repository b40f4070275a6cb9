"""What users of the release at 9e53c9f stored or wrote. Its model files are tested in core/test_model.py."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from support import ROOT
from support.programs import parse_json_lines, run_vishwatch
from vishwatch.bundle import SAMPLE_CALL

RELEASE = Path(__file__).with_name("9e53c9f")  # Never regenerate these files.


def test_the_python_example_runs():
    command = [sys.executable, RELEASE / "python_example.txt"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert lines[0].startswith("synthetic 0.9")
    assert lines[1:] == ["no_speech", "2.0 no_speech None", "3.5 no_speech None", "5.0 no_speech None"]


def test_the_configuration_works_and_the_outbox_is_migrated(broker, subscriber, tmp_path):
    state_directory = shutil.copytree(RELEASE / "state", tmp_path / "old")
    (stored_path,) = state_directory.glob("outbox/hall/*.json")
    stored_alert = json.loads(stored_path.read_text())
    (torn_path := state_directory / "outbox" / "other" / "000000000001.json").parent.mkdir()
    torn_path.write_text('{"id"')
    arguments = ["--config", RELEASE / "vishwatch.toml", "--mqtt", broker.url, "--state-dir", state_directory]
    assert run_vishwatch("run", *arguments, "--input", "-", input="").returncode == 0
    assert subscriber.messages.wait_for("alert") == stored_alert
    assert [*state_directory.glob("outbox/*/*")] == [torn_path]


def test_an_outbox_file_is_kept_until_its_alert_is_in_the_store(broker, start, tmp_path):
    state_directory = shutil.copytree(RELEASE / "state", tmp_path / "old")
    (state_directory / "events.sqlite3").mkdir()
    broker.stop()
    daemon = start("run", "--input", "-", "--json", "--mqtt", broker.url, "--state-dir", state_directory)
    assert daemon.messages.wait_for("state")["outputs"]["store"] == "failing"
    assert [*state_directory.glob("outbox/hall/*.json")]


@pytest.mark.parametrize("arguments", [["--input", SAMPLE_CALL], ["--test-alert"]])
def test_payloads_validate_against_the_released_and_the_current_schemas(arguments):
    payloads = parse_json_lines(run_vishwatch("run", "--json", *arguments).stdout)
    assert "alert" in [payload["type"] for payload in payloads]
    for payload in payloads:
        file_name = f"{payload.pop('type')}.json".replace("caution", "alert")
        schema = json.loads((ROOT / "docs" / "schemas" / file_name).read_text())
        jsonschema.validate(payload, schema | {"additionalProperties": False})
        if (released_path := RELEASE / "schemas" / file_name).exists():
            jsonschema.validate(payload, json.loads(released_path.read_text()))
