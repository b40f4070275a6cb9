"""The audio stream of a session description (RFC 8866)."""

import ipaddress
import re
from typing import NamedTuple

from vishwatch.voip.codecs import Codec

_MEDIA = re.compile(r"^m=audio +([1-9]\d{0,4})(?:/\d+)? +(\S+)", re.ASCII)
_CONNECTION = re.compile(r"^c=IN +IP[46] +\[?([0-9A-Fa-f:.]+)", re.MULTILINE)
_RTPMAP = re.compile(r"^a=rtpmap: ?(\d{1,3}) +([\w.-]{1,32})/(\d{1,6})", re.MULTILINE | re.ASCII)
_HOLD = re.compile(r"^a=(sendonly|recvonly|inactive)", re.MULTILINE)


class AudioDescription(NamedTuple):
    address: bytes | None  # Packed. The description's author receives there.
    port: int
    codecs: dict[int, Codec]  # By payload type.
    is_encrypted: bool
    is_on_hold: bool


def parse_sdp(text: str) -> AudioDescription | None:
    """Return the first enabled audio stream. `text` may have other content around it, as a multipart body does."""
    session, *sections = re.split(r"(?m)^(?=m=)", text)
    for section in sections:
        if media := _MEDIA.match(section):
            address = _parse_address(_CONNECTION.search(section) or _CONNECTION.search(session))
            codecs = {int(number): Codec(name.lower(), int(rate)) for number, name, rate in _RTPMAP.findall(section)}
            is_on_hold = bool(_HOLD.search(section + "\n" + session)) or (address is not None and not any(address))
            return AudioDescription(address, int(media[1]), codecs, "SAVP" in media[2].upper(), is_on_hold)
    return None


def _parse_address(match: re.Match[str] | None) -> bytes | None:
    try:
        return ipaddress.ip_address(match[1]).packed if match else None
    except ValueError:
        return None
