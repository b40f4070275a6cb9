"""Which of Asterisk's channels carry an outside party, and that party's number."""

import re
from fnmatch import fnmatchcase
from urllib.parse import unquote

from vishwatch.sources.ari.client import AriClient, Resource
from vishwatch.sources.ari.url import AriUrl

# These carry Asterisk's own audio, or a copy of another channel's.
_TAP_TECHNOLOGIES = ("Snoop", "UnicastRTP")
_INTERNAL_TECHNOLOGIES = (
    *("Announcer", "AudioSocket", "CBAnn", "CBRec", "Local", "Message", "MulticastRTP", "Recorder", "Surrogate"),
    "WebSocket",
)
_INSIDE_CONTEXT = re.compile(r"(from[-_])?(internal|inside|extensions|phones)", re.IGNORECASE)
_URI_USER = re.compile(r"sips?:([^@;:]+)[^@]*@")


async def is_outside_party(client: AriClient, channel: Resource, url: AriUrl) -> bool:
    """It depends only on the PBX's configuration, since a caller can claim any number."""
    technology, _, name = channel["name"].partition("/")
    endpoint = name.rpartition("-")[0] or name

    def matches_any(patterns: list[str]) -> bool:
        qualified = f"{technology}/{endpoint}"
        return any(fnmatchcase(qualified if "/" in pattern else endpoint, pattern) for pattern in patterns)

    if technology in _TAP_TECHNOLOGIES or matches_any(url.inside_patterns):
        return False
    if technology in _INTERNAL_TECHNOLOGIES:
        return matches_any([pattern for pattern in url.outside_patterns if pattern.startswith(f"{technology}/")])
    if url.outside_patterns:
        return matches_any(url.outside_patterns)
    if url.inside_patterns or technology != "PJSIP" or "trunk" in endpoint.lower():
        return True
    context = await client.read_variable(channel["id"], f"PJSIP_ENDPOINT({endpoint},context)")
    caller_id = await client.read_variable(channel["id"], f"PJSIP_ENDPOINT({endpoint},callerid)")
    return not (_INSIDE_CONTEXT.fullmatch(context) or caller_id == endpoint or caller_id.endswith(f"<{endpoint}>"))


async def read_party_number(client: AriClient, channel: Resource) -> str | None:
    """The caller ID of a leg that Asterisk dialled is only the dialplan's extension, such as `s`, or has its prefix."""
    is_outgoing = channel["dialplan"].get("app_data") == "(Outgoing Line)" and channel["name"].startswith("PJSIP/")
    if is_outgoing and (
        match := _URI_USER.search(await client.read_variable(channel["id"], "CHANNEL(pjsip,remote_uri)"))
    ):
        return unquote(match[1])
    return channel["caller"]["number"] or None
