"""The URL of an ARI input. No error message repeats it, since it may contain a password."""

import ipaddress
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from vishwatch.errors import UsageError

_OPTION_NAMES = ("outside", "inside", "media_host", "media_port", "ca_file")


class AriUrl(NamedTuple):
    base_url: str  # Of the REST interface.
    user: str
    outside_patterns: list[str]
    inside_patterns: list[str]
    media_host: str  # Empty for the local address of the connection to ARI.
    media_port: int
    ca_file: str


def parse_ari_url(url: str) -> AriUrl:
    try:
        parts = urlsplit(url)
        if parts.password is not None:
            raise UsageError("an ari:// input must not contain a password: put it in ari_password_file")
        if not parts.username or not parts.hostname or not parts.hostname.encode("idna") or parts.fragment:
            raise ValueError
        scheme, default_port = ("https", 8_089) if parts.scheme == "aris" else ("http", 8_088)
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        base_url = f"{scheme}://{host}:{parts.port or default_port}{parts.path.rstrip('/').removesuffix('/ari')}/ari"
    except ValueError:
        raise UsageError("an ari:// input is not valid: write ari://USER@HOST:PORT") from None
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    options = dict(pairs)
    if len(options) < len(pairs) or options.keys() - set(_OPTION_NAMES) or not all(options.values()):
        raise UsageError(f"an ari:// input takes only {', '.join(_OPTION_NAMES)} as options, each once, with a value")
    if "ca_file" in options and scheme != "https":
        raise UsageError("ca_file has no effect on ari://, which is not encrypted: write aris://")
    return AriUrl(
        base_url,
        unquote(parts.username),
        _split_patterns(options.get("outside", "")),
        _split_patterns(options.get("inside", "")),
        _validate_media_host(options.get("media_host", "")),
        _parse_media_port(options.get("media_port", "0")),
        options.get("ca_file", ""),
    )


def _split_patterns(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _validate_media_host(host: str) -> str:
    try:
        if not host or not ipaddress.ip_address(host).is_unspecified:
            return host
    except ValueError:
        pass
    raise UsageError("media_host must be the IP address at which Asterisk reaches this machine")


def _parse_media_port(text: str) -> int:
    if not text.isdecimal() or int(text[:6]) > 0xFFFF:
        raise UsageError("media_port must be a whole number up to 65535")
    return int(text[:6])
