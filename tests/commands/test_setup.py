"""The questions and the files. tests/slow/test_systemd.py covers the service."""

import re
import shutil
import stat
import tomllib

import pytest

from support import ROOT
from support.programs import run_vishwatch
from support.speech import HUMAN, save_audio
from vishwatch.cli import _build_parser
from vishwatch.settings import Settings
from vishwatch.setup.service import list_required_rights


@pytest.fixture
def config(tmp_path):
    (tmp_path / "etc").mkdir()
    return shutil.copy(ROOT / "systemd" / "vishwatch.toml", tmp_path / "etc" / "vishwatch.toml")


def read_files(config):
    return {path.name: path.read_bytes() for path in config.parent.iterdir()}


def test_answers_go_in_the_configuration_and_secrets_beside_it(config, sound):
    sound.plug_microphone()
    answers = ["9", "1", "testmic", "loudspeaker", "ntfy", "", "https://127.0.0.1/s3cret", "1", "", "none"]
    result = run_vishwatch("setup", "--config", config, input="\n".join(answers) + "\n", start_new_session=True)
    assert (result.returncode, "There is no choice 9" in result.stdout) == (0, True)
    expected = {"input": ["testmic"], "warning_output": "loudspeaker", "web": "0.0.0.0:8080"}
    assert tomllib.loads(config.read_text()) == expected
    topic, password = (re.search(pattern, result.stdout)[1] for pattern in (r"private: (\S+)", r"password is (\S+)"))
    secrets = {"notify-urls": f"ntfys://ntfy.sh/{topic}", "heartbeat-url": answers[6], "web-password": password}
    for name, value in secrets.items():
        assert (path := config.with_name(name)).read_text().strip() == value
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_running_it_again_changes_only_what_is_given(config, tmp_path):
    recording = save_audio(tmp_path / "son.flac", HUMAN)
    flags = ["--input", "rtp://127.0.0.1:5004", "--notify", "ntfy://127.0.0.1/a", "--warning-file", recording.name]
    assert run_vishwatch("setup", "--config", config, "--yes", *flags, cwd=tmp_path).returncode == 0
    files = read_files(config)
    assert files[tomllib.loads(config.read_text())["warning_file"]] == recording.read_bytes()
    assert run_vishwatch("setup", "--config", config, input="\n" * 6).returncode == 0
    assert read_files(config) == files
    assert run_vishwatch("setup", "--config", config, "--yes", "--notify", "", "--node", "hall").returncode == 0
    assert read_files(config) == files | {"notify-urls": b"", config.name: files[config.name] + b'node = "hall"\n'}


@pytest.mark.parametrize("flags", [["--yes", "--notify", "not a URL"], ["--yes", "--input", "rtp://"], []])
def test_an_invalid_or_missing_answer_changes_nothing(flags, config):
    files = read_files(config)
    assert run_vishwatch("setup", "--config", config, "--node", "hall", *flags, input="").returncode == 2
    assert read_files(config) == files


def test_the_unit_gains_only_the_rights_that_the_settings_need():
    assert [*list_required_rights(Settings(input=("USB", "rtp://127.0.0.1:5004"), web="0.0.0.0:8080"))] == []
    assert "AmbientCapabilities=CAP_NET_RAW" in list_required_rights(Settings(input=("capture://eth0",)))
    assert "SupplementaryGroups=gpio" in list_required_rights(Settings(gpio_pin=0))


def test_bare_vishwatch_prints_help_and_every_example_parses():
    commands = re.findall(r"(?m)^    (\w+)  ", run_vishwatch().stdout)
    assert {"setup", "run", "scan"} < set(commands)
    for command in commands:
        examples = re.findall(r"(?m)^  vishwatch ([^<>\n]+)", run_vishwatch(command, "--help").stdout)
        assert {_build_parser().parse_args(example.split()).command for example in examples} == {command}
