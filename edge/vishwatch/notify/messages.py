"""Events as a message for people: who, when, how sure, and what to do."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from vishwatch.events import AlertEvent, Payload
from vishwatch.store.outbox import StoredEvent

_MAX_LISTED_EVENTS = 5
_MAX_CALLER_LENGTH = 32
_ALERT_ADVICE = (
    "What to do: ring them now, on another phone if the line is busy. Ask them to hang up, and to send no money and no"
    " codes. vishwatch can be wrong, and a caller's number can be forged."
)
_OUTAGE_CAUSES = {
    "missing": "is unplugged, or cannot be reached",
    "busy": "is held by another program",
    "silent": "is muted",
    "overloaded": "has more traffic than it can take",
    "undecodable": "carries calls that are encrypted or cannot be decoded",
}


class Notification(NamedTuple):
    title: str  # ASCII, and free of anyone's text, since it goes in a header.
    body: str
    is_urgent: bool


def is_real_alert(event: StoredEvent) -> bool:
    return event.kind == AlertEvent.kind and not event.payload["test"]


def compose_notification(events: Sequence[StoredEvent]) -> Notification:
    """Merge `events`, oldest first. Real alerts lead, and the newest are listed."""
    ranked = sorted(events, key=is_real_alert)[::-1]
    lines = [(_describe_alert if item.kind == AlertEvent.kind else _describe_outage)(item.payload) for item in ranked]
    if len(lines) > _MAX_LISTED_EVENTS:
        lines[_MAX_LISTED_EVENTS:] = [f"And {len(lines) - _MAX_LISTED_EVENTS} more: see `vishwatch history`."]
    if alert_count := sum(map(is_real_alert, events)):
        title = "Possible scam call" if alert_count == 1 else f"{alert_count} possible scam calls"
        return Notification(title, "\n\n".join([*lines, _ALERT_ADVICE]), is_urgent=True)
    if ranked[0].kind == AlertEvent.kind:  # As loud as a real one, which is what it tests.
        return Notification("Test: possible scam call", "\n\n".join(lines), is_urgent=True)
    title = "vishwatch is protecting again" if ranked[0].payload["event"] == "ended" else "vishwatch cannot hear calls"
    return Notification(title, "\n\n".join(lines), is_urgent=False)


def _format_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%a %d %b at %H:%M %Z}"


def _describe_alert(alert: Payload) -> str:
    origin = f"at {alert['node']} on {_format_time(alert['time'])}"
    if alert["test"]:
        return f"This is only a test, sent {origin}. Nothing is wrong."
    # The caller chooses this text, and a phone would turn an address in it into a link.
    caller = re.sub(r"[^A-Za-z0-9+-]", "_", alert["caller"] or "")[:_MAX_CALLER_LENGTH]
    score = min(99, round(100 * alert["p_synthetic"]))
    return (
        f"A voice that sounds synthetic was heard {origin}{f', in a call with {caller}' if caller else ''}."
        f" Score: {score} of 100, from {alert['evidence_s']:.0f} seconds of speech."
    )


def _describe_outage(outage: Payload) -> str:
    if outage["event"] == "ended":
        return f"{outage['node']} has been hearing {outage['input']} again since {_format_time(outage['time'])}."
    return (
        f"{outage['node']} has not been judging calls on {outage['input']} since {_format_time(outage['since'])}: it"
        f" {_OUTAGE_CAUSES[outage['health']]}. Check it and its cables, then run `vishwatch selftest`."
    )
