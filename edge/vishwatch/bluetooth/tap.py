"""The socket on which the carrier offers a copy of the far voice. A reader cannot block the carrier."""

import contextlib
import json
import socket
from pathlib import Path
from typing import NamedTuple

DEFAULT_TAP_PATH = Path("/run/vishwatch-bluetooth/tap")
MAX_PCM_BYTES = 32_768
MAX_MESSAGE_BYTES = 2 * MAX_PCM_BYTES
MAX_READERS = 8


class TapMessage(NamedTuple):
    """Holds the whole state, so a reader may connect at any time or miss any message."""

    status: str
    is_ready: bool
    call_index: int | None = None  # None between calls.
    caller: str | None = None
    rate_hz: int = 0
    start_s: float = 0.0  # Of `pcm`, in the call.
    pcm: bytes = b""  # Mono s16le.

    def encode(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.pcm

    @classmethod
    def decode(cls, data: bytes) -> "TapMessage":
        header, _, pcm = data.partition(b"\n")
        return cls._make([*json.loads(header), pcm])


class TapServer:
    def __init__(self, path: Path) -> None:
        self._readers: list[socket.socket] = []
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        path.unlink(missing_ok=True)
        self._listener.bind(str(path))
        path.chmod(0o660)
        self._listener.listen()

    def send_message(self, message: TapMessage) -> None:
        with contextlib.suppress(BlockingIOError):
            while len(self._readers) < MAX_READERS:
                self._readers.append(self._listener.accept()[0])
        for reader in self._readers.copy():
            try:
                reader.send(message.encode(), socket.MSG_DONTWAIT)
            except BlockingIOError:
                continue  # The reader sees the loss in `start_s`.
            except OSError:
                self._readers.remove(reader)
                reader.close()

    def close(self) -> None:
        for connection in (self._listener, *self._readers):
            connection.close()
