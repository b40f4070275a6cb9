"""Pairing with one phone, by numeric comparison."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from dbus_fast import Message, MessageType

from vishwatch.bluetooth.bus import ADAPTER, DEVICE, BlueZ, connect_system_bus
from vishwatch.errors import DeviceError

log = logging.getLogger(__name__)

_AGENT_PATH = "/org/vishwatch/agent"
_AGENT_MANAGER = "/org/bluez", "org.bluez.AgentManager1"
_POLL_INTERVAL_S = 0.2


async def pair_phone(timeout_s: int, confirm_passkey: Callable[[str, int], Awaitable[bool]]) -> str:
    """Return the phone's name. `confirm_passkey` takes that name and the passkey that the phone should show."""
    bus, requests = await connect_system_bus(), asyncio.Queue[Message]()
    bluez = BlueZ(bus)
    adapter_path, adapter = await bluez.find_adapter()

    def handle_request(message: Message) -> Message | bool:
        if message.message_type is not MessageType.METHOD_CALL or message.path != _AGENT_PATH:
            return False
        if message.member == "RequestConfirmation":
            requests.put_nowait(message)
            return True
        if message.member == "AuthorizeService" and message.body[0] == confirmed_path:
            return Message.new_method_return(message)
        return _build_rejection(message)  # Including pairing without a passkey.

    confirmed_path = None
    bus.add_message_handler(handle_request)
    try:
        await bluez.call_method(*_AGENT_MANAGER, "RegisterAgent", "os", _AGENT_PATH, "DisplayYesNo")
        await bluez.call_method(*_AGENT_MANAGER, "RequestDefaultAgent", "o", _AGENT_PATH)
        for name in ("Pairable", "Discoverable"):
            # With a timeout, BlueZ resets the property even if this process is killed.
            await bluez.set_property(adapter_path, ADAPTER, f"{name}Timeout", timeout_s)
            await bluez.set_property(adapter_path, ADAPTER, name, True)
        log.info("in the phone's Bluetooth settings, pair with `%s` within %d s", adapter["Alias"], timeout_s)
        async with asyncio.timeout(timeout_s):
            device_path, passkey = (request := await requests.get()).body
            phone_name: str = await bluez.get_property(device_path, DEVICE, "Alias")
            if not await confirm_passkey(phone_name, passkey):
                await bus.send(_build_rejection(request))
                raise DeviceError("the passkey was not confirmed, so nothing was paired")
            confirmed_path = device_path
            await bus.send(Message.new_method_return(request))
            while not await bluez.get_property(device_path, DEVICE, "Paired"):
                await asyncio.sleep(_POLL_INTERVAL_S)
        await bluez.set_property(device_path, DEVICE, "Trusted", True)
        return phone_name
    except TimeoutError:
        raise DeviceError(f"no phone was paired in {timeout_s} s: run this again") from None
    finally:
        with contextlib.suppress(DeviceError):  # First, since BlueZ sets Pairable when another agent takes over.
            await bluez.call_method(*_AGENT_MANAGER, "UnregisterAgent", "o", _AGENT_PATH)
        for name in ("Discoverable", "Pairable"):
            with contextlib.suppress(DeviceError):
                await bluez.set_property(adapter_path, ADAPTER, name, False)
        bus.disconnect()


def _build_rejection(request: Message) -> Message:
    return Message.new_error(request, "org.bluez.Error.Rejected", "rejected by vishwatch pair")
