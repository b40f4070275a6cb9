"""A light or a buzzer on a GPIO pin: on while alerting, and pulsed for a caution or a test."""

import time
import warnings
from collections.abc import Callable

import gpiozero

from vishwatch.controls import Controls
from vishwatch.errors import DeviceError
from vishwatch.events import AlertEvent, CautionEvent, Event, StateEvent
from vishwatch.outputs.base import Output

_CAUTION_PULSE_S = 0.3
_ALERT_PULSE_S = 5.0  # Also the minimum for an alert whose call ends at once.


class GpioOutput(Output):
    name = "gpio"
    has_timers = True

    def __init__(self, pin: int, controls: Controls) -> None:
        self._pin, self._controls = pin, controls
        self._device: gpiozero.DigitalOutputDevice | None = None
        self._is_alerting, self._pulse_until_s = False, 0.0

    def handle_event(self, event: Event) -> None:
        if isinstance(event, StateEvent):
            self._is_alerting = event.is_alerting
        elif isinstance(event, AlertEvent | CautionEvent) and (event.call.is_test or not self._is_silenced):
            pulse_s = _ALERT_PULSE_S if isinstance(event, AlertEvent) else _CAUTION_PULSE_S
            self._pulse_until_s = max(self._pulse_until_s, time.monotonic() + pulse_s)
        self._device = self._device or self._open_pin()
        self.run_timers()

    def run_timers(self) -> None:
        if self._device:
            self._device.value = time.monotonic() < self._pulse_until_s or (self._is_alerting and not self._is_silenced)

    def close(self, is_timed_out: Callable[[], bool]) -> None:
        if self._device:
            self._device.off()
            self._device.close()

    @property
    def _is_silenced(self) -> bool:
        return self._controls.silence_remaining_s > 0

    def _open_pin(self) -> gpiozero.DigitalOutputDevice:
        warnings.simplefilter("ignore", gpiozero.GPIOZeroWarning)  # One for each driver that it tries.
        try:
            return gpiozero.DigitalOutputDevice(self._pin)
        except (gpiozero.GPIOZeroError, OSError) as error:
            advice = "it needs a Raspberry Pi with python3-lgpio; for the service, run `sudo vishwatch setup --yes`"
            raise DeviceError(f"GPIO {self._pin} cannot be opened ({error}): {advice}") from error
