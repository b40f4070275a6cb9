"""Packet captures of SIP calls, built from audio."""

import socket

import dpkt

from support.rtp import build_packets

PHONE, PROVIDER = "192.168.1.20", "203.0.113.5"
NUMBERS = {PHONE: "+15550199", PROVIDER: "+15550100"}


def build_frame(source, destination, payload, tcp_sequence=None, vlan=None):
    (source_host, source_port), (destination_host, destination_port) = source, destination
    ports = {"sport": source_port, "dport": destination_port, "data": payload}
    is_tcp, is_ipv6 = tcp_sequence is not None, ":" in source_host
    transport = dpkt.tcp.TCP(seq=tcp_sequence, **ports) if is_tcp else dpkt.udp.UDP(ulen=8 + len(payload), **ports)
    family, protocol = socket.AF_INET6 if is_ipv6 else socket.AF_INET, 6 if is_tcp else 17
    hosts = {"src": socket.inet_pton(family, source_host), "dst": socket.inet_pton(family, destination_host)}
    if is_ipv6:
        packet = b"\x86\xdd" + bytes(dpkt.ip6.IP6(nxt=protocol, plen=len(transport), data=transport, **hosts))
    else:
        packet = b"\x08\x00" + bytes(dpkt.ip.IP(p=protocol, data=transport, **hosts))
    return bytes(12) + (b"\x81\x00" + vlan.to_bytes(2) if vlan else b"") + packet


def build_sdp(host, port, profile="RTP/AVP", attributes=""):
    return f"v=0\r\nc=IN IP{6 if ':' in host else 4} {host}\r\nm=audio {port} {profile} 0 8 9\r\n{attributes}"


class CallRecorder:
    """Appends the timestamped frames of one call between two hosts to `frames`."""

    def __init__(self, caller=PROVIDER, callee=PHONE, call_id="call-1", port=10_000, tcp=False, **options):
        self.caller, self.callee, self.call_id, self.frames, self.time_s = caller, callee, call_id, [], 0.0
        self.ports, self._options = {caller: port, callee: port + 2}, options
        self._tcp_sequences = dict.fromkeys((caller, callee), 2**32 - 100) if tcp else None
        self._packet_counts = dict.fromkeys((caller, callee), 0)

    def get_peer(self, host):
        return self.callee if host == self.caller else self.caller

    def send_sip(self, sender, method, status=None, sdp="", sequence=1):
        """Over TCP the headers are compact, and each message is split."""
        client = self.get_peer(sender) if status else sender
        names = "ftil" if self._tcp_sequences else ("From", "To", "Call-ID", "Content-Length")
        parties = (f'"A" <sip:{NUMBERS.get(host, "100")}@x>;tag={host}' for host in (client, self.get_peer(client)))
        headers = [f"{name}: {value}" for name, value in zip(names, (*parties, self.call_id, len(sdp)), strict=True)]
        start_line = f"SIP/2.0 {status} Reason" if status else f"{method} sip:100@x SIP/2.0"
        data = "\r\n".join([start_line, f"CSeq: {sequence} {method}", *headers, "", sdp]).encode()
        endpoints = (sender, 5060), (self.get_peer(sender), 5060)
        for payload in [data[:60], data[60:]] if self._tcp_sequences else [data]:
            sequence = self._tcp_sequences and self._tcp_sequences[sender] % 2**32
            self.frames.append((self.time_s, build_frame(*endpoints, payload, sequence, **self._options)))
            if self._tcp_sequences:
                self._tcp_sequences[sender] += len(payload)

    def send_invite(self, sender=None, status=200, sequence=1, **sdp_options):
        for host, code in ((sender := sender or self.caller, None), (self.get_peer(sender), status)):
            self.send_sip(host, "INVITE", code, build_sdp(host, self.ports[host], **sdp_options), sequence)

    def send_audio(self, frames_by_sender):
        for sender, frames in frames_by_sender.items():
            endpoints = [(host, self.ports[host]) for host in (sender, self.get_peer(sender))]
            first = self._packet_counts[sender]
            for index, packet in enumerate(
                build_packets(frames, self.ports[sender], first, round(8_000 * self.time_s))
            ):
                self.frames.append((self.time_s + 0.02 * index, build_frame(*endpoints, packet, **self._options)))
            self._packet_counts[sender] += len(frames)
        self.time_s += 0.02 * max(map(len, frames_by_sender.values()))

    def record_call(self, frames_by_sender):
        self.send_invite()
        self.send_audio(frames_by_sender)
        self.send_sip(self.caller, "BYE")
        return self


def save_capture(path, *recorders):
    with path.open("wb") as file:
        writer = (dpkt.pcapng if path.suffix == ".pcapng" else dpkt.pcap).Writer(file)
        for time_s, frame in sorted(
            (item for recorder in recorders for item in recorder.frames), key=lambda item: item[0]
        ):
            writer.writepkt(frame, 1e9 + time_s)
    return path
