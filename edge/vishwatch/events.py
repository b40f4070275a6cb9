"""What the daemon reports. Payload keys are a public contract, so each is spelt out; docs/schemas describes them."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from vishwatch.core.verdicts import Alert, Judgement, Verdict
from vishwatch.health import InputHealth, OutputHealth

SCHEMA_VERSION = 1

Payload = dict[str, Any]


def generate_id() -> str:
    return str(uuid.uuid4())


def format_timestamp(unix_time_s: float | None = None) -> str:
    """In UTC; by default the present. The strings sort in chronological order."""
    time = datetime.now(UTC) if unix_time_s is None else datetime.fromtimestamp(unix_time_s, UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


@dataclass(frozen=True)
class Call:
    call_id: str
    caller: str | None
    source: str
    is_private: bool  # It may be talk in a room, so it is stored only if it raises an alert.
    is_expected: bool = False  # Its caller is listed as synthetic, so its alerts are only stored.
    is_test: bool = False
    key: str = field(default_factory=generate_id)  # Unique, whereas a peer may reuse a `call_id`.


@dataclass(frozen=True)
class Event(ABC):
    kind: ClassVar[str]  # The last level of its topic.
    time: str = field(default_factory=format_timestamp, kw_only=True, compare=False)

    def to_payload(self, node: str) -> Payload:
        return {"schema": SCHEMA_VERSION, "node": node, "time": self.time, **self._serialize_fields()}

    @abstractmethod
    def _serialize_fields(self) -> Payload: ...


@dataclass(frozen=True)
class CallStartedEvent(Event):
    kind = "call"
    call: Call

    def _serialize_fields(self) -> Payload:
        return {"event": "started", **_serialize_call_details(self.call)}


@dataclass(frozen=True)
class CallEndedEvent(Event):
    kind = "call"
    call: Call
    judgement: Judgement
    duration_s: float
    speech_s: float
    warning: str | None = None  # Why all or part of the call was not judged.

    def _serialize_fields(self) -> Payload:
        return {
            "event": "ended",
            **_serialize_call_details(self.call),
            "verdict": self.judgement.verdict,
            "p_synthetic": round_optional(self.judgement.p_synthetic, 4),
            "duration_s": round(self.duration_s, 2),
            "speech_s": round(self.speech_s, 2),
            "warning": self.warning,
        }


@dataclass(frozen=True)
class VerdictEvent(Event):
    kind = "verdict"
    call: Call
    judgement: Judgement
    channel: int
    offset_s: float
    latency_ms: float

    def _serialize_fields(self) -> Payload:
        return {
            "verdict": self.judgement.verdict,
            "p_synthetic": round_optional(self.judgement.p_synthetic, 4),
            "reason": self.judgement.reason,
            "channel": self.channel,
            "offset_s": round(self.offset_s, 2),
            "latency_ms": round(self.latency_ms, 2),
            **_serialize_call(self.call),
        }


@dataclass(frozen=True)
class DetectionEvent(Event):
    call: Call
    alert: Alert
    model_name: str
    channel: int = 0
    offset_s: float = 0.0
    id: str = field(default_factory=generate_id)

    def _serialize_fields(self) -> Payload:
        return {
            "id": self.id,
            "p_synthetic": round(self.alert.p_synthetic, 4),
            "channel": self.channel,
            "offset_s": round(self.offset_s, 2),
            "evidence_s": round(self.alert.evidence_s, 1),
            "model": self.model_name,
            "test": self.call.is_test,
            **_serialize_call(self.call),
        }


@dataclass(frozen=True)
class AlertEvent(DetectionEvent):
    kind = "alert"


@dataclass(frozen=True)
class CautionEvent(DetectionEvent):
    """On less evidence than an alert."""

    kind = "caution"


@dataclass(frozen=True)
class OutageEvent(Event):
    """An input has been unhealthy for a long time, or has recovered from that."""

    kind = "outage"
    input_name: str
    health: InputHealth
    since: str

    def _serialize_fields(self) -> Payload:
        event = "ended" if self.health.is_judged else "started"
        return {"event": event, "input": self.input_name, "health": self.health, "since": self.since}


@dataclass(frozen=True)
class StateEvent(Event):
    kind = "state"
    verdict: Verdict
    is_alerting: bool
    active_call_count: int
    inputs: dict[str, InputHealth]
    outputs: dict[str, OutputHealth]

    @property
    def input_health(self) -> InputHealth:
        return max(self.inputs.values(), key=lambda health: health.severity, default=InputHealth.MISSING)

    def _serialize_fields(self) -> Payload:
        return {
            "verdict": self.verdict,
            "alerting": self.is_alerting,
            "microphone": self.input_health.microphone_value,
            "active_calls": self.active_call_count,
            "inputs": self.inputs,
            "outputs": self.outputs,
        }


@dataclass(frozen=True)
class StatsEvent(Event):
    kind = "stats"
    metrics: Payload  # From `StatsCollector`, which names the keys.

    def _serialize_fields(self) -> Payload:
        return self.metrics


def _serialize_call(call: Call) -> Payload:
    return {"call_id": call.call_id, "caller": call.caller}


def _serialize_call_details(call: Call) -> Payload:
    return _serialize_call(call) | {"source": call.source, "expected": call.is_expected, "test": call.is_test}
