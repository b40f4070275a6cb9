"""Keeps a tap on each outside party, by comparing Asterisk's list of channels with the taps that exist.

Polling makes a new call, a call in progress at start-up and a lost tap one case. A subscription to all events would
also outlive its WebSocket inside Asterisk.
"""

import asyncio
import time
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass

from vishwatch.health import InputHealth
from vishwatch.sources.ari.client import AriClient, RequestError, Resource, build_path
from vishwatch.sources.ari.parties import is_outside_party, read_party_number
from vishwatch.sources.ari.tap import CODECS, Tap, hash_name, is_orphan
from vishwatch.sources.ari.url import AriUrl
from vishwatch.sources.call_table import CallTable
from vishwatch.sources.rtp_call import RtpCall
from vishwatch.voip.rtp import parse_rtp

MEDIA_TIMEOUT_S = 5.0  # A snoop channel sends silence too, so a call never has a pause this long.


@dataclass
class _TappedCall:
    audio: RtpCall
    tap: Tap | None = None
    sender_port: int = 0
    tap_problem: str | None = None


class AriCalls(asyncio.DatagramProtocol):
    """For one connection to ARI. It is also the protocol of the socket that receives every tap's RTP."""

    def __init__(self, calls: CallTable, client: AriClient, url: AriUrl, application: str, pbx_address: str) -> None:
        self._calls, self._client, self._url = calls, client, url
        self._application = application
        self._pbx_addresses = {pbx_address}  # It may report another for its RTP, if it has several or is behind NAT.
        self._tapped: dict[str, _TappedCall] = {}  # By channel id, as are the two sets.
        self._inside_ids: set[str] = set()
        self._refused_ids: set[str] = set()
        self._audio_by_port: dict[int, RtpCall] = {}

    def datagram_received(self, data: bytes, sender: tuple[str, int]) -> None:
        if not (packet := parse_rtp(data)):
            return
        if sender[0] not in self._pbx_addresses:
            self._calls.count_refusal(f"RTP from {sender[0]} was refused: that is not Asterisk's address")
        elif audio := self._audio_by_port.get(sender[1]):
            audio.stream.add_packet(packet, time.monotonic())

    async def update_taps(self, destination: str) -> None:
        channels, paths = await self._list_resources()
        self._inside_ids &= channels.keys()
        self._refused_ids &= channels.keys()
        for channel_id, call in [*self._tapped.items()]:
            if channel_id not in channels:
                self._tapped.pop(channel_id).audio.end_call(time.monotonic())
            elif call.tap and not paths.keys() >= set(call.tap.resource_ids):
                call.tap = None
        self._index_senders()
        await self._delete_orphans(channels, paths)
        known_ids = self._inside_ids | self._tapped.keys() | (self._refused_ids if self._calls.is_full else set())
        answered = [channel for channel in channels.values() if channel["state"] == "Up"]
        await _run_concurrently(self._start_call(channel) for channel in answered if channel["id"] not in known_ids)
        await _run_concurrently(
            self._create_tap(channel_id, call, destination) for channel_id, call in self._tapped.items() if not call.tap
        )
        for call in self._tapped.values():
            self._check_media(call, destination)

    async def remove_taps(self) -> None:
        self._tapped.clear()
        await self._delete_orphans(*await self._list_resources())

    async def _list_resources(self) -> tuple[dict[str, Resource], dict[str, str]]:
        """Return the channels, and the paths of channels and bridges, by id."""
        # Bridges come first, or another node's new bridge could be listed without the call that it taps.
        bridges = await self._client.send_request("GET", "bridges")
        channels = {channel["id"]: channel for channel in await self._client.send_request("GET", "channels")}
        paths = {bridge["id"]: build_path(bridge["id"], "bridges") for bridge in bridges}
        return channels, paths | {channel_id: build_path(channel_id) for channel_id in channels}

    async def _delete_orphans(self, channel_ids: Iterable[str], paths: dict[str, str]) -> None:
        used_ids = {resource_id for call in self._tapped.values() if call.tap for resource_id in call.tap.resource_ids}
        channel_hashes = set(map(hash_name, channel_ids))
        await _run_concurrently(
            self._client.delete_resource(path)
            for resource_id, path in paths.items()
            if resource_id not in used_ids and is_orphan(resource_id, self._application, channel_hashes)
        )

    async def _start_call(self, channel: Resource) -> None:
        if not await is_outside_party(self._client, channel, self._url):
            self._inside_ids.add(channel["id"])
            return
        number = await read_party_number(self._client, channel)
        if self._calls.is_full and channel["id"] in self._refused_ids:  # Each call is counted once.
            return
        if (audio := RtpCall(self._calls, channel["id"], number, CODECS, time.monotonic())).is_refused:
            self._refused_ids.add(channel["id"])
        else:
            self._tapped[channel["id"]] = _TappedCall(audio)

    async def _create_tap(self, channel_id: str, call: _TappedCall, destination: str) -> None:
        tap = Tap(self._application, channel_id)
        try:
            address, port = await tap.create_channels(self._client, destination)
            self._pbx_addresses.add(address)
            await tap.bridge_channels(self._client)
        except RequestError as error:  # Usually the call has just ended. Otherwise the next poll tries again.
            call.tap_problem = str(error)
        else:
            call.tap, call.sender_port, call.tap_problem = tap, port, None
            self._index_senders()

    def _index_senders(self) -> None:
        self._audio_by_port = {call.sender_port: call.audio for call in self._tapped.values() if call.tap}

    def _check_media(self, call: _TappedCall, destination: str) -> None:
        call.audio.poll_stream(now_s := time.monotonic())
        if now_s - call.audio.stream.last_packet_s > MEDIA_TIMEOUT_S:
            cause = call.tap_problem or f"no RTP arrives at {destination}: check the firewall, or give media_host"
            self._calls.report_fault(InputHealth.MISSING, f"a call is not being judged: {cause}")


async def _run_concurrently(requests: Iterable[Awaitable[None]]) -> None:
    """Raise only after all have finished, so that none creates a resource after the clean-up."""
    for error in await asyncio.gather(*requests, return_exceptions=True):
        if error:
            raise error
