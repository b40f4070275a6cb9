"""From the settings to the outputs. One that is not configured is not imported."""

import os
import sys
from collections.abc import Iterator

from vishwatch.controls import Controls
from vishwatch.credentials import read_secret_urls
from vishwatch.outputs.base import Output
from vishwatch.outputs.terminal import AlertLogOutput, JsonOutput, LiveViewOutput, TextOutput
from vishwatch.settings import Settings, is_recording_path
from vishwatch.store.event_store import EventStore


def create_outputs(settings: Settings, node: str, store: EventStore, controls: Controls) -> Iterator[Output]:
    yield _create_terminal_output(settings, node, controls)
    if settings.mqtt:
        from vishwatch.outputs.mqtt import MqttOutput

        yield MqttOutput(settings, node, store)
    if settings.warning_output or settings.warning_file:
        from vishwatch.outputs.speaker import SpeakerOutput

        yield SpeakerOutput(settings, controls)
    if settings.gpio_pin is not None:
        from vishwatch.outputs.gpio import GpioOutput

        yield GpioOutput(settings.gpio_pin, controls)
    if settings.exec:
        from vishwatch.outputs.command import CommandOutput

        yield CommandOutput(settings.exec, node)
    for number, url in enumerate(dict.fromkeys([*read_secret_urls(settings, "notify-urls"), *settings.notify]), 1):
        from vishwatch.outputs.notification import NotificationOutput

        yield NotificationOutput(url, number, store)
    for url in [settings.heartbeat_url] if settings.heartbeat_url else read_secret_urls(settings, "heartbeat-url")[:1]:
        from vishwatch.outputs.heartbeat import HeartbeatOutput

        yield HeartbeatOutput(url)
    if settings.web:
        from vishwatch.outputs.web import WebOutput

        yield WebOutput(settings, node, store, controls)


def _create_terminal_output(settings: Settings, node: str, controls: Controls) -> Output:
    if settings.json:
        return JsonOutput(node)
    if not sys.stdout.isatty():
        return AlertLogOutput(node) if settings.mqtt or _is_stdout_journal() else TextOutput(node)
    if all(map(is_recording_path, settings.input_names)):
        return TextOutput(node)
    return LiveViewOutput(node, controls.get_level_dbfs)


def _is_stdout_journal() -> bool:
    """Verdicts there would be a lasting record of when someone speaks."""
    stream = os.environ.get("JOURNAL_STREAM")
    return stream is not None and stream == f"{os.fstat(1).st_dev}:{os.fstat(1).st_ino}"
