"""The product as users get it: outside the checkout, and without the training libraries."""

import json
import subprocess
import sys
import venv

import pytest

from support import ROOT
from support.speech import SYNTHETIC, save_audio


def run_command(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **{"check": True} | options)


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, with_pip=True)
    return directory / "bin"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_scan_and_run_work_when_installed(origin, bin_directory, tmp_path):
    if origin == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+file://{ROOT}"
    else:
        pytest.skip("this copy is not a git repository")
    run_command(bin_directory / "pip", "uninstall", "--yes", "vishwatch")
    run_command(bin_directory / "pip", "install", "--no-compile", source)
    assert "scikit-learn" not in run_command(bin_directory / "pip", "list").stdout
    (call,) = bin_directory.parent.rglob("bundled/samples/call.flac")
    assert [*call.parents[1].glob("systemd/vishwatch.service")]

    assert (
        json.loads(run_command(bin_directory / "vishwatch", "scan", "--json", call, cwd=tmp_path).stdout)["verdict"]
        == "synthetic"
    )
    assert "ALERT" in run_command(bin_directory / "vishwatch", "run", "--input", call, cwd=tmp_path).stdout
    refused = run_command(bin_directory / "vishwatch-train", "compare", tmp_path, "--out", tmp_path, check=False)
    assert (refused.returncode, "[train]" in refused.stderr) == (2, True)


def test_the_installed_command_takes_a_microphone_to_mqtt(bin_directory, sound, broker, subscriber, start, tmp_path):
    if not (bin_directory / "vishwatch").exists():
        run_command(bin_directory / "pip", "install", "--no-compile", ROOT)
    sound.plug_microphone()
    start("run", "--input", "testmic", "--mqtt", broker.url, program=[bin_directory / "vishwatch"], cwd=tmp_path)
    subscriber.messages.wait_for("state", microphone="silent")
    sound.play_file(save_audio(tmp_path / "scam.wav", SYNTHETIC))
    assert subscriber.messages.wait_for("alert")["call_id"] == subscriber.messages.wait_for("call")["call_id"]
