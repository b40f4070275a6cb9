"""The base of live sources that carry separate calls, and are idle between them."""

from abc import abstractmethod

from vishwatch.audio.chunk import LIVE_CHUNK_S
from vishwatch.errors import DeviceError
from vishwatch.health import InputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.settings import Settings
from vishwatch.sources.base import Source
from vishwatch.sources.call_table import CallTable

log = get_rate_limited_logger(__name__)

_QUEUED_S_PER_CALL = 10
_RETRY_INTERVAL_S = 2.0


class LineSource(Source):
    """Subclasses validate their URL in the constructor, and implement `_serve_calls`."""

    block_s = LIVE_CHUNK_S  # The usual duration of its blocks, which sets the queue's length.

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, round(_QUEUED_S_PER_CALL / self.block_s) * settings.max_calls)
        self.calls = CallTable(name, self._emit_item, settings.max_calls)
        self.status = ""  # For people: what it is connected to, or why it is not.
        self._is_ready: bool | None = None
        self._reported_dropped_s = 0.0

    @property
    def refusal_count(self) -> int:
        return self.calls.refusal_count

    def check_health(self) -> InputHealth | None:
        if self.dropped_s > self._reported_dropped_s:
            self._reported_dropped_s = self.dropped_s
            self.calls.report_overload("this machine cannot keep up, so some audio is not judged")
        return {None: None, False: InputHealth.MISSING, True: self.calls.check_health()}[self._is_ready]

    @abstractmethod
    def _serve_calls(self) -> None:
        """Connect, call `_report_ready`, and feed `calls` until `_closing` is set. After an exception its calls are
        ended and it is called again; the message of a DeviceError or an OSError is shown to the user."""

    def _report_ready(self, status: str) -> None:
        self.status, self._is_ready = status, True
        log.info("%s: %s", self.name, status)

    def _produce_items(self) -> None:
        while not self._closing.is_set():
            try:
                self._serve_calls()
            except Exception as error:
                self.status, self._is_ready = str(getattr(error, "strerror", None) or error), False
                is_expected = isinstance(error, DeviceError | OSError)
                log.warning("%s: %s. Trying again.", self.name, self.status, exc_info=not is_expected)
                self.calls.end_all_calls("the input failed")
                self._closing.wait(_RETRY_INTERVAL_S)
