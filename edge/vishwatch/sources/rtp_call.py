"""One party's RTP, decoded into an entry of a call table."""

import functools
import math
from collections.abc import Mapping

from vishwatch.events import generate_id
from vishwatch.health import InputHealth
from vishwatch.sources.call_table import CallTable
from vishwatch.voip.codecs import Codec
from vishwatch.voip.rtp_stream import RtpStream


class RtpCall:
    """Give `stream` the packets, and call `poll_stream` a few times a second."""

    def __init__(
        self, calls: CallTable, call_id: str | None, caller: str | None, codecs: Mapping[int, Codec], now_s: float
    ) -> None:
        self._calls, self._start_s, self._has_record = calls, now_s, call_id is not None
        self._stream_id = calls.start_call(call_id, caller)
        self.stream = RtpStream(functools.partial(calls.add_chunk, self._stream_id), codecs, now_s)

    @property
    def is_refused(self) -> bool:
        return self._stream_id is None

    def poll_stream(self, now_s: float) -> None:
        self.stream.release_audio(now_s)
        if self.stream.is_undecodable:
            self._calls.report_fault(InputHealth.UNDECODABLE, f"a call is not being judged: {self.stream.problem}")
        if self.stream.problem and not self._has_record:  # Without speech no call would start.
            self._has_record = True
            self._calls.end_call(self._calls.start_call(generate_id()), f"not judged: {self.stream.problem}")

    def end_call(self, end_s: float) -> None:
        self.poll_stream(math.inf)
        lacks_audio = self._has_record and not self.stream.has_audio
        problem = self.stream.problem or ("no audio arrived from this party" if lacks_audio else None)
        self._calls.end_call(self._stream_id, problem and f"not judged: {problem}", max(0.0, end_s - self._start_s))
