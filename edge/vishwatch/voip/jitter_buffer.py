"""Restores the order of one SSRC's packets. A packet that is in order passes without delay."""

from vishwatch.voip.rtp import RtpPacket, subtract_wrapped

_MAX_WAIT_S = 0.2
_MAX_MISORDER = 100  # In packets. A larger step of the sequence number is a restart of the sender.


class JitterBuffer:
    def __init__(self) -> None:
        self._next_sequence: int | None = None
        self._waiting: dict[int, tuple[RtpPacket, float]] = {}  # With arrival times, in order of arrival.

    def add_packet(self, packet: RtpPacket, now_s: float) -> list[RtpPacket]:
        """Return the packets that are now due, in order. Duplicates and late packets are dropped."""
        if packet.sequence == self._next_sequence and not self._waiting:
            self._next_sequence = packet.sequence + 1 & 0xFFFF
            return [packet]
        due = []
        if self._next_sequence is None or abs(self._get_distance(packet.sequence)) > _MAX_MISORDER:
            due = self.release_packets(float("inf"))
            self._next_sequence = packet.sequence
        if self._get_distance(packet.sequence) >= 0:
            self._waiting.setdefault(packet.sequence, (packet, now_s))
        return due + self.release_packets(now_s)

    def release_packets(self, now_s: float) -> list[RtpPacket]:
        """A packet that has been missing for _MAX_WAIT_S is taken as lost."""
        due = []
        while self._waiting:
            if self._next_sequence is None or self._next_sequence not in self._waiting:
                if now_s - next(iter(self._waiting.values()))[1] < _MAX_WAIT_S:
                    break
                self._next_sequence = min(self._waiting, key=self._get_distance)
            due.append(self._waiting.pop(self._next_sequence)[0])
            self._next_sequence = self._next_sequence + 1 & 0xFFFF
        return due

    def _get_distance(self, sequence: int) -> int:
        return subtract_wrapped(sequence, self._next_sequence or 0, 16)
