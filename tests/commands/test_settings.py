import sys
from argparse import Namespace

import pytest

from support import ROOT
from support.programs import run_vishwatch
from vishwatch import settings
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.cli import main
from vishwatch.mqtt import topics


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    text = 'node = "file"\r\ninput = 2\r\nmodel = "own.onnx"\r\npcm_rate_hz = 8000\r\nhome_assistant = false\r\n'
    (tmp_path / "v.toml").write_text(text, encoding="utf-8-sig")
    monkeypatch.setenv("VISHWATCH_NODE", "variable")
    monkeypatch.setenv("VISHWATCH_PCM_RATE_HZ", "48000")
    loaded = settings.load_settings(Namespace(config=str(tmp_path / "v.toml"), node="flag"))
    assert loaded == settings.Settings(
        ("2",), str(tmp_path / "own.onnx"), node="flag", pcm_rate_hz=48_000, home_assistant=False
    )


def test_recordings_in_the_file_are_found_from_its_directory(tmp_path):
    (tmp_path / "voicemail").touch()
    (tmp_path / "v.toml").write_text('input = ["call.flac", "voicemail", "USB", "-"]')
    loaded = settings.load_settings(Namespace(config=str(tmp_path / "v.toml")))
    assert loaded.input == (str(tmp_path / "call.flac"), str(tmp_path / "voicemail"), "USB", "-")


def test_every_line_of_the_example_is_a_setting(tmp_path):
    example = (ROOT / "systemd" / "vishwatch.toml").read_text().splitlines()
    (tmp_path / "v.toml").write_text("\n".join(line.removeprefix("#") for line in example if " = " in line))
    assert settings.load_settings(Namespace(config=str(tmp_path / "v.toml"))).node == "hallway"


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in settings._FIELDS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        ("--node a/b", "", "node name"),
        ("--node a+b", "", "node name"),
        ("--node #", "", "node name"),
        ("--mqtt http://127.0.0.1", "", "mqtt://[user@]host"),
        ("--mqtt mqtt://127.0.0.1:99999", "", "mqtt://[user@]host"),
        ("--mqtt 127.0.0.1", "", "mqtt://[user@]host"),
        ("--mqtt mqtt://me:hunter2@127.0.0.1:1", "", "--mqtt-password-file"),
        ("--mqt=mqtt://me:hunter2@127.0.0.1:1", "", "unrecognized"),
        ("--mqtt mqtt://127.0.0.1:1 --mqtt-ca-file ca.pem", "", "write mqtts://"),
        ("--mqtt mqtts://127.0.0.1:1 --mqtt-ca-file absent.pem", "", "absent.pem"),
        ("--mqtt mqtt://127.0.0.1:1", 'mqtt_password = "hunter2"', "has no user"),
        ("--model absent.onnx", "", "is not a file"),
        ("--pcm-rate-hz 16k", "", "whole number"),
        ("", 'modle = "cnn"', "did you mean `model`"),
        ("", "node = hallway", "not valid TOML"),
        ("", "json = True", "Write `json = true`"),
        ("", "home_assistant = no # off\r\n", "Write `home_assistant = false`"),
        ("--input - --input -", "", "twice"),
        ("--history-days=-1", "", "whole number from 0"),
        ("", '[mqtt]\npassword = "hunter2"', "[section]"),
    ],
)
def test_an_invalid_setting_gets_one_line_and_status_2(arguments, config, cause, tmp_path, capsys):
    (tmp_path / "v.toml").write_text(config)
    status = main(["run", "--input", str(SAMPLE_CALL), "--config", str(tmp_path / "v.toml"), *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 2
    assert cause in line
    assert "hunter2" not in line


def test_an_unknown_variable_suggests_the_nearest(monkeypatch, capsys):
    monkeypatch.setenv("VISHWATCH_MQT", "mqtt://127.0.0.1:1")
    assert main(["run"]) == 2
    assert "did you mean `VISHWATCH_MQTT`" in capsys.readouterr().err


def test_a_mistyped_recording_is_not_waited_for():
    result = run_vishwatch("run", "--input", "cal.wav")
    assert (result.returncode, result.stderr) == (1, "vishwatch: cal.wav: no such file or directory\n")


def test_without_portaudio_the_message_names_the_package(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    assert main(["run"]) == 2
    assert "apt install libportaudio2" in capsys.readouterr().err


def test_two_hosts_called_raspberrypi_get_different_and_stable_names(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "raspberrypi")
    monkeypatch.setattr(topics, "_MACHINE_ID_PATHS", [tmp_path / "machine-id", tmp_path / "serial"])
    (tmp_path / "machine-id").write_text("from one cloned card")
    names = []
    for serial in ("1", "2", "1"):
        (tmp_path / "serial").write_text(serial)
        names.append(topics.resolve_node_name(""))
    assert names[0] == names[2] != names[1]
    assert names[0].startswith("raspberrypi-")
