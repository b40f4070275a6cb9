"""Runs in Home Assistant's own test harness, against a real broker and the real daemon."""

import asyncio
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from homeassistant.setup import async_setup_component
from pytest_homeassistant_custom_component.common import MockConfigEntry, async_mock_service

PORT, PYTHON, CHECKOUT = int(os.environ["BROKER_PORT"]), os.environ["DAEMON_PYTHON"], Path(os.environ["CHECKOUT"])
(AUTOMATION,) = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/home-assistant.md").read_text(), re.DOTALL)
DECODE = ["ffmpeg", "-v", "error", "-i", CHECKOUT / "samples/call.flac", "-f", "s16le", "-"]
PCM = subprocess.run(DECODE, capture_output=True, check=True).stdout
ENTITIES = {
    "event": ["alert", "call", "caution"],
    "binary_sensor": ["online", "synthetic_voice", "microphone_problem", "output_problem", "throttled"],
    "sensor": [
        "active_calls",
        "last_alert",
        "state",
        "microphone",
        "input_level",
        "latency",
        "dropped_audio",
        "cpu",
        "memory",
        "temperature",
    ],
}


@pytest.fixture
def expected_lingering_timers():
    return True


async def test_entities_and_the_documented_automation(hass, socket_enabled, mock_hass_config, caplog):
    def get_state(domain, name):
        return getattr(hass.states.get(f"{domain}.vishwatch_hall_{name}"), "state", None)

    async def wait_until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.05)

    entry = MockConfigEntry(
        domain="mqtt", version=2, minor_version=1, data={"broker": "127.0.0.1", "port": PORT, "protocol": "5"}
    )
    entry.add_to_hass(hass)
    assert await hass.config_entries.async_setup(entry.entry_id)
    notifications = async_mock_service(hass, "notify", "notify")
    assert await async_setup_component(hass, "automation", {"automation": yaml.safe_load(AUTOMATION)})

    run = [PYTHON, "-m", "vishwatch", "run", "--input", "-", "--node", "hall", "--mqtt", f"mqtt://127.0.0.1:{PORT}"]
    with subprocess.Popen(run, stdin=subprocess.PIPE) as daemon:
        await wait_until(lambda: get_state("binary_sensor", "microphone_problem") == "on")
        assert get_state("binary_sensor", "synthetic_voice") == "off"
        await hass.async_add_executor_job(daemon.stdin.write, PCM)
        await wait_until(lambda: get_state("binary_sensor", "synthetic_voice") == "on")
        await wait_until(lambda: get_state("sensor", "latency") not in ("unknown", "unavailable"))
        assert hass.states.get("event.vishwatch_hall_alert").attributes["event_type"] == "synthetic_voice"
        assert hass.states.get("event.vishwatch_hall_call").attributes["event_type"] == "started"
        assert (get_state("sensor", "active_calls"), get_state("binary_sensor", "output_problem")) == ("1", "off")
        last_alert = hass.states.get("sensor.vishwatch_hall_last_alert")
        assert last_alert.state[:19] == last_alert.attributes["time"][:19]
        assert "unavailable" not in [
            get_state(domain, name) or "unavailable" for domain in ENTITIES for name in ENTITIES[domain]
        ]
        daemon.kill()
    await wait_until(lambda: get_state("binary_sensor", "online") == "off")
    assert get_state("sensor", "state") == "unavailable"
    assert ["hall" in call.data["message"] for call in notifications] == [True]
    assert not [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
