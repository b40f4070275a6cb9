"""Runs inside the emulated machine of test_bluetooth.py. hci0 is the Pi's adapter and hci1 the phone's."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import numpy as np

from vishwatch.bluetooth.bus import ADAPTER, DEVICE, PCM, RFCOMM, BlueAlsa, BlueZ, connect_system_bus
from vishwatch.bluetooth.tap import DEFAULT_TAP_PATH, MAX_MESSAGE_BYTES, TapMessage
from vishwatch.errors import DeviceError

PI, PHONE = "/org/bluez/hci0", "/org/bluez/hci1"
INSTALLER = "sh /root/systemd/bluetooth/install.sh"
CARD_DRIVER = "/sys/bus/platform/drivers/snd_aloop"
RATE_HZ = 8_000


def log_step(text):
    print(f"[{time.monotonic():.0f} s] {text}", flush=True)


def run_shell(script):
    return subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout


async def wait_until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while True:
            with contextlib.suppress(DeviceError, OSError):
                result = condition()
                if result := await result if asyncio.iscoroutine(result) else result:
                    return result
            await asyncio.sleep(0.5)


def read_messages(kind):
    messages = map(json.loads, Path("/run/messages").read_text().split("\n")[:-1])
    return [message for message in messages if message["type"] == kind]


def get_input_health():
    return (read_messages("state") or [{}])[-1].get("microphone")


def read_carrier_status():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as tap:
        tap.connect(str(DEFAULT_TAP_PATH))
        return TapMessage.decode(tap.recv(MAX_MESSAGE_BYTES)).status


async def wait_for_connection():
    await wait_until(lambda: read_carrier_status().startswith("connected"))
    await asyncio.sleep(5)  # For the carrier's AT commands.


def generate_tone(frequency_hz, duration_s):
    return (
        (6_000 * np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * RATE_HZ) / RATE_HZ)).astype("<i2").tobytes()
    )


def measure_tone_s(pcm, frequency_hz):
    """Return the total duration of the 0.1 s frames that contain the tone."""
    frames = np.frombuffer(pcm[: len(pcm) // 1_600 * 1_600], "<i2").reshape(-1, 800)
    return np.sum(np.abs(np.fft.rfft(frames))[:, frequency_hz // 10] / 400 > 2_000) / 10


class Phone:
    """A second BlueALSA is the audio gateway. This class adds the call signalling that it lacks."""

    def __init__(self, bus):
        self.bluez, self.gateway = BlueZ(bus), BlueAlsa(bus, "org.bluealsa.phone")

    async def pair(self, answer):
        """Return the exit status of `vishwatch pair`."""
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        address = await self.bluez.get_property(PI, ADAPTER, "Address")
        self.pi_path = f"{PHONE}/dev_{address.replace(':', '_')}"
        command = await asyncio.create_subprocess_exec("vishwatch", "pair", **pipes)
        await wait_until(lambda: self.bluez.get_property(PI, ADAPTER, "Discoverable"))
        await self.bluez.call_method(PHONE, ADAPTER, "StartDiscovery")
        await wait_until(lambda: self.bluez.get_property(self.pi_path, DEVICE, "Address"))
        await self.bluez.call_method(PHONE, ADAPTER, "StopDiscovery")
        pairing = asyncio.create_task(self.bluez.call_method(self.pi_path, DEVICE, "Pair"))
        prompt, _ = await command.communicate(answer)
        assert re.search(rb"show \d{6}\?", prompt), prompt
        with contextlib.suppress(DeviceError):
            await pairing
            await self.bluez.set_property(self.pi_path, DEVICE, "Trusted", True)
        assert not await self.bluez.get_property(PI, ADAPTER, "Discoverable")
        assert not await self.bluez.get_property(PI, ADAPTER, "Pairable")
        return command.returncode

    async def is_connected(self):
        return any(path.endswith("/hfpag/sink") for path in await self.gateway.list_objects(PCM))

    async def wait_for_disconnection(self):
        async with asyncio.timeout(30):
            while await self.is_connected():
                await asyncio.sleep(0.2)

    async def make_call(self, number, pcm):
        """Send `pcm` as the far voice, and return what the far party hears."""
        prefix = self.pi_path.replace("bluez", "bluealsa")
        with socket.socket(fileno=(await self.gateway.open_descriptors(f"{prefix}/rfcomm", RFCOMM))[0]) as channel:

            async def send_result_codes(*codes):
                for code in codes:
                    channel.send(f"\r\n{code}\r\n".encode())
                    await asyncio.sleep(0.2)

            await send_result_codes("+CIEV: 3,1", "RING", f'+CLIP: "{number}",145', "+CIEV: 2,1", "+CIEV: 3,0")
            sink = await self.gateway.open_descriptors(f"{prefix}/hfpag/sink", PCM)
            source = await self.gateway.open_descriptors(f"{prefix}/hfpag/source", PCM)
            with Path("/run/uplink.raw").open("wb") as file:
                reader = subprocess.Popen(["cat"], stdin=source[0], stdout=file)
            started_at_s = time.monotonic()
            await asyncio.to_thread(os.write, sink[0], pcm)
            await asyncio.sleep(started_at_s + len(pcm) / 2 / RATE_HZ + 0.5 - time.monotonic())
            reader.kill()
            reader.wait()
            for descriptor in (*sink, *source):
                os.close(descriptor)
            await send_result_codes("+CIEV: 2,0")
        await asyncio.sleep(3)
        return Path("/run/uplink.raw").read_bytes()


async def check_call(phone, voice, number, expected_alert_count):
    await phone.make_call(number, Path(f"/root/{voice}.raw").read_bytes())
    ended = await wait_until(
        lambda: [call for call in read_messages("call") if (call["event"], call["caller"]) == ("ended", number)]
    )
    log_step(ended)
    alerts = [alert for alert in read_messages("alert") if alert["call_id"] == ended[0]["call_id"]]
    assert ended[0]["call_id"] and ended[0]["verdict"] == voice
    assert [alert["caller"] for alert in alerts] == [number] * expected_alert_count


async def check_audio(phone, duration_s):
    """The card's device 1 is the room: it records the speaker and plays into the microphone."""
    options = f"-q -t raw -f S16_LE -c 1 -r {RATE_HZ}"
    room = "-D room"
    Path("/run/near.raw").write_bytes(generate_tone(700, duration_s + 5))
    Path("/run/warning.raw").write_bytes(generate_tone(1_500, 2))
    programs = subprocess.Popen(
        f"""arecord {options} {room} -d {duration_s + 5} /run/speaker.raw & aplay {options} {room} /run/near.raw &
        sleep 4; systemd-run -q --wait -p DynamicUser=yes -p SupplementaryGroups=audio \
            aplay {options} -D vishwatch_speakerphone /run/warning.raw; wait""",
        shell=True,
    )
    uplink = await phone.make_call("+15550102", generate_tone(440, duration_s))
    programs.wait()
    speaker = Path("/run/speaker.raw").read_bytes()
    durations_s = measure_tone_s(speaker, 440), measure_tone_s(uplink, 700), measure_tone_s(speaker, 1_500)
    log_step(f"of {duration_s} s, the far voice, the near voice and a warning of 2 s lasted {durations_s}")
    assert min(durations_s[:2]) > 0.9 * duration_s and durations_s[2] > 1.5
    assert measure_tone_s(uplink, 440) == 0


