"""A sound card's input, which is waited for and reopened after every fault."""

import contextlib
import time
from typing import Any

import numpy as np

from vishwatch.audio.chunk import LIVE_CHUNK_S
from vishwatch.core.spectrum import Floats
from vishwatch.errors import DeviceError
from vishwatch.health import InputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.sound import portaudio
from vishwatch.sound.devices import Device, diagnose_missing_device, select_device
from vishwatch.sources.base import STALL_TIMEOUT_S, AudioBlock, SourceItem
from vishwatch.sources.continuous import ContinuousSource
from vishwatch.sources.downmix import Downmixer

log = get_rate_limited_logger(__name__)

_PERIODS_PER_S = 10  # PortAudio keeps each period's remainder, so a longer callback could lag by its whole length.
_PERIODS_PER_BLOCK = round(_PERIODS_PER_S * LIVE_CHUNK_S)
_MAX_QUEUED_BLOCKS = 4
_MAX_PERIOD_DELAY_S = 0.15  # A period that is later than this follows lost audio.
_POLL_INTERVAL_S = 0.5
_RETRY_INTERVAL_S = 2.0
_PROBE_INTERVAL_S = 10.0  # Beside another microphone each rescan costs a child process.
_HANG_TIMEOUT_S = 40.0


class MicrophoneSource(ContinuousSource):
    is_acoustic = True

    def __init__(self, query: str) -> None:
        super().__init__(query or "default", _MAX_QUEUED_BLOCKS)
        with contextlib.suppress(DeviceError):  # Only a missing library is fatal.
            portaudio.load_library()
        self._query = query
        self._device: Device | None = None  # The last one that delivered audio.
        self._heartbeat_s = self._last_period_s = time.monotonic()
        self._periods: list[Floats] = []  # Of the next block.
        self._downmixers: dict[int, Downmixer] = {}

    @property
    def is_hung(self) -> bool:
        return time.monotonic() - self._heartbeat_s > _HANG_TIMEOUT_S

    def read_item(self) -> SourceItem | None:
        item = super().read_item()
        if not isinstance(item, AudioBlock) or (channel_count := item.samples.shape[1]) == 1:
            return item
        if channel_count not in self._downmixers:
            self._downmixers[channel_count] = Downmixer(channel_count)
        return item._replace(samples=self._downmixers[channel_count].mix_channels(item.samples))

    def close(self) -> None:
        super().close()
        self._thread.join(_POLL_INTERVAL_S)

    def _produce_items(self) -> None:
        needs_rescan = False
        while not self._closing.is_set():
            self._heartbeat_s = time.monotonic()
            try:
                if needs_rescan:
                    portaudio.rescan_devices(self._select_device)
                needs_rescan = self._capture_audio()
            except DeviceError as error:
                self._report_problem(InputHealth.MISSING, str(error))
                needs_rescan = True
            if needs_rescan:
                self._closing.wait(_PROBE_INTERVAL_S if portaudio.has_open_streams() else _RETRY_INTERVAL_S)

    def _select_device(self, devices: list[Device]) -> Device | None:
        """Prefer the device that was in use: numbers change, and another device may come to match the query."""
        if not self._device or not self._query:
            return select_device(devices, self._query)
        device = select_device(devices, self._device.name) or select_device(devices, self._device.identity)
        if device or self._query.isdecimal() or "hw:" in self._query:
            return device
        return select_device(devices, self._query)

    def _capture_audio(self) -> bool:
        """Return whether the device failed. After an unplug PortAudio can stay `active`, so periods are timed."""
        self._discard_periods()
        with portaudio.open_stream(self._select_device, _PERIODS_PER_S, self._receive_period) as opened:
            if not opened:
                self._report_problem(*diagnose_missing_device(portaudio.list_devices(), self._query))
                return True
            (device, stream), opened_at_s = opened, time.monotonic()
            while not self._closing.wait(_POLL_INTERVAL_S) and not stream.closed:  # Another source's rescan closes it.
                self._heartbeat_s = time.monotonic()
                if self._heartbeat_s - max(self._last_period_s, opened_at_s) > STALL_TIMEOUT_S:
                    raise DeviceError(f"input {device.name!r} delivers no audio")
                if self._last_period_s > opened_at_s:
                    self._device = device
                    log.info("listening to %r at %d Hz", device.name, device.rate_hz)
        return False

    def _receive_period(self, samples: Floats, rate_hz: int, status: Any) -> None:
        now_s = time.monotonic()
        delay_s, self._last_period_s = now_s - self._last_period_s - 1 / _PERIODS_PER_S, now_s
        self.overflow_count += status.input_overflow
        if (self._position_s or self._periods) and (status.input_overflow or delay_s > _MAX_PERIOD_DELAY_S):
            self._emit_periods(rate_hz)
            self._insert_gap(max(delay_s, 1 / rate_hz))
        self._periods.append(samples.copy())
        if len(self._periods) == _PERIODS_PER_BLOCK:
            self._emit_periods(rate_hz)

    def _emit_periods(self, rate_hz: int) -> None:
        if self._periods:
            self._emit_samples(np.concatenate(self._periods), rate_hz)
            self._periods = []

    def _discard_periods(self) -> None:
        """The next stream may have another rate or other channels."""
        if self._periods:
            self._insert_gap(len(self._periods) / _PERIODS_PER_S)
            self._periods = []

    def _report_problem(self, health: InputHealth, problem: str) -> None:
        self._stalled_health = health
        log.warning("%s. Waiting for it.", problem)
