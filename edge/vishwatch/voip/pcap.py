"""pcap and pcapng files, which may arrive through a pipe."""

from collections.abc import Iterator

import dpkt

from vishwatch.audio.byte_reader import ByteReader
from vishwatch.errors import AudioError
from vishwatch.voip.packets import LINK_TYPES, FrameDecoder, Segment

_MAX_BLOCK_BYTES = 2**20


class PcapReader:
    def __init__(self, reader: ByteReader) -> None:
        self._reader = reader
        self.warning: str | None = None  # Valid after `read_segments`.
        try:
            self._frames = (dpkt.pcapng if reader.peek(1) == b"\n" else dpkt.pcap).Reader(self)
        except (dpkt.Error, ValueError) as error:
            raise AudioError("its capture header is truncated or damaged") from error
        if (link_type := self._frames.datalink()) not in LINK_TYPES:
            raise AudioError(f"its link type ({link_type}) is not supported: capture on an Ethernet interface")
        self._decoder = FrameDecoder(link_type)

    def read(self, size: int) -> bytes:
        """The file interface for dpkt, which trusts each length field and expects whole reads."""
        if not 0 <= size <= _MAX_BLOCK_BYTES:
            raise ValueError(f"size={size} is not a plausible block length")
        if 0 < len(data := self._reader.read_exactly(size)) < size:
            raise ValueError("the last block is incomplete")
        return data

    def read_segments(self) -> Iterator[tuple[float, Segment | None]]:
        """Yield each frame's capture time, with its UDP or TCP payload if it has one."""
        try:
            for time_s, frame in self._frames:
                yield float(time_s), self._decoder.decode_frame(frame)
        except (dpkt.Error, ValueError):
            self.warning = "the capture is truncated or damaged: only the packets before that point were judged"
