"""The carrier against in-memory D-Bus services. tests/slow/test_bluetooth.py has the real ones."""

import asyncio
import os

import pytest

from vishwatch.bluetooth.audio_link import SpeakerphoneError, relay_audio
from vishwatch.bluetooth.bus import GATEWAY_UUID
from vishwatch.bluetooth.call_state import CallState
from vishwatch.bluetooth.carrier import Carrier
from vishwatch.errors import DeviceError


class FakeServices:
    """BlueZ and BlueALSA."""

    def __init__(self, paired=(), connected=()):
        self.paired, self.connected, self.requests = paired, connected, []

    async def find_adapter(self):
        return "/hci0", {}

    async def list_paired_devices(self, adapter_path):
        return {name: {"Alias": name, "Trusted": True, "UUIDs": [GATEWAY_UUID]} for name in self.paired}

    async def list_objects(self, interface):
        return {f"{name}/hfphf/source": {"Device": name, "Sequence": 1} for name in self.connected}

    async def call_method(self, path, interface, member, *arguments):
        self.requests.append((member, path))

    async def open_descriptors(self, path, interface):
        raise DeviceError("HFP audio codec not selected")


class FakePcms:
    def __init__(self):
        (source, self.downlink), (self.uplink, sink) = os.pipe(), os.pipe()
        self._descriptors = {"source": source, "sink": sink}

    async def open_descriptors(self, path, interface):
        return [self._descriptors[path.rpartition("/")[2]], os.open(os.devnull, os.O_RDONLY)]

    async def get_property(self, path, interface, name):
        return 16_000


def update_connections(services, card_directory):
    async def run_update():
        status = await Carrier(services, services, card_directory).update_connections()
        await asyncio.sleep(0)
        return status

    return asyncio.run(run_update())


def test_a_phone_that_is_away_is_paged(tmp_path):
    assert "not connected" in update_connections(services := FakeServices(paired=["Pixel"]), tmp_path)
    assert services.requests == [("ConnectProfile", "Pixel")]


def test_no_paired_phone_is_an_error(tmp_path):
    with pytest.raises(DeviceError, match="vishwatch pair"):
        update_connections(FakeServices(), tmp_path)


def test_a_second_phone_is_disconnected(tmp_path):
    assert update_connections(services := FakeServices(["A", "B"], ["A", "B"]), tmp_path) == "connected to A"
    assert services.requests == [("Disconnect", "B")]


def test_without_the_speakerphone_the_phone_is_disconnected(tmp_path):
    with pytest.raises(DeviceError, match="ALSA card Jabra"):
        update_connections(services := FakeServices(["A"], ["A"]), tmp_path / "Jabra")
    assert services.requests == [("Disconnect", "A")]


@pytest.fixture
def run_relay(tmp_path, monkeypatch):
    """Relays a far voice, with shell commands for the ALSA programs, until `is_done(pcms, call)`."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    async def relay_until(is_done):
        pcms, call = FakePcms(), CallState()
        os.set_blocking(pcms.uplink, False)
        relay = asyncio.create_task(relay_audio(pcms, "hfphf", call))
        async with asyncio.timeout(20):
            while not relay.done() and not is_done(pcms, call):
                os.write(pcms.downlink, b"far " * 500)
                await asyncio.sleep(0.02)
            os.close(pcms.downlink)
            await relay
        with os.fdopen(pcms.uplink, "rb") as uplink:
            return uplink.read()

    def run(is_done, **programs):
        for name, script in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return asyncio.run(relay_until(is_done))

    return run


def test_audio_is_relayed_in_both_directions_at_the_codec_rate(run_relay, tmp_path):
    (speaker := tmp_path / "speaker").touch()
    uplink = run_relay(
        lambda *_: speaker.stat().st_size and (tmp_path / "recorded").exists(),
        aplay="exec cat >speaker",
        arecord='echo "$@"; touch recorded',
    )
    assert speaker.read_bytes().startswith(b"far ")
    assert b"-D vishwatch_speakerphone" in uplink and b"-r 16000" in uplink


def test_a_stalled_speaker_does_not_block_the_tap(run_relay):
    positions_s = []

    def is_done(pcms, call):
        positions_s.append(call.pop_message("", True).start_s)
        return positions_s[-1] > 1

    run_relay(is_done, aplay="exec sleep 60", arecord="exec sleep 60")
    assert positions_s[-1] > 1


@pytest.mark.parametrize("name", ["aplay", "arecord"])
def test_a_failed_alsa_program_is_an_error(run_relay, name):
    with pytest.raises(SpeakerphoneError):
        run_relay(lambda *_: False, **{"aplay": "exec sleep 60", "arecord": "exec sleep 60", name: "exit 1"})
