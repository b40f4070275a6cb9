"""Webhooks, ntfy, Apprise and the heartbeat, against an HTTP server on loopback."""

import contextlib
import itertools
import json
import os
import time
from pathlib import Path

import pytest

from support import wait_until
from support.programs import run_vishwatch
from support.service import create_alert, read_stored
from support.speech import HUMAN, SYNTHETIC, encode_pcm
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.cli import main
from vishwatch.core.verdicts import Verdict
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.daemon.outages import OutageMonitor
from vishwatch.events import Call, OutageEvent, StateEvent, StatsEvent, format_timestamp
from vishwatch.health import InputHealth
from vishwatch.outputs.heartbeat import HeartbeatOutput
from vishwatch.outputs.notification import NotificationOutput
from vishwatch.store.event_store import EventStore


@contextlib.contextmanager
def open_dispatcher(url, directory):
    store = EventStore(directory, "hall", 90)
    yield (dispatcher := Dispatcher([NotificationOutput(url, 1, store)], store))
    dispatcher.close(lambda: True)


def test_an_alert_raised_while_the_webhook_is_down_arrives_after_sigkill(http_server, start, state_directory):
    http_server.respond = lambda _: (503, {})
    arguments = [
        "run",
        "--input",
        "-",
        "--json",
        "--notify",
        f"http://me:s3cret@{http_server.address}/s3cret?key=s3cret",
    ]
    daemon = start(*arguments)
    daemon.write_stdin(encode_pcm(SYNTHETIC))
    alert = daemon.messages.wait_for("alert")
    daemon.messages.wait_for("state", outputs={"stdout": "ok", "notify-1": "failing", "store": "ok"})
    assert b"s3cret" not in Path(f"/proc/{daemon.process.pid}/cmdline").read_bytes()
    daemon.kill()
    assert "answered 503" in daemon.log[0]
    assert "s3cret" not in str([daemon.log, daemon.lines, read_stored(state_directory)])
    http_server.respond = lambda _: (200, {})
    assert run_vishwatch(*arguments, input="").returncode == 0
    (request,) = http_server.accepted
    assert (request.method, request.path, json.loads(request.body)) == (
        "POST",
        "/s3cret?key=s3cret",
        alert | {"type": "alert"},
    )
    assert request.headers["Authorization"] == "Basic bWU6czNjcmV0"


def test_ntfy_gets_a_message_for_people_and_a_burst_is_merged(http_server, tmp_path):
    call = Call("1", "+15550100\r\nTitle: x http://evil.example", "line", is_private=False)
    with open_dispatcher(f"ntfy://{http_server.address}/family", tmp_path) as dispatcher:
        dispatcher.dispatch_event(create_alert("first", call))
        wait_until(lambda: http_server.accepted)
        for index in range(8):
            dispatcher.dispatch_event(create_alert(index))
    single, merged = http_server.accepted
    assert (single.path, single.headers["Title"], single.headers["Priority"]) == ("/family", "Possible scam call", "5")
    assert all(part in single.body for part in ("at hall on", "with +15550100__Title", "99 of 100", "hang up"))
    assert "://" not in single.body
    assert (merged.headers["Title"], "And 3 more" in merged.body) == ("8 possible scam calls", True)


def test_a_rate_limit_is_honoured_even_by_a_new_alert(http_server, tmp_path):
    http_server.respond = lambda _: (429, {"Retry-After": "2"}) if len(http_server.requests) == 1 else (200, {})
    with open_dispatcher(f"http://{http_server.address}/", tmp_path) as dispatcher:
        dispatcher.dispatch_event(create_alert(1))
        wait_until(lambda: http_server.requests)
        dispatcher.dispatch_event(create_alert(2))
        wait_until(lambda: len(http_server.accepted) == 2)
    assert http_server.accepted[0].time_s - http_server.requests[0].time_s >= 2


