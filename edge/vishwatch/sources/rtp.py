"""`rtp://HOST:PORT`: RTP that a phone system or a relay sends here."""

import select
import time

from vishwatch.errors import UsageError
from vishwatch.settings import Settings
from vishwatch.sources.bare_rtp import BareRtpCalls
from vishwatch.sources.line import LineSource
from vishwatch.sources.listening import bind_udp_socket, build_sender_filter, parse_listen_url
from vishwatch.voip.codecs import Codec
from vishwatch.voip.rtp import parse_rtp
from vishwatch.voip.sdp import parse_sdp

MAX_PACKET_BYTES = 8_192
_MAX_SDP_CHARACTERS = 65_536
_POLL_INTERVAL_S = 0.2
_BATCH_INTERVAL_S = 0.02  # A wake-up for each packet would cost more than decoding it.
_MAX_BATCH_PACKETS = 1_000


class RtpSource(LineSource):
    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(url, settings)
        self._host, self._port, options = parse_listen_url(url, ["sdp"])
        self._is_allowed = build_sender_filter(settings.allowed_senders)
        self._codecs = _read_codecs(options["sdp"], settings) if "sdp" in options else {}

    def _serve_calls(self) -> None:
        streams, polled_at_s = BareRtpCalls(self.calls, self._codecs), 0.0
        with bind_udp_socket(self._host, self._port) as receiver:
            receiver.setblocking(False)
            (poller := select.poll()).register(receiver, select.POLLIN)
            self._report_ready("listening")
            while not self._closing.is_set():
                poller.poll(1e3 * _POLL_INTERVAL_S)
                try:
                    for _ in range(_MAX_BATCH_PACKETS):
                        self._handle_datagram(streams, *receiver.recvfrom(MAX_PACKET_BYTES + 1))
                except BlockingIOError:
                    time.sleep(_BATCH_INTERVAL_S)
                if (now_s := time.monotonic()) - polled_at_s >= _POLL_INTERVAL_S:
                    streams.poll_streams(polled_at_s := now_s)

    def _handle_datagram(self, streams: BareRtpCalls, data: bytes, sender: tuple[str, int]) -> None:
        if not (packet := parse_rtp(data)):
            return
        if not self._is_allowed(sender[0]):
            self.calls.count_refusal(f"RTP from {sender[0]} was refused: add it to allowed_senders")
        elif len(data) > MAX_PACKET_BYTES:
            self.calls.count_refusal(f"a packet of over {MAX_PACKET_BYTES} bytes was refused")
        else:
            streams.add_packet((sender, packet.ssrc), packet, time.monotonic())


def _read_codecs(name: str, settings: Settings) -> dict[int, Codec]:
    path = settings.resolve_path(name)
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            description = parse_sdp(file.read(_MAX_SDP_CHARACTERS))
    except OSError as error:
        raise UsageError(f"the SDP file {path} cannot be read: {error.strerror}") from error
    if not description:
        raise UsageError(f"the SDP file {path} has no `m=audio` line, or is not UTF-8")
    return description.codecs
