import contextlib
import os
import sqlite3
import stat
import threading
from dataclasses import replace

import pytest

from support import wait_until
from support.programs import run_vishwatch
from support.service import CapturingOutput, create_alert, read_stored
from support.speech import HUMAN, save_audio
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.core.verdicts import NO_SPEECH
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.events import Call, CallEndedEvent, CallStartedEvent, StatsEvent
from vishwatch.store import database, outbox
from vishwatch.store.event_store import EventStore


@contextlib.contextmanager
def open_store(directory, history_days=90):
    store = EventStore(directory, "hall", history_days)
    pending = store.open_outbox("mqtt")
    store.check_integrity()
    yield store, pending
    store.close(20)


def record_call(store, call_id, *, is_private, has_alert):
    call = Call(call_id, None, "test", is_private)
    alerts = [create_alert(call_id, call)] if has_alert else []
    for event in (CallStartedEvent(call), *alerts, CallEndedEvent(call, NO_SPEECH, 1, 1)):
        store.record_event(event)


def list_pending_ids(pending):
    return [delivery.event.id for delivery in pending.list_deliveries()]


def test_talk_in_a_room_is_stored_only_if_it_raised_an_alert(tmp_path):
    with open_store(tmp_path / "state") as (store, _):
        record_call(store, "room", is_private=True, has_alert=False)
        record_call(store, "scam", is_private=True, has_alert=True)
        record_call(store, "line", is_private=False, has_alert=False)
    stored = [(payload["call_id"], payload.get("event", "alert")) for payload in read_stored(tmp_path / "state")]
    assert stored == [("scam", "started"), ("scam", "alert"), ("scam", "ended"), ("line", "started"), ("line", "ended")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "state").iterdir()} == {0o600}


def test_a_run_on_human_talk_stores_nothing(tmp_path):
    recording = save_audio(tmp_path / "talk.wav", HUMAN)
    assert "call ended" in run_vishwatch("run", "--input", recording, "--state-dir", tmp_path).stdout
    assert not (tmp_path / "events.sqlite3").exists()


def test_old_events_are_erased_unless_they_are_undelivered(tmp_path):
    with open_store(tmp_path) as (store, pending):
        for event_id in ("delivered-long-ago", "undelivered"):
            store.record_event(replace(create_alert(event_id), time="2020-01-01T00:00:00.000Z"))
        store.record_event(create_alert("recent"))
        pending.remove_event("delivered-long-ago"), pending.remove_event("recent")
    with open_store(tmp_path) as (store, _):
        store.record_event(StatsEvent({}))
    assert [payload["id"] for payload in read_stored(tmp_path)] == ["undelivered", "recent"]
    assert all(b"delivered-long-ago" not in path.read_bytes() for path in tmp_path.iterdir())


def test_history_days_0_keeps_only_undelivered_alerts(tmp_path):
    with open_store(tmp_path, history_days=0) as (store, pending):
        for call_id in ("delivered", "undelivered"):
            record_call(store, call_id, is_private=False, has_alert=True)
        pending.remove_event("delivered")
    assert [payload["id"] for payload in read_stored(tmp_path)] == ["undelivered"]


def test_an_idle_store_writes_nothing(tmp_path):
    with open_store(tmp_path) as (store, _):
        store.record_event(create_alert(1))
    before = {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.iterdir())}
    with open_store(tmp_path) as (store, _):
        store.record_event(StatsEvent({}))
    assert {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.iterdir())} == before


def test_each_output_has_its_own_delivery_state(tmp_path):
    with open_store(tmp_path) as (store, pending):
        store.open_outbox("other")
        store.record_event(create_alert(1))
        pending.remove_event("1")
    with open_store(tmp_path) as (store, pending):
        assert (list_pending_ids(pending), list_pending_ids(store.open_outbox("other"))) == ([], ["1"])


def test_the_outbox_keeps_the_newest_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PENDING_EVENTS", 3)
    with open_store(tmp_path) as (store, _):
        for index in range(12):
            store.record_event(create_alert(index))
    with open_store(tmp_path) as (_, pending):
        assert list_pending_ids(pending) == ["9", "10", "11"]


