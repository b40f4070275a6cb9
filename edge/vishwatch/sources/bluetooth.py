"""`bluetooth://`: a paired phone's far voice, from the carrier's tap."""

import socket
import time

from vishwatch.audio.chunk import Chunk
from vishwatch.audio.pcm import decode_samples
from vishwatch.bluetooth.tap import DEFAULT_TAP_PATH, MAX_MESSAGE_BYTES, TapMessage
from vishwatch.errors import DeviceError, UsageError
from vishwatch.events import generate_id
from vishwatch.settings import Settings
from vishwatch.sources.line import LineSource

_TAP_TIMEOUT_S = 5.0
_MIN_GAP_S = 0.001  # Less is rounding error.
_NO_AUDIO_WARNING = "the phone sent no audio: the call was on the handset, or the adapter does not route it to the host"


class BluetoothSource(LineSource):
    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(url, settings)
        if url.partition("://")[2]:
            raise UsageError(f"input {url} is not valid: write bluetooth://, and choose a phone with `vishwatch pair`")

    def _serve_calls(self) -> None:
        self._call_index: int | None = None
        self._stream_id: int | None = None
        self._position_s: float | None = None
        self._started_at_s = 0.0
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as tap:
            tap.settimeout(_TAP_TIMEOUT_S)
            try:
                tap.connect(str(DEFAULT_TAP_PATH))
                while not self._closing.is_set():
                    if not (data := tap.recv(MAX_MESSAGE_BYTES)):
                        raise ConnectionResetError
                    self._handle_message(TapMessage.decode(data))
            except PermissionError:
                raise DeviceError(f"{DEFAULT_TAP_PATH} is readable by the group audio only") from None
            except OSError:
                raise DeviceError("the carrier does not answer: see `systemctl status vishwatch-bluetooth`") from None

    def _handle_message(self, message: TapMessage) -> None:
        if not message.is_ready:
            raise DeviceError(message.status)
        if message.status != self.status:
            self._report_ready(message.status)
        if message.call_index != self._call_index:
            warning = _NO_AUDIO_WARNING if self._position_s is None else None
            self.calls.end_call(self._stream_id, warning, time.monotonic() - self._started_at_s)
            self._call_index, self._stream_id, self._position_s = message.call_index, None, None
            if message.call_index is not None:
                self._stream_id = self.calls.start_call(generate_id(), message.caller)
                self._started_at_s = time.monotonic()
        if message.pcm:
            gap_s = 0.0 if self._position_s is None else message.start_s - self._position_s
            samples = decode_samples(message.pcm, "s16le").reshape(-1, 1)
            chunk = Chunk(samples, message.rate_hz, gap_s if gap_s >= _MIN_GAP_S else 0.0)
            self._position_s = message.start_s + chunk.duration_s
            self.calls.add_chunk(self._stream_id, chunk)
