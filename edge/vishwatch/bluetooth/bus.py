"""BlueZ and BlueALSA on the system D-Bus."""

import asyncio
from typing import Any

from dbus_fast import BusType, Message, MessageType, Variant, unpack_variants
from dbus_fast.aio import MessageBus

from vishwatch.errors import DeviceError

ADAPTER, DEVICE = "org.bluez.Adapter1", "org.bluez.Device1"
PCM, RFCOMM = "org.bluealsa.PCM1", "org.bluealsa.RFCOMM1"
GATEWAY_UUID = "0000111f-0000-1000-8000-00805f9b34fb"  # The phone's role in the Hands-Free Profile.
_PROPERTIES = "org.freedesktop.DBus.Properties"
_CALL_TIMEOUT_S = 20.0

Objects = dict[str, dict[str, Any]]  # Properties by object path.


async def connect_system_bus() -> MessageBus:
    try:
        return await MessageBus(bus_type=BusType.SYSTEM, negotiate_unix_fd=True).connect()
    except (OSError, EOFError) as error:
        raise DeviceError(f"the system D-Bus is not available: {error}") from None


class BusService:
    def __init__(self, bus: MessageBus, name: str, root_path: str) -> None:
        self._bus, self._name, self._root_path = bus, name, root_path

    async def call_method(self, path: str, interface: str, member: str, signature: str = "", *body: object) -> Message:
        request = Message(self._name, path, interface, member, signature=signature, body=[*body])
        try:
            async with asyncio.timeout(_CALL_TIMEOUT_S):
                reply = await self._bus.call(request)
        except TimeoutError:
            raise DeviceError(f"{self._name} did not answer {member} in {_CALL_TIMEOUT_S:.0f} s") from None
        if reply.message_type is MessageType.ERROR:
            raise DeviceError(f"{member} on {self._name} failed: {reply.body[0] if reply.body else reply.error_name}")
        return reply

    async def list_objects(self, interface: str) -> Objects:
        reply = await self.call_method(self._root_path, "org.freedesktop.DBus.ObjectManager", "GetManagedObjects")
        return {path: item[interface] for path, item in unpack_variants(reply.body[0]).items() if interface in item}

    async def get_property(self, path: str, interface: str, name: str) -> Any:
        return (await self.call_method(path, _PROPERTIES, "Get", "ss", interface, name)).body[0].value

    async def set_property(self, path: str, interface: str, name: str, value: bool | int) -> None:
        variant = Variant("b" if isinstance(value, bool) else "u", value)
        await self.call_method(path, _PROPERTIES, "Set", "ssv", interface, name, variant)

    async def open_descriptors(self, path: str, interface: str) -> list[int]:
        reply = await self.call_method(path, interface, "Open")
        return [reply.unix_fds[index] for index in reply.body]


class BlueAlsa(BusService):
    def __init__(self, bus: MessageBus, name: str = "org.bluealsa") -> None:
        super().__init__(bus, name, "/org/bluealsa")


class BlueZ(BusService):
    def __init__(self, bus: MessageBus) -> None:
        super().__init__(bus, "org.bluez", "/")

    async def find_adapter(self) -> tuple[str, dict[str, Any]]:
        """Return the path and the properties of the first adapter."""
        if not (adapters := await self.list_objects(ADAPTER)):
            raise DeviceError("there is no Bluetooth adapter")
        if not adapters[path := min(adapters)]["Powered"]:
            raise DeviceError("Bluetooth is off: run `sudo rfkill unblock bluetooth` and `bluetoothctl power on`")
        return path, adapters[path]

    async def list_paired_devices(self, adapter_path: str) -> Objects:
        devices = await self.list_objects(DEVICE)
        return {path: item for path, item in devices.items() if item["Adapter"] == adapter_path and item["Paired"]}
