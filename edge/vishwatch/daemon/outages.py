"""Turns an input's health into the start and the end of an outage, which people are told of."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vishwatch.events import OutageEvent, format_timestamp
from vishwatch.health import InputHealth
from vishwatch.store.event_store import EventStore

_REPORT_AFTER_S = 600.0
_SETTLE_S = 20.0  # An input that works for less has not recovered, and an outage that is shorter is not stored.


@dataclass
class _Outage:
    started_at_s: float  # On the monotonic clock, as is `last_fault_at_s`.
    last_fault_at_s: float
    is_stored: bool = False
    is_reported: bool = False

    @property
    def start_time_s(self) -> float:
        return time.time() - (time.monotonic() - self.started_at_s)


class OutageMonitor:
    """Outages are stored, since a restart must neither reset their timer nor lose the report of their end."""

    def __init__(self, store: EventStore) -> None:
        self._store, now_s = store, time.monotonic()
        self._outages = {
            name: _Outage(now_s - max(0, time.time() - start_time_s), now_s, True, bool(is_reported))
            for name, start_time_s, is_reported in store.load_outages()
        }

    def update_outages(self, healths: Mapping[str, InputHealth]) -> Iterator[OutageEvent]:
        now_s = time.monotonic()
        for name, health in healths.items():
            if not health.is_judged:
                yield from self._extend_outage(name, self._outages.setdefault(name, _Outage(now_s, now_s)), health)
            elif (outage := self._outages.get(name)) and now_s - outage.last_fault_at_s >= _SETTLE_S:
                del self._outages[name]
                if outage.is_reported:
                    yield OutageEvent(name, health, format_timestamp(outage.start_time_s))
                if outage.is_stored:
                    self._store.delete_outage(name)

    def _extend_outage(self, name: str, outage: _Outage, health: InputHealth) -> Iterator[OutageEvent]:
        outage.last_fault_at_s = time.monotonic()
        duration_s = outage.last_fault_at_s - outage.started_at_s
        if duration_s >= _REPORT_AFTER_S and not outage.is_reported:
            outage.is_reported, outage.is_stored = True, False
            yield OutageEvent(name, health, format_timestamp(outage.start_time_s))
        if duration_s >= _SETTLE_S and not outage.is_stored:
            outage.is_stored = True
            self._store.save_outage(name, outage.start_time_s, outage.is_reported)
