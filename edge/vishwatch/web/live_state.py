"""The daemon's present state and its calls in progress. They are kept in memory only."""

import threading
import time
from dataclasses import dataclass, field

from vishwatch.events import CallEndedEvent, CallStartedEvent, DetectionEvent, Event, Payload, StateEvent, VerdictEvent
from vishwatch.store.history import build_call_record
from vishwatch.store.timeline import ScoreTimeline

_STALL_TIMEOUT_S = 35.0  # The detection loop emits `stats` every 10 s.
_MAX_TRACKED_CALLS = 1_024  # A full output queue can drop a call's `ended` event.
_MAX_LISTED_CALLS = 16


@dataclass
class _LiveCall:
    events: list[tuple[str, Payload]]
    timeline: ScoreTimeline = field(default_factory=ScoreTimeline)
    judgement: Payload = field(default_factory=dict)


class LiveState:
    """Thread-safe."""

    def __init__(self, node: str) -> None:
        self._node, self._lock = node, threading.Lock()
        self._state: Payload | None = None
        self._calls: dict[str, _LiveCall] = {}  # By call key, oldest first.
        self._updated_at_s = time.monotonic()
        self._history_revision = 0  # It changes when the stored calls may have.

    def apply_event(self, event: Event) -> None:
        payload = event.to_payload(self._node)
        with self._lock:
            self._updated_at_s = time.monotonic()
            match event:
                case StateEvent():
                    self._state = payload
                case CallStartedEvent(call):
                    self._calls[call.key] = _LiveCall([(event.kind, payload)])
                    if len(self._calls) > _MAX_TRACKED_CALLS:
                        del self._calls[next(iter(self._calls))]
                case VerdictEvent(call) if live_call := self._calls.get(call.key):
                    live_call.timeline.add_verdict(event)
                    live_call.judgement = {name: payload[name] for name in ("verdict", "p_synthetic", "reason")}
                case DetectionEvent(call) if live_call := self._calls.get(call.key):
                    live_call.events.append((event.kind, payload))
                case DetectionEvent(call) | CallEndedEvent(call):
                    self._calls.pop(call.key, None)
                    self._history_revision += 1

    def is_in_progress(self, call_key: str) -> bool:
        return call_key in self._calls

    def create_snapshot(self) -> Payload:
        with self._lock:
            # Calls with an alert come first, so that the limit cannot hide them.
            calls = sorted(self._calls.items(), key=lambda item: len(item[1].events) == 1)
            return {
                "node": self._node,
                "state": self._state,
                "stalled": time.monotonic() - self._updated_at_s > _STALL_TIMEOUT_S,
                "history_revision": self._history_revision,
                "call_count": len(calls),
                "calls": [
                    build_call_record(key, call.events) | call.judgement | {"scores": call.timeline.points.copy()}
                    for key, call in calls[:_MAX_LISTED_CALLS]
                ],
            }
