"""Selecting a device by name, and diagnosing why it is absent."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from vishwatch.errors import DeviceError
from vishwatch.health import InputHealth

_CARD_NUMBER = re.compile(r"(?<=\(hw:)\d+")
_CARDS_DIRECTORY = Path("/proc/asound")
_DEVICE_NODES_DIRECTORY = Path("/dev/snd")


class Device(NamedTuple):
    number: int
    name: str
    rate_hz: int
    channel_count: int
    is_default: bool

    @property
    def identity(self) -> str:
        """Its name without the card number, which can change when it is plugged in again."""
        return _CARD_NUMBER.sub("*", self.name)


def select_device(devices: list[Device], query: str, role: str = "input") -> Device | None:
    """Match `query` as a whole name, a number or part of a name. An empty one selects the default device."""
    if not query:
        return next((device for device in devices if device.is_default), None)
    if query.isdecimal():
        return next((device for device in devices if device.number == int(query)), None)
    exact_matches = [device for device in devices if query in (device.name, device.identity)]
    matches = exact_matches[:1] or [device for device in devices if query.casefold() in device.name.casefold()]
    if len(matches) > 1:
        raise DeviceError(f"{role} {query!r} could be {format_device_names(matches)}: give more of its name")
    return matches[0] if matches else None


def diagnose_missing_device(devices: list[Device], query: str) -> tuple[InputHealth, str]:
    """PortAudio omits a card that is busy or forbidden, so the kernel is asked."""
    subject = f"input {query!r}" if query else "the default input"
    if _is_card_busy(query):
        return InputHealth.BUSY, f"{subject} is held by another program: stop it (`fuser -v /dev/snd/*` names it)"
    nodes = list(_DEVICE_NODES_DIRECTORY.glob("pcm*c"))
    if nodes and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        message = f"{subject} cannot be opened: this user may not use /dev/snd; add it to the group `audio`"
        return InputHealth.MISSING, message
    message = f"{subject} is not there; inputs seen: {format_device_names(devices)}"
    if query in ("", "default", "pulse", "pipewire") and "XDG_RUNTIME_DIR" not in os.environ:
        message += (
            ". A login's default input comes from its own sound server or ~/.asoundrc, which a service cannot use:"
            " set `input` to a card from `vishwatch devices`"
        )
    return InputHealth.MISSING, message


def _is_card_busy(query: str) -> bool:
    try:
        for capture in _CARDS_DIRECTORY.glob("card[0-9]*/pcm*c"):
            if all(status.read_text().strip() != "closed" for status in capture.glob("sub*/status")):
                info = dict(re.findall(r"(\w+): (.*)", (capture / "info").read_text()))
                cards = (_CARDS_DIRECTORY / "cards").read_text()
                card = re.search(rf"^ *{info['card']} \[.*? - (.*)", cards, re.MULTILINE)
                name = f"{card[1] if card else ''}: {info['name']} (hw:{info['card']},{info['device']})"
                if select_device([Device(-1, name, 0, 0, is_default=True)], query):
                    return True
    except OSError:  # The card was removed meanwhile.
        pass
    return False


def format_device_names(devices: list[Device]) -> str:
    return ", ".join(repr(device.name) for device in devices) or "none"
