import json
import os
import shutil
import sqlite3

import pytest

from support.history import create_call_events, insert_calls, insert_rows, open_database, store_events
from vishwatch.errors import VishwatchError
from vishwatch.events import CautionEvent
from vishwatch.store.history import iterate_calls, read_call_page

TIME = "2020-01-01T00:00:00.000Z"


def test_interleaved_events_are_grouped_by_call(tmp_path):
    first = create_call_events("same", [0.2, 0.9], "alert-1", age_s=9)
    second = create_call_events("same", [0.1, 0.4], "caution-1", CautionEvent, is_expected=True)
    store_events(tmp_path, [event for pair in zip(first, second, strict=True) for event in pair])
    newer, older = iterate_calls(tmp_path)
    assert (older["time"], older["verdict"], older["scores"]) == (first[0].time, "synthetic", [[0, 0.2], [1, 0.9]])
    assert ([alert["id"] for alert in older["alerts"]], older["cautions"]) == (["alert-1"], [])
    assert (newer["alerts"], newer["cautions"][0]["id"], newer["expected"]) == ([], "caution-1", True)


def test_incomplete_calls_are_listed_and_other_kinds_are_not(tmp_path):
    killed, purged = create_call_events("killed", age_s=1)[:-1], create_call_events("purged", alert_id="only")[-2:-1]
    insert_rows(tmp_path, [("early", "notice", TIME, killed[0].call.key, "{}"), ("other", "notice", TIME, None, "{}")])
    store_events(tmp_path, [*killed, *purged])
    insert_rows(tmp_path, [("early-2", "notice", TIME, killed[0].call.key, '{"event": "ended", "time": "x"}')])
    insert_rows(tmp_path, [(name, "alert", TIME, None, json.dumps({"id": name})) for name in ("old-1", "old-2")])
    insert_rows(tmp_path, [("damaged", "alert", TIME, None, "{")])
    calls = [*iterate_calls(tmp_path)]
    assert [(call["caller"], [alert["id"] for alert in call["alerts"]]) for call in calls] == [
        ("purged", ["only"]),
        ("killed", []),
        (None, [None]),
        (None, ["old-2"]),
        (None, ["old-1"]),
    ]
    assert {call["end_time"] for call in calls} == {None}


def test_iteration_lists_each_call_once_and_holds_no_lock(tmp_path):
    insert_calls(tmp_path, 450)
    calls = iterate_calls(tmp_path)
    first_call = next(calls)
    with open_database(tmp_path, timeout=0) as writer:
        writer.execute("BEGIN EXCLUSIVE")
    assert [int(call["call_id"]) for call in (first_call, *calls)] == [*reversed(range(450))]


def test_the_cost_of_a_page_is_independent_of_the_call_count(tmp_path, monkeypatch):
    def count_instructions(directory, before=None):
        instructions, connect = [], sqlite3.connect

        def connect_with_counter(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_progress_handler(lambda: instructions.append(1), 1)
            return connection

        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", connect_with_counter)
            assert len(read_call_page(directory, 20, before).calls) == 20
        return len(instructions)

    for name, call_count in (("small", 100), ("large", 5_000)):
        (tmp_path / name).mkdir()
        insert_calls(tmp_path / name, call_count)
    limit = 1.2 * count_instructions(tmp_path / "small")
    assert count_instructions(tmp_path / "large") < limit
    assert count_instructions(tmp_path / "large", read_call_page(tmp_path / "large", 4_000).next_cursor) < limit


def test_a_newer_format_is_refused(tmp_path):
    with open_database(tmp_path) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(VishwatchError, match="upgrade vishwatch"):
        read_call_page(tmp_path, 1)


def test_an_unreadable_store_is_reported(tmp_path, monkeypatch):
    insert_calls(tmp_path, 1)
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes do not apply to root.
    with pytest.raises(VishwatchError, match="use sudo"):
        read_call_page(tmp_path, 1)


def test_an_interrupted_transaction_is_left_to_the_daemon(tmp_path):
    (original := tmp_path / "original").mkdir()
    insert_calls(original, 500)
    with open_database(original) as connection:
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("DELETE FROM events WHERE kind = 'call'")
        crashed = shutil.copytree(original, tmp_path / "crashed")
    with pytest.raises(VishwatchError, match="start the daemon"):
        read_call_page(crashed, 1)
    assert (crashed / "events.sqlite3-journal").exists()
