"""Plays a spoken warning in the room."""

import contextlib
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import soxr

from vishwatch.controls import Controls
from vishwatch.core.spectrum import RATE_HZ, Floats
from vishwatch.errors import DeviceError
from vishwatch.events import AlertEvent, CautionEvent, Event
from vishwatch.health import OutputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.outputs.base import Output
from vishwatch.settings import Settings
from vishwatch.sound import portaudio
from vishwatch.sound.devices import Device, format_device_names, select_device
from vishwatch.sound.warnings import load_warning_sounds

log = get_rate_limited_logger(__name__)

_BLOCKS_PER_S = 20
_DRAIN_S = 0.5  # Silence after the sound, since closing a stream discards what it has buffered.
_STALL_TIMEOUT_S = 3.0
_CHECK_INTERVAL_S, _RECHECK_INTERVAL_S = 300.0, 10.0
_MAX_WARNING_DELAY_S = 60.0  # While the speaker is unavailable. Later the call is probably over.


class SpeakerOutput(Output):
    name = "speaker"
    has_timers = True

    def __init__(self, settings: Settings, controls: Controls) -> None:
        self._controls, self._sounds = controls, load_warning_sounds(settings.warning_file)
        self._select_device = functools.partial(select_device, query=settings.warning_output, role="warning_output")
        self._query = settings.warning_output
        with contextlib.suppress(DeviceError):  # Only a missing library is fatal.
            portaudio.load_library()
        self._stream = contextlib.ExitStack()
        self._sound: Floats | None = None  # From its request until it has been played.
        self._samples: Floats | None = None  # What remains of it, while the stream is open.
        self._problem: str | None = None
        self._requested_at_s = self._progress_at_s = 0.0
        self._check_at_s = -math.inf

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, AlertEvent | CautionEvent):
            return
        if event.call.is_test:
            sound = self._sounds.test
        elif self._controls.silence_remaining_s:
            return
        else:
            sound = self._sounds.alert if isinstance(event, AlertEvent) else self._sounds.caution
        if self._sound is not self._sounds.alert:  # Nothing interrupts a real alert.
            self._stop_playback()
            self._sound, self._requested_at_s, self._check_at_s = sound, time.monotonic(), -math.inf
            self.run_timers()

    def run_timers(self) -> None:
        now_s = time.monotonic()
        is_silenced = self._controls.silence_remaining_s and self._sound is not self._sounds.test
        is_finished = self._samples is not None and not len(self._samples)
        if is_silenced or is_finished or now_s - self._requested_at_s > _MAX_WARNING_DELAY_S:
            self._stop_playback()
            self._sound = None
        if self._samples is not None and now_s - self._progress_at_s > _STALL_TIMEOUT_S:
            self._stop_playback()
            self._report_problem("the speaker stopped playing")
        elif self._samples is None and now_s >= self._check_at_s:
            self._open_speaker()

    def check_health(self) -> OutputHealth:
        return OutputHealth.FAILING if self._problem else OutputHealth.OK

    def find_delivery_problem(self, alert_id: str) -> str | None:
        is_audible = self._sound is None or self._progress_at_s - self._requested_at_s > _STALL_TIMEOUT_S
        return self._problem or (None if is_audible else "the warning has not been played")

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        while self._sound is not None and not self._problem and not is_timed_out():
            time.sleep(1 / _BLOCKS_PER_S)
            self.run_timers()
        self._stop_playback()
        if self._sound is not None and self._problem:
            raise DeviceError(f"a warning was not played: {self._problem}")

    def _open_speaker(self) -> None:
        """With no sound to play it is opened and closed, so that an unplugged speaker is noticed before a call."""
        try:
            try:
                self._start_playback()
            except DeviceError:
                portaudio.rescan_devices(self._select_device, is_output=True)
                self._start_playback()
            self._problem, self._check_at_s = None, time.monotonic() + _CHECK_INTERVAL_S
        except DeviceError as error:
            self._report_problem(str(error))
        if self._sound is None:
            self._stop_playback()

    def _start_playback(self) -> None:
        stream = portaudio.open_stream(self._select_device, _BLOCKS_PER_S, self._fill_block, is_output=True)
        if not (opened := self._stream.enter_context(stream)):
            names = format_device_names(portaudio.list_devices(is_output=True))
            raise DeviceError(f"warning_output {self._query!r} is not there; speakers seen: {names}")
        device: Device = opened[0]
        if self._sound is not None:
            self._progress_at_s = time.monotonic()
            self._samples = soxr.resample(np.pad(self._sound, (0, round(_DRAIN_S * RATE_HZ))), RATE_HZ, device.rate_hz)

    def _fill_block(self, block: Floats, _rate_hz: int, _status: Any) -> None:
        block.fill(0)
        if (samples := self._samples) is not None and len(samples):
            block[: len(samples)], self._samples = samples[: len(block), None], samples[len(block) :]
            self._progress_at_s = time.monotonic()
            self._controls.report_playback()

    def _stop_playback(self) -> None:
        self._stream.close()
        self._samples = None

    def _report_problem(self, problem: str) -> None:
        self._problem, self._check_at_s = problem, time.monotonic() + _RECHECK_INTERVAL_S
        log.warning("%s", problem)
