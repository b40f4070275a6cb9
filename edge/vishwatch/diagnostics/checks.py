"""The checks that `doctor` runs. Each yields findings, or raises VishwatchError for a failure that ends it."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Literal, NamedTuple

from vishwatch.core.model import Model
from vishwatch.diagnostics import speed
from vishwatch.diagnostics.input_levels import InputLevels, measure_input_levels
from vishwatch.errors import VishwatchError
from vishwatch.health import InputHealth
from vishwatch.mqtt.broker import Broker
from vishwatch.mqtt.connection import Message
from vishwatch.mqtt.home_assistant import build_discovery
from vishwatch.mqtt.publish_once import OneShotPublisher
from vishwatch.mqtt.topics import build_topic
from vishwatch.settings import Settings
from vishwatch.sound import portaudio
from vishwatch.sound.devices import diagnose_missing_device, select_device
from vishwatch.sources.line import LineSource
from vishwatch.sources.microphone import MicrophoneSource
from vishwatch.sources.registry import create_source

log = logging.getLogger(__name__)

_GOOD_SNR_DB, _MIN_SNR_DB = 30, 20
_MIN_SPEECH_LEVEL_DBFS = -50
_MIN_SPEECH_S = 1.5
_BENCHMARK_AUDIO_S = 20
_CONNECT_TIMEOUT_S = 15


class Finding(NamedTuple):
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    detail: str


def check_model(settings: Settings) -> Iterator[Finding]:
    model = Model.load(settings.model)
    if model.metadata.features.name == "log_mel":
        yield Finding("ok", "model", settings.model)
    else:
        yield Finding("warn", "model", f"{settings.model} is little better than chance on new voices: use cnn")
    timings = speed.time_stream(model, speed.load_sample_speech(_BENCHMARK_AUDIO_S), paced=False)
    load = f"speech takes {timings['core_percent']:.1f}% of one core"
    if speed.is_real_time(model, timings):
        yield Finding("ok", "speed", load)
    else:
        yield Finding("FAIL", "speed", f"{load}, too much to keep up: stop other programs, and check cooling and power")


def check_input(name: str, settings: Settings, duration_s: int) -> Iterator[Finding]:
    source = create_source(name, settings)
    if isinstance(source, LineSource):
        yield _check_line(source)
        return
    if isinstance(source, MicrophoneSource):
        yield Finding("ok", "PortAudio", portaudio.load_library().get_portaudio_version()[1].partition(",")[0])
        if not select_device(devices := portaudio.list_devices(), name):
            raise VishwatchError(diagnose_missing_device(devices, name)[1])
        log.info("listening for %d s: play speech from the phone, as loud as in a call, and keep quiet", duration_s)
    if not (levels := measure_input_levels(source, duration_s, Model.load())):
        raise VishwatchError(f"{source.name} delivers no audio: plug it in again, or choose from `vishwatch devices`")
    summary = f"{source.name}: level {levels.speech_dbfs:.0f} dBFS, noise floor {levels.noise_dbfs:.0f} dBFS"
    if levels.health is not InputHealth.OK:
        raise VishwatchError(f"{summary}; {levels.health.advice}")
    if levels.speech_s >= _MIN_SPEECH_S and levels.speech_dbfs < _MIN_SPEECH_LEVEL_DBFS:
        yield Finding("warn", "microphone", f"{summary}; that is faint: turn its gain up with `alsamixer`")
    else:
        yield Finding("ok", "microphone", f"{summary}, no clipping")
    yield _check_placement(levels)


def _check_line(source: LineSource) -> Finding:
    deadline_s = time.monotonic() + _CONNECT_TIMEOUT_S
    with contextlib.closing(source):
        source.start(threading.Event())
        while not (health := source.check_health()) and time.monotonic() < deadline_s:
            time.sleep(0.05)
    status = source.status or f"no answer in {_CONNECT_TIMEOUT_S} s"
    return Finding("ok" if health is InputHealth.OK else "FAIL", "input", f"{source.name}: {status}")


def _check_placement(levels: InputLevels) -> Finding:
    if levels.speech_s < _MIN_SPEECH_S:
        return Finding("warn", "placement", "no speech was heard: run this again while the phone plays a voice message")
    snr_db = levels.speech_dbfs - levels.noise_dbfs
    summary = f"speech is {snr_db:.0f} dB above the noise"
    if snr_db >= _GOOD_SNR_DB:
        return Finding("ok", "placement", summary)
    advice = f"aim for {_GOOD_SNR_DB}: put the microphone against the phone, quieten the room, or use a cable"
    return Finding("warn" if snr_db >= _MIN_SNR_DB else "FAIL", "placement", f"{summary}; {advice}")


def check_broker(settings: Settings, node: str) -> Iterator[Finding]:
    if not settings.mqtt:
        yield Finding("warn", "broker", "none is set: `vishwatch selftest` checks the other outputs")
        return
    broker, messages = Broker.from_settings(settings), [Message(build_topic(node, "doctor"), uuid.uuid4().hex, qos=1)]
    if discovery := build_discovery(settings, node):  # Beside the real topic, so that no device is created.
        messages.append(discovery._replace(topic=discovery.topic.removesuffix("config") + "doctor", retain=False))
    publisher = OneShotPublisher(broker, messages, subscriptions=[messages[0].topic])
    publisher.publish_messages()
    if publisher.problem:
        raise VishwatchError(publisher.problem)
    login = f"logged in as {broker.user}" if broker.user else "no login"
    encryption = "TLS verified" if broker.tls else "not encrypted"
    yield Finding("ok", "broker", f"{broker}: {login}, {encryption}, round trip made")
