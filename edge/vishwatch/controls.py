"""What a user can ask of the running daemon. Every method is thread-safe."""

import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future

_ECHO_S = 0.6  # Buffering in both sound cards, and the room's reverberation.

SelftestReport = dict[str, str | None]  # For each link of the chain, its problem or None.


class Controls:
    def __init__(self, get_level_dbfs: Callable[[], float | None]) -> None:
        self.get_level_dbfs = get_level_dbfs
        self.selftest_requests = queue.SimpleQueue[Future[SelftestReport]]()
        self._silenced_until_s = 0.0
        self._playback_at_s = -math.inf

    @property
    def silence_remaining_s(self) -> float:
        return max(0.0, self._silenced_until_s - time.monotonic())

    def silence_warnings(self, duration_s: float) -> None:
        """Mute the warnings in the room; 0 ends that. Alerts are still stored and sent."""
        self._silenced_until_s = time.monotonic() + duration_s

    def report_playback(self) -> None:
        self._playback_at_s = time.monotonic()

    def is_warning_audible(self, since_s: float) -> bool:
        """Whether a microphone may have captured our own warning, a synthetic voice, since the monotonic `since_s`."""
        return since_s < self._playback_at_s + _ECHO_S

    def request_selftest(self) -> Future[SelftestReport]:
        """Send the sample call through the detector and every output. The result comes within a minute."""
        self.selftest_requests.put(request := Future[SelftestReport]())
        return request
