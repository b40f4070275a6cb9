"""The handlers under /api/ that need a session."""

import asyncio
import re
import time
from concurrent.futures import Future
from typing import TypeVar

from aiohttp import web

from vishwatch.controls import Controls, SelftestReport
from vishwatch.events import Payload, format_timestamp, round_optional
from vishwatch.store.event_store import EventStore
from vishwatch.store.history import Cursor, has_alert, read_call_page
from vishwatch.web.live_state import LiveState

PAGE_SIZE = 10
_SILENCE_DURATION_S = 3_600
_SELFTEST_TIMEOUT_S = 90.0
_COMMIT_TIMEOUT_S = 5.0
_CURSOR = re.compile(r"([0-9]{1,18}),([ -~]*)")

_Value = TypeVar("_Value")


async def read_json_field(request: web.Request, name: str, value_type: type[_Value]) -> _Value:
    try:
        value = (await request.json())[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        value = None
    if not isinstance(value, value_type):
        raise web.HTTPBadRequest(text=f"the body must be a JSON object whose `{name}` is a {value_type.__name__}")
    return value


class Api:
    def __init__(self, live_state: LiveState, store: EventStore, controls: Controls) -> None:
        self._live_state, self._store, self._controls = live_state, store, controls
        self._selftest: Future[SelftestReport] | None = None
        self._selftest_time, self._selftest_started_at_s = "", 0.0

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/status", self._get_status),
            web.get("/api/calls", self._list_calls),
            web.post("/api/selftest", self._start_selftest),
            web.post("/api/silence", self._set_silence),
            web.post("/api/feedback", self._record_feedback),
        ]

    async def _get_status(self, _request: web.Request) -> web.Response:
        controls = {
            "level_dbfs": round_optional(self._controls.get_level_dbfs(), 1),
            "silence_remaining_s": round(self._controls.silence_remaining_s),
            "selftest": self._describe_selftest(),
        }
        return web.json_response(self._live_state.create_snapshot() | controls)

    async def _list_calls(self, request: web.Request) -> web.Response:
        before = None
        if text := request.query.get("before"):
            if not (match := _CURSOR.fullmatch(text)):
                raise web.HTTPBadRequest(text="`before` must be the `next` of an earlier response")
            before = Cursor(match[2], int(match[1]))
        calls, cursor = await asyncio.to_thread(read_call_page, self._store.directory, PAGE_SIZE, before)
        calls = [call | {"in_progress": self._live_state.is_in_progress(call["key"])} for call in calls]
        return web.json_response({"calls": calls, "next": cursor and f"{cursor.row_id},{cursor.time}"})

    async def _start_selftest(self, request: web.Request) -> web.Response:
        """The result appears in the status, so that a phone may sleep or reload meanwhile."""
        if not ((selftest := self._describe_selftest()) and selftest["running"]):
            self._selftest = self._controls.request_selftest()
            self._selftest_time, self._selftest_started_at_s = format_timestamp(), time.monotonic()
        return await self._get_status(request)

    async def _set_silence(self, request: web.Request) -> web.Response:
        is_silenced = await read_json_field(request, "silenced", bool)
        self._controls.silence_warnings(_SILENCE_DURATION_S if is_silenced else 0)
        return await self._get_status(request)

    async def _record_feedback(self, request: web.Request) -> web.Response:
        alert_id = await read_json_field(request, "id", str)
        is_correct = await read_json_field(request, "correct", bool)
        if not (alert_id.isprintable() and await asyncio.to_thread(has_alert, self._store.directory, alert_id)):
            raise web.HTTPNotFound(text="no stored alert has that `id`")
        transaction = self._store.record_feedback(alert_id, is_correct)
        await asyncio.to_thread(transaction.attempted.wait, _COMMIT_TIMEOUT_S)
        if not transaction.is_committed:
            raise web.HTTPServiceUnavailable(text="the event store cannot be written")
        return web.json_response({})

    def _describe_selftest(self) -> Payload | None:
        """`links` is None while the test runs, and if it failed or timed out without a report."""
        if not (future := self._selftest):
            return None
        is_done = future.done()
        is_running = not is_done and time.monotonic() - self._selftest_started_at_s < _SELFTEST_TIMEOUT_S
        has_report = is_done and not future.cancelled() and not future.exception()
        return {"time": self._selftest_time, "running": is_running, "links": future.result() if has_report else None}
