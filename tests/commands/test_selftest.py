import json

import numpy as np

from support import wait_until
from support.broker import find_free_port
from support.programs import run_vishwatch
from support.service import read_stored
from support.speech import RATE_HZ, save_audio


def test_without_a_daemon_it_fails_even_after_one_was_killed(start, tmp_path):
    daemon = start("run", "--input", "-", "--json", "--state-dir", tmp_path)
    daemon.messages.wait_for("state")
    daemon.kill()
    result = run_vishwatch("selftest", "--state-dir", tmp_path)
    assert (result.returncode, "no daemon is running" in result.stderr) == (1, True)


def test_every_link_gets_a_marked_test_in_under_120_mb(sound, http_server, start, tmp_path):
    sound.plug_microphone()
    sound.play_file(save_audio(tmp_path / "room.wav", np.random.default_rng(0).normal(0, 0.002, 90 * RATE_HZ)))
    (tmp_path / "password").write_text("long enough")
    state = ["--state-dir", tmp_path / ("long" * 30)]
    outputs = ["--warning-output", "loudspeaker", "--notify", f"ntfy://{http_server.address}/a", "--json"]
    page = ["--web", f"127.0.0.1:{find_free_port()}", "--web-password-file", tmp_path / "password"]
    daemon = start("run", "--input", "testmic", *state, *outputs, *page)
    daemon.messages.wait_for("state", microphone="ok")
    result = run_vishwatch("selftest", "--json", *state)
    links = ["input testmic", "detector", "stdout", "speaker", "notify-1", "web", "store"]
    assert (result.returncode, json.loads(result.stdout)["links"]) == (0, dict.fromkeys(links))
    assert [request.headers["Title"] for request in http_server.accepted] == ["Test: possible scam call"]
    assert [payload["test"] for kind, payload in daemon.messages if kind in ("call", "alert", "verdict")] == [True] * 3
    assert daemon.read_status("VmHWM") * 1_024 < 120e6


def test_each_broken_link_is_named_and_the_test_is_not_sent_later(broker, http_server, start, tmp_path):
    http_server.respond = lambda _: (404, {})
    outputs = ["--mqtt", broker.url, "--notify", f"http://{http_server.address}/", "--exec", "false", "--gpio-pin", 17]
    daemon = start("run", "--input", "-", "--json", "--node", "hall", "--state-dir", tmp_path, *outputs)
    daemon.messages.wait_for("state")
    result = run_vishwatch("selftest", "--state-dir", tmp_path)
    lines = result.stdout.splitlines()
    assert result.returncode == 1
    assert [line[6:] for line in lines if line.startswith("ok")] == ["detector", "stdout", "store"]
    for cause in (
        "stdin: it is missing",
        "nobody subscribes",
        "answered 404",
        "exit status 1",
        "GPIO 17 cannot be opened",
    ):
        assert any(line.startswith("FAIL") and cause in line for line in lines)
    wait_until(lambda: not read_stored(tmp_path, "deliveries"))
