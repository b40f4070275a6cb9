"""RTP packets from audio, and a sender."""

import socket
import struct
import subprocess
import time

from support.speech import RATE_HZ, encode_pcm

# The payload type, FFmpeg's flags and the bytes in 20 ms.
CODECS = {
    "pcmu": (0, "-ar 8000 -f mulaw", 160),
    "pcma": (8, "-ar 8000 -f alaw", 160),
    "g722": (9, "-f g722", 160),
    "gsm": (3, "-ar 8000 -f gsm", 33),
}


def encode_frames(audio, codec="pcmu"):
    """Return the payload type and the payload of each 20 ms."""
    payload_type, flags, size = CODECS[codec]
    command = f"ffmpeg -v error -f s16le -ar {RATE_HZ} -ac 1 -i - {flags} -".split()
    data = subprocess.check_output(command, input=encode_pcm(audio))
    return [(payload_type, data[start : start + size]) for start in range(0, len(data) - size + 1, size)]


def build_packet(payload_type, payload, sequence, timestamp, ssrc=1):
    return struct.pack("!BBHII", 0x80, payload_type, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def build_packets(frames, ssrc=1, first_sequence=0, first_timestamp=0):
    return [
        build_packet(*frame, first_sequence + index, first_timestamp + 160 * index, ssrc)
        for index, frame in enumerate(frames)
    ]


def send_streams(port, streams, speed=1):
    """Send lists of packets side by side to loopback, at `speed` times real time."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        start_s = time.monotonic()
        for index in range(max(map(len, streams))):
            time.sleep(max(0, start_s + 0.02 * index / speed - time.monotonic()))
            for packet in (stream[index] for stream in streams if index < len(stream)):
                sender.sendto(packet, ("127.0.0.1", port))
