"""The call in progress, from the phone's AT result codes and its audio."""

import itertools
import re

from vishwatch.bluetooth.tap import MAX_PCM_BYTES, TapMessage

# The indicators' names, their values, and a request for the caller's number.
SETUP_COMMANDS = (b"AT+CIND=?\r", b"AT+CIND?\r", b"AT+CLIP=1\r")

_call_indexes = itertools.count(1)


class CallState:
    """A call lasts while the `call` indicator is set, which excludes ringtones and voice assistants. If the phone
    reports no indicators, it lasts while there is audio."""

    def __init__(self) -> None:
        self._indicator_names: list[str] = []
        self._indicators: dict[str, int] = {}
        self._ringing_number: str | None = None
        self._rate_hz = 0  # 0 without an audio link.
        self._call_index: int | None = None
        self._caller: str | None = None
        self._position_s = 0.0
        self._pcm = b""

    def handle_result_code(self, line: str) -> None:
        name, _, value = line.strip().partition(":")
        if name == "+CLIP":
            match = re.match(r'\s*"([^"]{1,64})"(\s*,\s*145\b)?', value)  # Type 145 is an international number.
            self._ringing_number = match and (f"+{match[1].removeprefix('+')}" if match[2] else match[1])
        elif name == "+CIND" and '"' in value:
            self._indicator_names = re.findall(r'"([^"]*)"', value.lower())
        elif name == "+CIND":
            self._indicators = dict(zip(self._indicator_names, map(int, re.findall(r"\d+", value)), strict=False))
        elif name == "+CIEV" and (match := re.fullmatch(r"\s*(\d+)\s*,\s*(\d+)", value)):
            self._set_indicator(int(match[1]), int(match[2]))
        self._update_call()

    def set_audio_rate(self, rate_hz: int) -> None:
        self._rate_hz, self._pcm = rate_hz, b""
        self._update_call()

    def add_audio(self, pcm: bytes) -> None:
        if self._call_index is not None:
            self._pcm = (self._pcm + pcm)[-MAX_PCM_BYTES:]
            self._position_s += len(pcm) / 2 / self._rate_hz

    def pop_message(self, status: str, is_ready: bool) -> TapMessage:
        """Return the state, with the audio that was added since the previous message."""
        pcm, self._pcm = self._pcm, b""
        start_s = self._position_s - (len(pcm) / 2 / self._rate_hz if pcm else 0)
        return TapMessage(status, is_ready, self._call_index, self._caller, self._rate_hz, start_s, pcm)

    def _set_indicator(self, index: int, value: int) -> None:
        if 1 <= index <= len(self._indicator_names):
            name = self._indicator_names[index - 1]
            self._indicators[name] = value
            if name in ("callsetup", "call_setup"):  # A missed call's number must not pass to the next call.
                self._ringing_number = None

    def _update_call(self) -> None:
        is_active = self._indicators.get("call", self._rate_hz) > 0
        if is_active != (self._call_index is not None):
            self._call_index, self._caller = (next(_call_indexes), self._ringing_number) if is_active else (None, None)
            self._position_s, self._pcm, self._ringing_number = 0.0, b"", None
