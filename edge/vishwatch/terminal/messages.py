"""Payloads as lines of text. Anyone on the broker may have written them, so no field is trusted."""

import math
from datetime import datetime

from vishwatch.events import Payload
from vishwatch.terminal.text import escape_control_characters, format_duration, format_number

MAX_TEXT_LENGTH = 48


def get_text(payload: Payload, key: str) -> str:
    value = payload.get(key)
    return escape_control_characters(value[:MAX_TEXT_LENGTH]) if isinstance(value, str) else ""


def get_number(payload: Payload, key: str) -> float | None:
    value = payload.get(key)
    return float(value) if isinstance(value, int | float) and abs(value) < 1e12 and math.isfinite(value) else None


def format_local_time(payload: Payload) -> str:
    try:
        return f"{datetime.fromisoformat(get_text(payload, 'time')).astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return "-"


def format_alert(payload: Payload) -> str:
    title = "TEST ALERT" if payload.get("test") is True else "ALERT"
    evidence = format_number(get_number(payload, "evidence_s"), ".0f", " s")
    return f"{title}: synthetic voice{_format_origin(payload)}, {_format_score(payload)}, from {evidence} of speech"


def format_message(kind: str, payload: Payload) -> str:
    """Return an empty string for a kind that has no line."""
    offset, verdict = format_duration(get_number(payload, "offset_s") or 0), get_text(payload, "verdict")
    match kind:
        case "verdict":
            return f"{offset:>6}  {verdict:9}  {_format_score(payload)}{_format_origin(payload)}"
        case "alert":
            return f"{offset:>6}  {format_alert(payload)}"
        case "caution":
            return f"{offset:>6}  caution: check who this is{_format_origin(payload)}, {_format_score(payload)}"
        case "outage":
            return f"outage of {get_text(payload, 'input')} {get_text(payload, 'event')}: {get_text(payload, 'health')}"
        case "call" if payload.get("event") == "ended":
            duration = format_duration(get_number(payload, "duration_s") or 0)
            warning = f" ({text})" if (text := get_text(payload, "warning")) else ""
            return f"call{_format_origin(payload)} ended after {duration}: {verdict}{warning}"
        case "call":
            return f"call{_format_origin(payload)} started on {get_text(payload, 'source')}"
        case "state":
            return f"microphone: {get_text(payload, 'microphone')}{format_output_problems(payload)}"
        case "availability":
            return get_text(payload, "availability")
    return ""


def format_output_problems(payload: Payload) -> str:
    outputs = payload.get("outputs")
    names = [name for name in outputs if outputs[name] != "ok"] if isinstance(outputs, dict) else []
    return escape_control_characters("".join(f", {name}: {outputs[name]}" for name in names if outputs))[:80]


def _format_score(payload: Payload) -> str:
    return f"p_synthetic {format_number(get_number(payload, 'p_synthetic'), '.2f')}"


def _format_origin(payload: Payload) -> str:
    caller, channel = get_text(payload, "caller"), get_number(payload, "channel")
    return (f" with {caller}" if caller else "") + (f" on channel {channel:.0f}" if channel else "")
