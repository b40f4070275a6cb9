"""The state of some nodes and their calls, rebuilt from their messages."""

from dataclasses import dataclass
from typing import Any

from vishwatch.events import Payload
from vishwatch.mqtt.topics import OFFLINE
from vishwatch.terminal.messages import (
    MAX_TEXT_LENGTH,
    format_alert,
    format_local_time,
    format_message,
    format_output_problems,
    get_number,
    get_text,
)
from vishwatch.terminal.text import escape_control_characters

_MAX_NODES = 200
_MAX_CALLS = 500
_MAX_RECENT_ALERTS = 6


@dataclass
class NodeState:
    availability: str = ""
    microphone: str = ""
    output_problems: str = ""
    verdict: str = ""
    is_alerting: bool = False
    p_synthetic: float | None = None
    level_dbfs: float | None = None
    latency_ms: float | None = None


@dataclass
class CallState:
    node: str
    local_time: str
    caller: str
    source: str = ""
    verdict: str = ""
    has_alert: bool = False
    is_active: bool = True


class DashboardState:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeState] = {}
        self.calls: dict[tuple[str, str], CallState] = {}  # By node and call id, oldest first.
        self.alerts: dict[str, None] = {}  # An ordered set of lines, oldest first.

    def apply_message(self, node_name: str, kind: str, payload: Payload) -> str:
        """Return the message as a line, or an empty string if it reports nothing new."""
        node_name = escape_control_characters(node_name[:MAX_TEXT_LENGTH])
        node, line = self.nodes.setdefault(node_name, NodeState()), format_message(kind, payload)
        match kind:
            case "availability":
                node.availability = get_text(payload, "availability")
                for call in self.calls.values():
                    call.is_active &= (call.node, node.availability) != (node_name, OFFLINE)
            case "verdict":
                node.verdict, node.p_synthetic = get_text(payload, "verdict"), get_number(payload, "p_synthetic")
                node.latency_ms = get_number(payload, "latency_ms")
            case "state":
                health = get_text(payload, "microphone"), format_output_problems(payload)
                line = "" if health == (node.microphone, node.output_problems) else line
                node.microphone, node.output_problems = health
                node.verdict, node.is_alerting = get_text(payload, "verdict"), payload.get("alerting") is True
                node.p_synthetic = None if node.verdict == "no_speech" else node.p_synthetic
            case "stats":
                node.level_dbfs = get_number(payload, "input_level_dbfs")
            case "alert" | "last_alert":
                self.alerts[f"{format_local_time(payload)}  {node_name}  {format_alert(payload)}"] = None
        if kind in ("call", "verdict", "alert") and payload.get("call_id") and payload.get("test") is not True:
            self._update_call(node_name, kind, payload)
        for items, max_count in ((self.nodes, _MAX_NODES), (self.calls, _MAX_CALLS), (self.alerts, _MAX_RECENT_ALERTS)):
            _evict_oldest(items, max_count)
        return line

    def _update_call(self, node_name: str, kind: str, payload: Payload) -> None:
        key = node_name, str(payload["call_id"])[:256]
        if payload.get("event") == "started":  # A peer may reuse a call id.
            self.calls.pop(key, None)
        if key not in self.calls:
            # An alert can arrive long after its call has ended.
            local_time, caller = format_local_time(payload), get_text(payload, "caller")
            self.calls[key] = CallState(node_name, local_time, caller, is_active=kind != "alert")
        call = self.calls[key]
        call.source = get_text(payload, "source") or call.source
        call.verdict = get_text(payload, "verdict") or call.verdict
        call.has_alert |= kind == "alert"
        call.is_active = kind == "verdict" or (call.is_active and payload.get("event") != "ended")


def _evict_oldest(items: dict[Any, Any], max_count: int) -> None:
    if len(items) > max_count:
        del items[next(iter(items))]
