"""A tap on a channel: a snoop channel and an external media channel in a bridge, none of them part of the call."""

import asyncio
import functools
import hashlib
import re
import secrets
from collections.abc import Collection
from http import HTTPStatus

from vishwatch.sources.ari.client import AriClient, RequestError, build_path
from vishwatch.voip.codecs import Codec

CODECS = {118: Codec("l16", 16_000)}  # Asterisk's fixed payload type for slin16.

# The id names the owner and the tapped channel, so that a process can recognize what another left behind.
_RESOURCE_ID = re.compile(r"(?P<application>vishwatch-\w+-\d+)-(?P<channel_hash>\w+)-\w+-(snoop|media|bridge)")
_JOIN_RETRY_DELAYS_S = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


class Tap:
    def __init__(self, application: str, channel_id: str) -> None:
        self._application, self._channel_id = application, channel_id
        prefix = f"{application}-{hash_name(channel_id)}-{secrets.token_hex(4)}"
        self.resource_ids = (f"{prefix}-snoop", f"{prefix}-media", f"{prefix}-bridge")

    async def create_channels(self, client: AriClient, destination: str) -> tuple[str, int]:
        """Return the address and the port from which Asterisk will send RTP to `destination`."""
        snoop_id, media_id, _ = self.resource_ids
        post = functools.partial(client.send_request, "POST", app=self._application)
        await post(f"{build_path(self._channel_id)}/snoop", snoopId=snoop_id, spy="in")
        media = await post("channels/externalMedia", channelId=media_id, external_host=destination, format="slin16")
        return media["channelvars"]["UNICASTRTP_LOCAL_ADDRESS"], int(media["channelvars"]["UNICASTRTP_LOCAL_PORT"])

    async def bridge_channels(self, client: AriClient) -> None:
        snoop_id, media_id, bridge_id = self.resource_ids
        await client.send_request("POST", "bridges", bridgeId=bridge_id, type="mixing,proxy_media")
        for delay_s in _JOIN_RETRY_DELAYS_S:
            await asyncio.sleep(delay_s)
            try:
                await client.send_request("POST", f"bridges/{bridge_id}/addChannel", channel=f"{snoop_id},{media_id}")
                return
            except RequestError as error:  # With 422, a new channel has not entered the application yet.
                if error.status != HTTPStatus.UNPROCESSABLE_ENTITY or delay_s == _JOIN_RETRY_DELAYS_S[-1]:
                    raise


def hash_name(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:12]


def is_orphan(resource_id: str, application: str, channel_hashes: Collection[str]) -> bool:
    """For a resource that this process does not use: whether it is ours, or another node's tap on an ended call."""
    match = _RESOURCE_ID.fullmatch(resource_id)
    return match is not None and (match["application"] == application or match["channel_hash"] not in channel_hashes)
