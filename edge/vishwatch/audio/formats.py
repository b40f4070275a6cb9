"""Format identification: containers by signature, headerless telephony audio by extension."""

import contextlib
import re
from pathlib import Path

SIGNATURE_BYTES = 12

# By FFmpeg demuxer. Each has at least 4 bytes, so raw PCM does not match by chance; an MP3 sync word would.
_SIGNATURES = {
    "wav": rb"(RIFF|RIFX|RF64|BW64)....WAVE",
    "w64": rb"riff\x2e\x91\xcf\x11",
    "aiff": rb"FORM....AIF[FC]",
    "amr": rb"#!AMR",
    "au": rb"\.snd\0",
    "caf": rb"caff\0\x01",
    "flac": rb"fLaC[\0\x80]",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mp3": rb"ID3[\x02-\x04]\0",
    "mp4": rb"\0...ftyp",
    "ogg": rb"OggS\0",
}

# pcap in either byte order (microseconds, nanoseconds, or the FRITZ!Box's modified format), and pcapng.
_CAPTURE_SIGNATURE = (
    rb"\xa1\xb2(\xc3\xd4|\x3c\x4d|\xcd\x34)\0\x02|(\xd4\xc3|\x4d\x3c|\x34\xcd)\xb2\xa1\x02\0"
    rb"|\n\r\r\n....(\x1a\x2b\x3c\x4d|\x4d\x3c\x2b\x1a)"
)

_SLN_RATES_HZ = {"": 8_000, "44": 44_100} | {str(khz): 1000 * khz for khz in (12, 16, 24, 32, 48, 96, 192)}

# Asterisk's and SoX's extensions: the FFmpeg demuxer and its options. All are mono.
HEADERLESS_FORMATS: dict[str, tuple[str, dict[str, str]]] = {
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw", ".pcm"), ("mulaw", {"sample_rate": "8000"})),
    **dict.fromkeys((".al", ".alaw", ".alw"), ("alaw", {"sample_rate": "8000"})),
    **{f".sln{suffix}": ("s16le", {"sample_rate": str(rate_hz)}) for suffix, rate_hz in _SLN_RATES_HZ.items()},
    **{f".g726-{8 * bits}": ("g726le", {"code_size": str(bits)}) for bits in (2, 3, 4, 5)},
    **{f".{demuxer}": (demuxer, {}) for demuxer in ("gsm", "g722", "g729")},
}


def identify_container(prefix: bytes) -> str | None:
    """Return the demuxer for input that starts with `prefix`, if its signature is unambiguous."""
    return next((demuxer for demuxer, pattern in _SIGNATURES.items() if re.match(pattern, prefix, re.DOTALL)), None)


def is_capture(prefix: bytes) -> bool:
    return bool(re.match(_CAPTURE_SIGNATURE, prefix, re.DOTALL))


def is_capture_file(path: Path) -> bool:
    """False for a pipe, which must not be consumed, and for an unreadable file, whose decoder names the cause."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return is_capture(file.read(SIGNATURE_BYTES))
    return False
