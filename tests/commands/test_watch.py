import json
import os
import pty
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from support import wait_until
from support.programs import run_vishwatch
from support.speech import CALL, encode_pcm
from vishwatch.terminal.dashboard import DashboardState
from vishwatch.terminal.live import render_dashboard

FIELDS = ["verdict", "p_synthetic", "offset_s", "latency_ms", "microphone", "time", "input_level_dbfs", "channel"]
FIELDS += ["call_id", "caller", "source", "event", "outputs", "warning", "availability"]
VALUES = (
    st.floats()
    | st.integers()
    | st.text(max_size=5)
    | st.sampled_from([None, [], {"\x1b": "\x1b"}, "ended", "0001-01-01T00:00:00+23:00", "\x1b[2J[/b]"])
)
MESSAGES = st.tuples(
    st.text(max_size=5),
    st.sampled_from(["verdict", "alert", "state", "stats", "call", "last_alert", "availability", "other"]),
    st.dictionaries(st.sampled_from(FIELDS), VALUES),
)


@given(st.lists(MESSAGES, min_size=2, max_size=5))
def test_no_message_breaks_the_view_or_reaches_the_terminal_as_a_control_code(messages):
    dashboard, console = DashboardState(), Console(color_system=None)
    lines = [dashboard.apply_message(*message) for message in messages]
    with console.capture() as output:
        console.print(render_dashboard(dashboard))
    assert all(line.isprintable() for line in lines + output.get().split("\n"))


def test_watch_prints_lines_and_runs_a_command_once_for_each_alert(broker, subscriber, start, tmp_path):
    script = tmp_path / "note.py"
    script.write_text(
        "import os, sys\nprint(os.environ['ALERT_ID'], os.environ['ALERT_TEST'], file=open(sys.argv[1], 'a'))"
    )
    subscriber.client.publish("vishwatch/hall/availability", "online", 1, retain=True)
    watch = start("watch", "--mqtt", broker.url, "--exec", f"{sys.executable} {script} {tmp_path / 'ran'}")
    wait_until(lambda: watch.lines)
    shell_syntax = f"$(touch {tmp_path}/shell)"
    hostile = json.dumps({"id": f"{shell_syntax}\x1b\0", "test": False, "p_synthetic": 10**400, "A=B": 1})
    for payload in (b"\xff\xfe", "[" * 9_000, "null", "x" * 10**6, hostile, hostile):
        subscriber.client.publish("vishwatch/hall/alert", payload, 1).wait_for_publish()
    assert run_vishwatch("run", "--test-alert", "--mqtt", broker.url, "--node", "hall").returncode == 0
    wait_until(lambda: "TEST ALERT" in watch.lines[-1])
    watch.process.terminate()
    assert watch.wait_for_exit() == 0
    test_id = subscriber.messages.wait_for("last_alert")["id"]
    assert sorted((tmp_path / "ran").read_text().splitlines()) == [rf"{shell_syntax}\x1b\x00 false", f"{test_id} true"]
    assert len(watch.lines) == 3
    assert [message.topic for message in subscriber.raw].count("vishwatch/hall/availability") == 1


def test_the_view_shows_calls_and_alerts_in_local_time():
    program = """
from rich.console import Console
from vishwatch.terminal.dashboard import DashboardState
from vishwatch.terminal.live import render_dashboard
dashboard, call = DashboardState(), {"time": "2027-01-10T23:30:00.000Z", "call_id": "1", "caller": "+15550100"}
dashboard.apply_message("hall", "call", call | {"event": "started"})
dashboard.apply_message("hall", "alert", call)
dashboard.apply_message("hall", "last_alert", call)
dashboard.apply_message("hall", "call", call | {"event": "ended", "verdict": "synthetic"})
Console(width=120).print(render_dashboard(dashboard))
"""
    text = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"TZ": "EET-2"}, text=True)
    call, alert = (line.split() for line in text.splitlines() if line.startswith("2027-01-11 01:30:00"))
    assert call[2:] == ["hall", "+15550100", "ended", "synthetic", "ALERT"]
    assert "ALERT:" in alert


@pytest.mark.parametrize("viewer", ["run", "watch"])
def test_a_terminal_gets_the_live_view(viewer, broker, start, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    screen, terminal = pty.openpty()
    output = bytearray()

    def read_screen():
        while b"ALERT: synthetic voice" not in output:
            output.extend(os.read(screen, 65_536))

    threading.Thread(target=read_screen, daemon=True).start()
    node = ["run", "--input", "-", "--node", "hall", "--mqtt", broker.url]
    if viewer == "watch":
        start("watch", "--mqtt", broker.url, stdout=terminal)
    daemon = start(*node, **{"stdout": terminal} if viewer == "run" else {})
    wait_until(lambda: b"hall" in output)
    daemon.write_stdin(encode_pcm(CALL))
    wait_until(lambda: b"ALERT: synthetic voice" in output)
    assert b"Recent alerts" in output
