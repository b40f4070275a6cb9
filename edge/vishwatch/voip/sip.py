"""The parts of a SIP message (RFC 3261) that identify a call, its parties and its media."""

import re
from typing import NamedTuple
from urllib.parse import unquote

MAX_MESSAGE_BYTES = 65_535

_START_LINE = re.compile(rb"(?:\r?\n){0,4}(?:SIP/2\.0 (\d{3})\b|([A-Z]{3,16}) \S{1,2000} SIP/2\.0\r?\n)")
_HEADER_END = re.compile(rb"\r?\n\r?\n")
_CONTENT_LENGTH = re.compile(rb"^(?:content-length|l)[ \t]*:[ \t]*(\d{1,9})", re.IGNORECASE | re.MULTILINE)
_COMPACT_NAMES = {"i": "call-id", "f": "from", "t": "to"}
_DISPLAY_NAME = re.compile(r'^"(?:[^"\\]|\\.)*+"')
_USER = re.compile(r"(?:sips?|tel):([^@;>:?\s]*)", re.IGNORECASE)
_TAG = re.compile(r";\s*+tag\s*+=\s*+([^;\s]+)", re.IGNORECASE)
_MAX_SEGMENTS = 64


class SipMessage(NamedTuple):
    method: str  # Of the request, also in a response.
    status: int | None  # None in a request.
    sequence: str
    call_id: str
    from_tag: str
    from_user: str | None
    to_user: str | None
    body: str


def is_sip(data: bytes) -> bool:
    return bool(_START_LINE.match(data))


def parse_sip(data: bytes) -> SipMessage | None:
    if not (start_line := _START_LINE.match(data)):
        return None
    head, *body = _HEADER_END.split(data.lstrip(), maxsplit=1)
    headers: dict[str, str] = {}
    for line in re.sub(r"\r?\n[ \t]", " ", head.decode(errors="replace")).split("\n")[1:]:
        name, _, value = line.partition(":")
        headers.setdefault(_COMPACT_NAMES.get(name := name.strip().lower(), name), value.strip())
    call_id, cseq, sender = headers.get("call-id"), headers.get("cseq", "").split(), headers.get("from", "")
    if not call_id or len(cseq) != 2:
        return None
    tag = _TAG.search(sender.rpartition(">")[2])
    return SipMessage(
        cseq[1].upper(),
        int(start_line[1]) if start_line[1] else None,
        cseq[0],
        call_id,
        tag[1] if tag else "",
        _parse_user(headers.get("p-asserted-identity", "")) or _parse_user(sender),
        _parse_user(headers.get("to", "")),
        b"".join(body).decode(errors="replace"),
    )


def _parse_user(address: str) -> str | None:
    """The display name is skipped, since it can imitate a URI."""
    address = _DISPLAY_NAME.sub("", address)
    user = _USER.search(address.partition("<")[2] or address)
    return (unquote(user[1]) or None) if user else None


class MessageTooLongError(ValueError):
    pass


class SipStream:
    """Messages from one direction of a TCP connection. A lost segment costs only the messages that it touches."""

    def __init__(self) -> None:
        # All by sequence number, and only the latest.
        self._seen_sizes: dict[int, int] = {}
        self._early_segments: dict[int, bytes] = {}
        self._partial_messages: dict[int, bytes] = {}  # By where each continues.

    def add_segment(self, sequence: int, data: bytes) -> list[bytes]:
        seen_size = self._seen_sizes.get(sequence, 0)  # A retransmission may carry more than the original.
        if len(data) <= seen_size:
            return []
        self._seen_sizes[sequence] = len(data)
        sequence, data = (sequence + seen_size) % 2**32, data[seen_size:]
        messages: list[bytes] = []
        if sequence in self._partial_messages or is_sip(data):
            buffer = self._partial_messages.pop(sequence, b"")
            while data:
                buffer, sequence = buffer + data, (sequence + len(data)) % 2**32
                data = self._early_segments.pop(sequence, b"")
            messages, self._partial_messages[sequence] = _split_messages(buffer)
        else:
            self._early_segments[sequence] = data
        for table in (self._seen_sizes, self._early_segments, self._partial_messages):
            if len(table) > _MAX_SEGMENTS:
                del table[next(iter(table))]
        return messages


def _split_messages(buffer: bytes) -> tuple[list[bytes], bytes]:
    """Return the complete messages, and the remainder."""
    messages: list[bytes] = []
    while True:
        buffer = buffer.lstrip(b"\r\n")  # Keep-alives.
        head = _HEADER_END.search(buffer)
        length = head and _CONTENT_LENGTH.search(buffer, 0, head.start())
        size = head.end() + (int(length[1]) if length else 0) if head else len(buffer) + 1
        if size > MAX_MESSAGE_BYTES:
            raise MessageTooLongError(f"a SIP message of over {MAX_MESSAGE_BYTES} bytes was refused")
        if size > len(buffer):
            return messages, buffer
        messages.append(buffer[:size])
        buffer = buffer[size:]
