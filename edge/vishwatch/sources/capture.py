"""`capture://INTERFACE`: SIP and RTP that pass a network interface. Nothing is ever sent."""

import socket
import struct
import time

from vishwatch.errors import DeviceError, UsageError
from vishwatch.settings import Settings
from vishwatch.sources.captured_calls import POLL_INTERVAL_S, CapturedCalls
from vishwatch.sources.line import LineSource
from vishwatch.sources.listening import enlarge_receive_buffer
from vishwatch.sources.locality import Locality
from vishwatch.voip.packets import ETHERNET, FrameDecoder

# From linux/if_packet.h and if_ether.h.
_SOL_PACKET, _PACKET_ADD_MEMBERSHIP, _PACKET_MR_PROMISC, _PACKET_STATISTICS = 263, 1, 1, 6
_ETH_P_ALL = 3
_MAX_PACKET_BYTES = 65_535
_STATISTICS_INTERVAL_S = 2.0


class CaptureSource(LineSource):
    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(url, settings)
        self._interface = url.partition("://")[2].removesuffix("/")
        if not self._interface or set(self._interface) & set("/? "):
            raise UsageError(f"input {url} is not valid: write capture://INTERFACE, such as capture://eth0")
        self._locality = Locality(settings.local_phones)

    def _serve_calls(self) -> None:
        captured, decoder, checked_at_s = CapturedCalls(self.calls, self._locality), FrameDecoder(ETHERNET), 0.0
        with self._create_socket() as receiver:
            self._bind_interface(receiver)
            self._report_ready("capturing")
            while not self._closing.is_set():
                try:
                    packet, (_, ether_type, *_) = receiver.recvfrom(_MAX_PACKET_BYTES)
                    # The kernel strips each interface's own link header, so a uniform one is put in its place.
                    segment = decoder.decode_frame(bytes(12) + ether_type.to_bytes(2) + packet)
                except TimeoutError:
                    segment = None
                captured.add_segment(segment, now_s := time.monotonic())
                if now_s - checked_at_s >= _STATISTICS_INTERVAL_S:
                    checked_at_s = now_s
                    self._check_drops(receiver)

    def _create_socket(self) -> socket.socket:
        try:
            protocol = socket.htons(_ETH_P_ALL) if self._interface == "any" else 0
            receiver = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, protocol)
        except OSError as error:
            advice = "run as root, or for the service run `sudo vishwatch setup --yes`"
            raise DeviceError(f"capturing needs CAP_NET_RAW ({error.strerror}): {advice}") from error
        enlarge_receive_buffer(receiver)
        receiver.settimeout(POLL_INTERVAL_S)
        return receiver

    def _bind_interface(self, receiver: socket.socket) -> None:
        if self._interface == "any":
            return
        try:
            index = socket.if_nametoindex(self._interface)
        except OSError as error:
            raise DeviceError(f"there is no interface {self._interface}: `ip link` lists them") from error
        receiver.bind((self._interface, _ETH_P_ALL))
        if receiver.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise DeviceError(f"interface {self._interface} is down")
        # A mirror port carries frames for other hosts.
        receiver.setsockopt(_SOL_PACKET, _PACKET_ADD_MEMBERSHIP, struct.pack("iHH8x", index, _PACKET_MR_PROMISC, 0))

    def _check_drops(self, receiver: socket.socket) -> None:
        if struct.unpack("II", receiver.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1]:
            self.overflow_count += 1
            self.calls.report_overload("packets were lost: mirror only the phone's traffic, or raise net.core.rmem_max")
