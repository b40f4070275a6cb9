"""The carrier: keeps a paired phone connected, relays its calls, and publishes them on the tap."""

import asyncio
import contextlib
import logging
import math
import shutil
import socket
import time
from pathlib import Path

from vishwatch.bluetooth.audio_link import SpeakerphoneError, relay_audio
from vishwatch.bluetooth.bus import DEVICE, GATEWAY_UUID, PCM, RFCOMM, BlueAlsa, BlueZ, connect_system_bus
from vishwatch.bluetooth.call_state import SETUP_COMMANDS, CallState
from vishwatch.bluetooth.tap import DEFAULT_TAP_PATH, TapServer
from vishwatch.daemon.systemd import notify_manager
from vishwatch.errors import DeviceError
from vishwatch.logs import get_rate_limited_logger

log = get_rate_limited_logger(__name__)
status_log = logging.getLogger(f"{__name__}.status")  # Not rate-limited: its last line is the current status.

_TAP_INTERVAL_S = 0.2
_POLL_INTERVAL_S = 1.0
_RECONNECT_INTERVAL_S = 15.0
_SPEAKERPHONE_RETRY_S = 60.0
_REOPEN_INTERVAL_S = 0.25
_COMMAND_INTERVAL_S = 1.0


class Carrier:
    """Serves one phone at a time. A phone that it cannot serve is disconnected, so its calls stay on the handset."""

    def __init__(self, bluez: BlueZ, bluealsa: BlueAlsa, card_directory: Path) -> None:
        self._bluez, self._bluealsa, self._card_directory = bluez, bluealsa, card_directory
        self._call = CallState()
        self._status: tuple[str, bool] | None = None
        self._session: asyncio.Task[None] | None = None
        self._session_key: tuple[str, int] | None = None
        self._reconnection: asyncio.Task[None] | None = None
        self._speakerphone_error, self._speakerphone_failed_at_s = "", -math.inf

    async def publish_state(self, tap: TapServer) -> None:
        while True:
            if self._status:
                tap.send_message(self._call.pop_message(*self._status))
            notify_manager("WATCHDOG=1")
            await asyncio.sleep(_TAP_INTERVAL_S)

    async def supervise_phones(self) -> None:
        while True:
            try:
                status = await self.update_connections(), True
            except DeviceError as error:
                status = str(error), False
            if status != self._status:
                status_log.info("%s", status[0])
            self._status = status
            await asyncio.sleep(_POLL_INTERVAL_S)

    async def update_connections(self) -> str:
        """Return the status, or raise DeviceError if no call could be carried."""
        if self._session and self._session.done():
            self._session.result()
            self._end_session()
        try:
            pcms = await self._bluealsa.list_objects(PCM)
            devices = await self._bluez.list_paired_devices((await self._bluez.find_adapter())[0])
        except DeviceError:
            self._end_session()
            raise
        # `Sequence` changes when a phone reconnects between two polls.
        connections = {
            (pcm["Device"], pcm["Sequence"]): path.removesuffix("/source")
            for path, pcm in pcms.items()
            if path.endswith("/hfphf/source") and pcm["Device"] in devices
        }
        problem = self._diagnose_speakerphone()
        if problem or self._session_key not in connections:
            self._end_session()
        if connections and not problem and not self._session:
            self._session_key = min(connections)
            self._session = asyncio.create_task(self._serve_phone(connections[self._session_key]))
        for device_path, _ in connections.keys() - {self._session_key}:
            with contextlib.suppress(DeviceError):
                await self._bluez.call_method(device_path, DEVICE, "Disconnect")
        if problem:
            raise DeviceError(problem)
        if self._session_key:
            return f"connected to {devices[self._session_key[0]]['Alias']}"
        phone_paths = [path for path, item in devices.items() if item["Trusted"] and GATEWAY_UUID in item["UUIDs"]]
        if not phone_paths:
            raise DeviceError("no phone is paired: run `sudo vishwatch pair`")
        if not self._reconnection or self._reconnection.done():
            self._reconnection = asyncio.create_task(self._reconnect_phones(phone_paths))
        return "the phone is not connected: waiting for it to come into range"

    def _diagnose_speakerphone(self) -> str | None:
        if not self._card_directory.exists():
            return f"the speakerphone (ALSA card {self._card_directory.name}) is not plugged in"
        is_recent = time.monotonic() - self._speakerphone_failed_at_s < _SPEAKERPHONE_RETRY_S
        return self._speakerphone_error if is_recent else None

    def _end_session(self) -> None:
        if self._session:
            self._session.cancel()
        self._session, self._session_key, self._call = None, None, CallState()

    async def _reconnect_phones(self, phone_paths: list[str]) -> None:
        """A phone does not page a hands-free unit when it returns into range."""
        for path in phone_paths:
            with contextlib.suppress(DeviceError):
                await self._bluez.call_method(path, DEVICE, "ConnectProfile", "s", GATEWAY_UUID)
                break
        await asyncio.sleep(_RECONNECT_INTERVAL_S)

    async def _serve_phone(self, pcm_directory: str) -> None:
        call = self._call
        signalling = asyncio.create_task(self._follow_signalling(f"{pcm_directory.rpartition('/')[0]}/rfcomm", call))
        try:
            while True:
                try:
                    await relay_audio(self._bluealsa, pcm_directory, call)
                except SpeakerphoneError as error:
                    self._speakerphone_error, self._speakerphone_failed_at_s = str(error), time.monotonic()
                    return
                except DeviceError as error:  # Normal until the phone selects a codec.
                    log.info("%s", error)
                await asyncio.sleep(_REOPEN_INTERVAL_S)
        finally:
            signalling.cancel()

    async def _follow_signalling(self, rfcomm_path: str, call: CallState) -> None:
        loop = asyncio.get_running_loop()
        try:
            with socket.socket(fileno=(await self._bluealsa.open_descriptors(rfcomm_path, RFCOMM))[0]) as channel:
                channel.setblocking(False)
                for command in SETUP_COMMANDS:
                    # BlueALSA's own handshake comes first, and it would mistake our `OK` for its own.
                    await asyncio.sleep(_COMMAND_INTERVAL_S)
                    channel.send(command)
                while line := await loop.sock_recv(channel, 1_024):
                    call.handle_result_code(line.decode(errors="replace"))
        except (DeviceError, OSError) as error:
            log.warning("the phone's call state and caller's number are not available: %s", error)


async def run_carrier(card_directory: Path) -> None:
    bus = await connect_system_bus()
    carrier = Carrier(BlueZ(bus), BlueAlsa(bus), card_directory)
    with contextlib.closing(TapServer(DEFAULT_TAP_PATH)) as tap:
        shutil.chown(DEFAULT_TAP_PATH, group="audio")
        disconnection = bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
        await asyncio.gather(carrier.publish_state(tap), carrier.supervise_phones(), disconnection)