@pytest.mark.parametrize("response", [(400, {}), (302, {"Location": "/elsewhere"})])
def test_an_event_that_is_rejected_or_redirected_is_kept_and_blocks_no_other(response, http_server, tmp_path):
    http_server.respond = lambda request: response if '"id": "bad"' in request.body else (200, {})
    with open_dispatcher(f"http://{http_server.address}/hook", tmp_path) as dispatcher:
        dispatcher.dispatch_event(create_alert("bad"))
        dispatcher.dispatch_event(create_alert("good"))
        wait_until(lambda: http_server.accepted)
    assert [payload["id"] for payload in read_stored(tmp_path, "deliveries")] == ["bad"]
    assert {request.path for request in http_server.requests} == {"/hook"}


def test_other_schemes_go_through_apprise(http_server):
    assert run_vishwatch("run", "--input", SAMPLE_CALL, "--notify", f"json://{http_server.address}/a").returncode == 0
    assert json.loads(http_server.accepted[0].body)["title"] == "Possible scam call"


@pytest.mark.parametrize("url", ["s3cret", "ntfy://s3cret", "https://:s3cret@/", "s3cret://x/y"])
def test_an_invalid_url_is_refused_without_being_repeated(url, capsys):
    assert main(["run", "--input", str(SAMPLE_CALL), "--notify", url]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert ("notify" in line, "s3cret" in line) == (True, False)


def test_a_deaf_input_is_reported_once_after_ten_minutes_across_restarts_and_so_is_its_recovery(tmp_path, monkeypatch):
    now_s = 0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    monkeypatch.setattr(time, "time", lambda: 2e9 + now_s)
    events = []
    # It works for a moment at 300 s, which is no recovery.
    for start_s, end_s in itertools.pairwise(range(0, 1_300, 100)):
        monitor = OutageMonitor(store := EventStore(tmp_path, "hall", 0))
        for now_s in range(start_s, end_s, 2):
            health = InputHealth.OK if now_s >= 1_000 or now_s == 300 else InputHealth.MISSING
            events += [(now_s, event.health, event.since) for event in monitor.update_outages({"USB": health})]
        store.close(20)
    assert events == [(600, "missing", format_timestamp(2e9)), (1_018, "ok", format_timestamp(2e9))]


def test_an_outage_and_its_end_are_put_in_words(http_server, tmp_path):
    with open_dispatcher(f"ntfy://{http_server.address}/family", tmp_path) as dispatcher:
        for count, health in enumerate((InputHealth.SILENT, InputHealth.OK), 1):
            dispatcher.dispatch_event(OutageEvent("USB", health, format_timestamp()))
            wait_until(lambda: len(http_server.accepted) == count)  # noqa: B023
    titles = [request.headers["Title"] for request in http_server.accepted]
    assert titles == ["vishwatch cannot hear calls", "vishwatch is protecting again"]
    assert "it is muted" in http_server.accepted[0].body


def test_the_heartbeat_is_requested_every_two_minutes_only_while_the_inputs_are_healthy(http_server, monkeypatch):
    output, now_s = HeartbeatOutput(f"http://{http_server.address}/ping"), 0
    monkeypatch.setattr(time, "monotonic", lambda: now_s)
    for now_s in range(0, 900, 10):
        health = InputHealth.MISSING if 300 <= now_s < 700 else InputHealth.OK
        output.handle_event(StateEvent(Verdict.NO_SPEECH, False, 0, {"a": InputHealth.OK, "b": health}, {}))
        output.handle_event(StatsEvent({}))
    assert [(request.method, request.time_s) for request in http_server.accepted] == [
        ("GET", time_s) for time_s in (0, 120, 240, 700, 820)
    ]


def test_a_human_call_notifies_nobody_and_an_unused_output_is_not_imported(http_server):
    arguments = ["run", "--input", "-", "--notify", f"http://{http_server.address}/"]
    result = run_vishwatch(
        *arguments, input=encode_pcm(HUMAN), text=False, env={"PYTHONPROFILEIMPORTTIME": "1", **os.environ}
    )
    modules = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert (result.returncode, http_server.requests) == (0, [])
    assert modules & {"numpy", "aiohttp", "apprise", "av", "dpkt", "gpiozero", "paho", "sounddevice"} == {"numpy"}
