"""Home Assistant's device discovery."""

import json
from typing import Any

from vishwatch.bundle import VERSION
from vishwatch.core.verdicts import Verdict
from vishwatch.health import InputHealth
from vishwatch.mqtt.connection import Message
from vishwatch.mqtt.topics import OFFLINE, ONLINE, build_topic, slugify_node, validate_topic_name
from vishwatch.settings import Settings

BIRTH_TOPIC = "homeassistant/status"  # Independent of the discovery prefix.

_STATS_SENSORS = {  # Name, field of `stats`, unit, device class.
    "level": ("Input level", "input_level_dbfs", "dBFS", None),
    "latency": ("Latency", "latency_ms.p95", "ms", "duration"),
    "dropped": ("Dropped audio", "dropped_audio_s", "s", "duration"),
    "cpu": ("CPU", "cpu_percent", "%", None),
    "memory": ("Memory", "memory_mb", "MB", "data_size"),
    "temperature": ("Temperature", "temperature_c", "°C", "temperature"),
}

_Component = dict[str, Any]


def build_discovery(settings: Settings, node: str) -> Message | None:
    if not settings.home_assistant:
        return None
    prefix = validate_topic_name(settings.discovery_prefix, "discovery prefix", "+#")
    device_id = f"vishwatch_{slugify_node(node)}"
    config = {
        "device": {
            "identifiers": [device_id],
            "name": f"vishwatch {node}",
            "model": "vishwatch",
            "sw_version": VERSION,
        },
        "origin": {"name": "vishwatch", "sw_version": VERSION},
        "qos": 1,
        "components": {
            key: {name: value for name, value in component.items() if value is not None}
            | {"unique_id": f"{device_id}_{key}"}
            for key, component in _build_components(node).items()
        },
    }
    return Message(f"{prefix}/device/{device_id}/config", json.dumps(config), qos=1, retain=True)


def _build_components(node: str) -> dict[str, _Component]:
    availability_topic, diagnostic = build_topic(node, "availability"), {"entity_category": "diagnostic"}
    microphone_values = sorted({health.microphone_value for health in InputHealth})

    def build_sensor(name: str, kind: str, expression: str, **options: object) -> _Component:
        state = {"state_topic": build_topic(node, kind), "value_template": f"{{{{ {expression} }}}}"}
        return {"platform": "sensor", "name": name, **state, "availability_topic": availability_topic, **options}

    def build_binary_sensor(name: str, kind: str, condition: str, **options: object) -> _Component:
        return build_sensor(name, kind, f"'ON' if {condition} else 'OFF'", platform="binary_sensor", **options)

    def build_event(name: str, kind: str, type_expression: str, event_types: list[str]) -> _Component:
        """Always available, since becoming available would look like a new event."""
        expression = f"dict(value_json, event_type={type_expression}) | to_json"
        return build_sensor(name, kind, expression, platform="event", event_types=event_types, availability_topic=None)

    return {
        "alert": build_event("Alert", "alert", "'synthetic_voice'", ["synthetic_voice"]),
        "caution": build_event("Caution", "caution", "'caution'", ["caution"]),
        "call": build_event("Call", "call", "value_json.event", ["started", "ended"]),
        "last_alert": build_sensor(
            "Last alert",
            "last_alert",
            "value_json.time",
            device_class="timestamp",
            json_attributes_topic=build_topic(node, "last_alert"),
            availability_topic=None,
        ),
        "online": {
            "platform": "binary_sensor",
            "name": "Online",
            "state_topic": availability_topic,
            "payload_on": ONLINE,
            "payload_off": OFFLINE,
            "device_class": "connectivity",
        },
        "synthetic_voice": build_binary_sensor("Synthetic voice", "state", "value_json.alerting", icon="mdi:robot"),
        "state": build_sensor("State", "state", "value_json.verdict", device_class="enum", options=[*Verdict]),
        "active_calls": build_sensor("Active calls", "state", "value_json.active_calls", icon="mdi:phone"),
        "microphone_problem": build_binary_sensor(
            "Microphone problem", "state", "value_json.microphone != 'ok'", device_class="problem"
        ),
        "output_problem": build_binary_sensor(
            "Output problem", "state", "value_json.outputs.values() | reject('eq', 'ok') | list", device_class="problem"
        ),
        "microphone": build_sensor(
            "Microphone", "state", "value_json.microphone", device_class="enum", options=microphone_values, **diagnostic
        ),
        "throttled": build_binary_sensor(
            "Throttled", "stats", "value_json.throttled", device_class="problem", **diagnostic
        ),
        **{
            key: build_sensor(
                name,
                "stats",
                f"value_json.{field}",
                unit_of_measurement=unit,
                device_class=device_class,
                state_class="measurement",
                **diagnostic,
            )
            for key, (name, field, unit, device_class) in _STATS_SENSORS.items()
        },
    }