async def run_checks():
    log_step("install")
    run_shell(f"""
        modprobe -a hci_vhci rfcomm snd-aloop
        systemd-run -q /opt/btvirt/ld-linux-x86-64.so.2 --library-path /opt/btvirt /opt/btvirt/btvirt -B -l2
        {INSTALLER}
        systemd-run -q bluealsa --dbus=phone -i hci1 -p hfp-ag
        systemctl start --no-block vishwatch
    """)
    bus = await connect_system_bus()
    phone = Phone(bus)
    await wait_until(lambda: "no phone is paired" in read_carrier_status())
    bus.add_message_handler(lambda message: message.path == "/phone" and message.new_method_return(message))
    await phone.bluez.call_method(
        "/org/bluez", "org.bluez.AgentManager1", "RegisterAgent", "os", "/phone", "DisplayYesNo"
    )

    log_step("pairing is declined, then confirmed")
    assert await phone.pair(b"n\n") == 1
    assert not await phone.bluez.list_paired_devices(PI)
    await wait_until(lambda: get_input_health() == "missing")
    await asyncio.sleep(5)
    assert await phone.pair(b"y\n") == 0
    await asyncio.sleep(30)  # The emulated link drops once, about 7 s after pairing, and the carrier reconnects.
    await wait_for_connection()
    await wait_until(lambda: get_input_health() == "ok")
    assert run_shell(f"stat -c '%a %G' {DEFAULT_TAP_PATH}") == "660 audio\n"

    log_step("a human caller, then a synthetic one")
    await check_call(phone, "human", "+15550100", 0)
    await check_call(phone, "synthetic", "+15550101", 1)

    log_step("the daemon is stopped for longer than the tap's buffer lasts")
    run_shell("systemctl kill --signal=STOP vishwatch")
    await check_audio(phone, 15)
    run_shell("systemctl kill --signal=KILL vishwatch")

    log_step("the phone is away, and returns")
    await phone.bluez.set_property(PHONE, ADAPTER, "Powered", False)
    await wait_until(lambda: "not connected" in read_carrier_status())
    await asyncio.sleep(30)
    assert get_input_health() == "ok"
    await phone.bluez.set_property(PHONE, ADAPTER, "Powered", True)
    await wait_for_connection()
    await check_call(phone, "synthetic", "+15550103", 1)

    log_step("without the speakerphone, or the carrier, the phone is disconnected")
    for fault, repair in (
        (f"echo snd_aloop.0 >{CARD_DRIVER}/unbind", f"echo snd_aloop.0 >{CARD_DRIVER}/bind"),
        ("systemctl stop vishwatch-bluetooth", "systemctl start vishwatch-bluetooth"),
    ):
        run_shell(fault)
        await phone.wait_for_disconnection()
        await wait_until(lambda: get_input_health() == "missing")
        run_shell(repair)
        await wait_for_connection()
        await wait_until(lambda: get_input_health() == "ok")

    log_step("install again, and uninstall")
    run_shell(INSTALLER)
    await wait_for_connection()
    run_shell("systemd-analyze verify --recursive-errors=no /etc/systemd/system/vishwatch-*.service")
    run_shell("systemd-analyze security --threshold=20 vishwatch-bluetooth")
    assert "Traceback" not in run_shell("journalctl -u 'vishwatch*'")
    run_shell(f"{INSTALLER} --uninstall")
    assert not run_shell("find /etc/alsa /etc/systemd -name '*vishwatch-*' -o -name '*vishwatch.conf'")
    print("ALL CHECKS PASSED")


asyncio.run(run_checks())
