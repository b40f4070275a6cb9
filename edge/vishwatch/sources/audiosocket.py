"""`audiosocket://HOST:PORT`: a call for each connection from Asterisk's AudioSocket."""

import asyncio
import contextlib
import uuid

from vishwatch.health import InputHealth
from vishwatch.settings import Settings
from vishwatch.sources.line import LineSource
from vishwatch.sources.listening import build_sender_filter, parse_listen_url
from vishwatch.voip.audiosocket import CHUNK_S, AudioSocketParser, ProtocolError

UUID_TIMEOUT_S = 5.0
IDLE_TIMEOUT_S = 600.0  # A call on hold may send nothing.
MAX_PENDING_CONNECTIONS = 64  # Beyond max_calls, for those that have not sent a UUID yet.
_READ_BYTES = 65_536


class AudioSocketSource(LineSource):
    block_s = CHUNK_S

    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(url, settings)
        self._host, self._port, _ = parse_listen_url(url)
        self._is_allowed = build_sender_filter(settings.allowed_senders)
        self._max_connections = settings.max_calls + MAX_PENDING_CONNECTIONS
        self._connection_count = 0

    def _serve_calls(self) -> None:
        asyncio.run(self._run_server())

    async def _run_server(self) -> None:
        # `async with` would wait for open connections, which asyncio.run cancels instead.
        with contextlib.closing(await asyncio.start_server(self._handle_connection, self._host, self._port)):
            self._report_ready("listening")
            await asyncio.to_thread(self._closing.wait)

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):  # Python 3.11 would log it.
            if not (peer := writer.get_extra_info("peername")):  # It has already been reset.
                return
            if not self._is_allowed(peer[0]):
                self.calls.count_refusal(f"a connection from {peer[0]} was refused: add it to allowed_senders")
            elif self._connection_count >= self._max_connections:
                self.calls.count_refusal(f"a connection was refused, since {self._max_connections} are open")
            else:
                self._connection_count += 1
                try:
                    await self._receive_call(reader)
                finally:
                    self._connection_count -= 1

    async def _receive_call(self, reader: asyncio.StreamReader) -> None:
        parser, stream_id, warning = AudioSocketParser(), None, None
        try:
            async with asyncio.timeout(UUID_TIMEOUT_S) as timeout:
                while not parser.has_ended and (data := await reader.read(_READ_BYTES)):
                    for item in parser.parse_bytes(data):
                        if not isinstance(item, uuid.UUID):
                            self.calls.add_chunk(stream_id, item)
                        elif (stream_id := self.calls.start_call(str(item))) is None:
                            return
                        timeout.reschedule(asyncio.get_running_loop().time() + IDLE_TIMEOUT_S)
        except TimeoutError:
            missing = f"audio for {IDLE_TIMEOUT_S:g}" if stream_id else f"UUID in {UUID_TIMEOUT_S:g}"
            self.calls.count_refusal(warning := f"a connection was closed: it sent no {missing} s")
        except ProtocolError as error:
            warning = f"a connection was closed: {error}"
            if stream_id:
                self.calls.report_fault(InputHealth.UNDECODABLE, warning)
            else:
                self.calls.count_refusal(warning)
        except OSError:
            warning = "the connection was lost"
        finally:
            for chunk in parser.flush_audio():
                self.calls.add_chunk(stream_id, chunk)
            self.calls.end_call(stream_id, warning)