def test_on_a_full_disk_events_wait_in_memory_and_are_written_later(tmp_path, caplog, monkeypatch):
    connect_database, is_disk_full = database.connect_database, True

    @contextlib.contextmanager
    def connect_with_quota(path):
        with connect_database(path) as connection:
            connection.execute(f"PRAGMA max_page_count = {1 if is_disk_full else 10**6}")
            yield connection

    monkeypatch.setattr(database, "connect_database", connect_with_quota)
    monkeypatch.setattr(database, "_RETRY_INTERVAL_S", 0.05)
    with open_store(tmp_path) as (store, pending):
        for index in range(100):
            store.record_event(create_alert(index))
        wait_until(lambda: store.check_health() == "failing")
        assert len(list_pending_ids(pending)) == 100
        is_disk_full = False
        wait_until(lambda: store.check_health() == "ok")
        assert len(read_stored(tmp_path, "deliveries")) == 100
    assert sum("disk is full" in message for message in caplog.messages) == 1


def test_a_hung_disk_does_not_withhold_an_alert(tmp_path, monkeypatch):
    is_released = threading.Event()
    monkeypatch.setattr(database.Database, "_commit_backlog", lambda _: is_released.wait())
    monkeypatch.setattr(database, "BLOCKED_AFTER_S", 0)
    dispatcher = Dispatcher([output := CapturingOutput()], EventStore(tmp_path, "hall", 90))
    dispatcher.dispatch_event(create_alert(1))
    output.messages.wait_for("alert")
    assert dispatcher.check_health()["store"] == "blocked"
    is_released.set()
    assert dispatcher.close(lambda: False)


@pytest.mark.parametrize("page_index", range(6))
@pytest.mark.parametrize("is_running", [False, True])
def test_a_corrupt_store_is_moved_aside_and_replaced(page_index, is_running, tmp_path):
    path = tmp_path / "events.sqlite3"

    def corrupt_page():
        with path.open("r+b") as file:
            file.seek(4_096 * page_index)
            file.write(b"\xa5" * 4_096)
        return path.read_bytes()

    with open_store(tmp_path) as (store, _):
        store.record_event(create_alert("old"))
    corrupt_bytes = None if is_running else corrupt_page()
    with open_store(tmp_path) as (store, pending):
        corrupt_bytes = corrupt_bytes or corrupt_page()
        store.record_event(create_alert("new"))
    (backup,) = tmp_path.glob("*.corrupt-*")
    assert backup.read_bytes() == corrupt_bytes
    assert {payload["id"] for payload in read_stored(tmp_path, "deliveries")} == set(list_pending_ids(pending))
    assert set(list_pending_ids(pending)) >= ({"old", "new"} if is_running else {"new"})


def test_a_store_of_a_later_format_is_left_untouched(tmp_path, caplog):
    with contextlib.closing(sqlite3.connect(tmp_path / "events.sqlite3")) as connection:
        connection.execute("PRAGMA user_version = 99")
    original = (tmp_path / "events.sqlite3").read_bytes()
    with open_store(tmp_path) as (store, _):
        store.record_event(create_alert(1))
    assert (tmp_path / "events.sqlite3").read_bytes() == original
    assert "upgrade vishwatch" in caplog.text


def test_with_an_unwritable_state_directory_an_undelivered_alert_is_reported_lost(broker, start, tmp_path):
    broker.stop()
    daemon = start("run", "--input", SAMPLE_CALL, "--json", "--mqtt", broker.url, "--state-dir", f"{os.devnull}/state")
    daemon.messages.wait_for("state", outputs={"stdout": "ok", "mqtt": "failing", "store": "failing"})
    daemon.messages.wait_for("stats")
    daemon.process.terminate()
    daemon.wait_for_exit()
    assert daemon.log[-1] == "vishwatch: mqtt: alerts lost, being neither delivered nor stored: 1\n"
    assert "next run" not in "".join(daemon.log)
