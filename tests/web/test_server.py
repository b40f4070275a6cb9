import contextlib
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until
from support.history import create_call_events, insert_calls
from support.programs import parse_json_lines, run_vishwatch
from support.speech import SYNTHETIC, encode_pcm
from support.web import WebClient, write_password_file
from vishwatch.errors import UsageError
from vishwatch.outputs.web import WebOutput
from vishwatch.settings import Settings
from vishwatch.web import api, application, authentication, live_state
from vishwatch.web.server import MAX_CONNECTIONS

INCOMPLETE_LOGIN = b"POST /api/login HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n"


@pytest.fixture
def client(site):
    instance = WebClient(site.port)
    assert instance.log_in().status == 200
    return instance


@pytest.mark.parametrize("address", ["8080", ":8080", "host", "host:0", "host:99999", "http://host:80", "a..b:80"])
def test_an_invalid_address_is_refused(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        WebOutput(Settings(web=address), "hall", None, None)


def test_an_absent_or_short_password_is_refused(tmp_path):
    for password_file in ("", str(write_password_file(tmp_path, "1234567"))):
        with pytest.raises(UsageError, match="--web-password-file"):
            WebOutput(Settings(web="127.0.0.1:8080", web_password_file=password_file), "hall", None, None)


def test_the_api_needs_a_session(site, client):
    cookie = client.cookie
    assert client.send_request("/api/logout", {}).status == 200
    for client.cookie in ("", cookie, f"{cookie}\xff"):
        responses = [client.send_request(f"/api/{name}") for name in ("status", "calls", "unknown")]
        responses += [client.send_request(f"/api/{name}", {}) for name in ("selftest", "silence", "feedback", "logout")]
        assert {response.status for response in responses} == {401}
    assert site.controls.selftest_requests.empty()


def test_concurrent_attempts_are_limited_and_sessions_survive(site, client, monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        statuses = [*pool.map(lambda _: WebClient(site.port).log_in("wrong").status, range(12))]
    assert sorted(statuses) == [401] * 5 + [429] * 7
    assert WebClient(site.port).log_in().status == 429
    assert WebClient(site.port, "127.0.0.2").log_in().status == 200
    for index in range(authentication.MAX_FAILURES):
        WebClient(site.port, f"127.0.1.{index + 1}").log_in("wrong")
    assert WebClient(site.port, "127.0.0.2").log_in().status == 429
    assert client.send_request("/api/calls").status == 200
    monkeypatch.setattr(authentication, "FAILURE_WINDOW_S", 0)
    assert WebClient(site.port).log_in().status == 200


def test_sessions_are_bounded_and_expire(monkeypatch):
    authenticator = authentication.Authenticator("password")
    tokens = [authenticator.create_session("password", "") for _ in range(authentication.MAX_SESSIONS + 1)]
    assert [*map(authenticator.has_session, tokens)] == [False] + [True] * authentication.MAX_SESSIONS
    monkeypatch.setattr(authentication, "SESSION_LIFETIME_S", 0)
    assert not authenticator.has_session(authenticator.create_session("password", ""))


def test_cross_site_requests_and_framing_are_refused(site, client):
    header_sets = [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Content-Type": "text/plain"}]
    statuses = [client.send_request("/api/silence", {"silenced": True}, headers).status for headers in header_sets]
    assert (statuses, client.send_request("/api/silence").status) == ([403, 403, 415], 405)
    assert site.controls.silence_remaining_s == 0
    assert {"HttpOnly", "SameSite=Strict"} <= {*client.log_in().headers["Set-Cookie"].split("; ")}
    for path in ("/", "/absent"):
        assert "frame-ancestors 'none'" in client.send_request(path).headers["Content-Security-Policy"]


def test_invalid_requests_are_client_errors(client):
    bodies = [b"", b"{", b"\xff", b"[]", b"1", b"[" * 9_000, b'{"password": 1}']
    assert {client.send_request("/api/login", body).status for body in bodies} == {400}
    assert client.log_in("\ud800").status == 401
    assert client.send_request("/", headers={"Padding": "x" * 5_000}).status == 400
    assert client.log_in("x" * 20_000).status == 413
    assert client.send_request(f"/api/calls?before={'9' * 30},x").status == 400
    for alert_id in ("absent", "\ud800"):
        assert client.send_request("/api/feedback", {"id": alert_id, "correct": True}).status == 404


def test_slow_clients_are_evicted_and_stall_nothing(site, client):
    with contextlib.ExitStack() as stack:
        connections = []
        for index in range(2 * MAX_CONNECTIONS):
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", site.port), 5)))
            connections[-1].sendall(INCOMPLETE_LOGIN if index % 2 else b"GET /")
            assert client.send_request("/api/status").status == 200
        assert [connection.recv(1) for connection in connections[:MAX_CONNECTIONS]] == [b""] * MAX_CONNECTIONS


def test_an_incomplete_body_times_out(site, monkeypatch):
    monkeypatch.setattr(application, "_REQUEST_TIMEOUT_S", 0.01)
    with socket.create_connection(("127.0.0.1", site.port), 20) as connection:
        connection.sendall(INCOMPLETE_LOGIN)
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_pages_cover_every_call(tmp_path, client):
    insert_calls(tmp_path, 2 * api.PAGE_SIZE)
    first = client.get_json("/api/calls")
    second = client.get_json(f"/api/calls?before={first['next']}")
    assert [int(call["call_id"]) for call in first["calls"] + second["calls"]] == [*reversed(range(2 * api.PAGE_SIZE))]
    assert second["next"] is None


def test_a_corrupt_store_leaves_the_status_available(tmp_path, client):
    (tmp_path / "events.sqlite3").write_bytes(b"x" * 999)
    response = client.send_request("/api/calls")
    assert (response.status, "corrupt" in response.text, client.get_json("/api/status")["node"]) == (503, True, "hall")


def test_talk_in_a_room_is_shown_only_while_it_lasts(site, client):
    *events, end = create_call_events(None, is_private=True)
    site.dispatch_events(events)
    assert client.get_json("/api/status")["calls"][0]["p_synthetic"] == 0.2
    site.dispatch_events([end])
    assert client.get_json("/api/status")["calls"] == client.get_json("/api/calls")["calls"] == []


def test_the_limit_on_live_calls_hides_no_alert():
    state = live_state.LiveState("hall")
    for index in range(40):
        for event in create_call_events(str(index), alert_id="alert-1" if index == 30 else None)[:-1]:
            state.apply_event(event)
    snapshot = state.create_snapshot()
    assert (snapshot["call_count"], len(snapshot["calls"]), snapshot["calls"][0]["caller"]) == (40, 16, "30")


def test_one_selftest_runs_at_a_time_until_it_times_out(site, client, monkeypatch):
    client.send_request("/api/selftest", {}), client.send_request("/api/selftest", {})
    assert site.controls.selftest_requests.qsize() == 1
    monkeypatch.setattr(api, "_SELFTEST_TIMEOUT_S", 0)
    assert client.get_json("/api/status")["selftest"].items() >= {"running": False, "links": None}.items()
    client.send_request("/api/selftest", {})
    assert site.controls.selftest_requests.qsize() == 2


def test_the_daemon_detects_while_its_port_is_taken_and_then_serves(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        client = WebClient(occupant.getsockname()[1])
        flags = "--web", f"127.0.0.1:{client.port}", "--web-password-file", write_password_file(tmp_path)
        daemon = start("run", "--json", "--input", "-", *flags)
        daemon.write_stdin(encode_pcm(SYNTHETIC))
        alert_id = daemon.messages.wait_for("alert")["id"]
        wait_until(lambda: daemon.messages.wait_for("state")["outputs"]["web"] == "failing")
    wait_until(lambda: daemon.messages.wait_for("state")["outputs"]["web"] == "ok")
    client.log_in()
    assert client.send_request("/api/feedback", {"id": alert_id, "correct": True}).status == 200
    (call,) = parse_json_lines(run_vishwatch("history", "--json").stdout)
    assert (call["alerts"][0]["id"], call["alerts"][0]["correct"]) == (alert_id, True)
    assert client.get_json("/api/calls")["calls"] == [call | {"in_progress": True}]
    daemon.process.stdin.close()
    assert daemon.wait_for_exit() == 0


def test_aiohttp_is_not_imported_without_the_page(start):
    program = [sys.executable, "-X", "importtime", "-m", "vishwatch"]
    daemon = start("run", "--input", "-", program=program)
    daemon.process.stdin.close()
    daemon.wait_for_exit()
    imports = "".join(daemon.log)
    assert ("outputs.registry" in imports, "aiohttp" in imports) == (True, False)
