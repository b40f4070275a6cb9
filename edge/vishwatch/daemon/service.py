"""The detection loop. It also feeds systemd's watchdog, so if it hangs or dies the service is restarted."""

import math
import re
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from vishwatch.controls import Controls
from vishwatch.core.model import Model
from vishwatch.core.verdicts import Verdict
from vishwatch.daemon import systemd
from vishwatch.daemon.call_session import CallSession, SessionState
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.daemon.outages import OutageMonitor
from vishwatch.daemon.selftest import Selftest
from vishwatch.daemon.stats import StatsCollector
from vishwatch.errors import VishwatchError
from vishwatch.events import Call, Event, StateEvent
from vishwatch.health import InputHealth
from vishwatch.logs import get_rate_limited_logger
from vishwatch.sources.base import AudioBlock, CallEnded, CallStarted, Source, SourceItem
from vishwatch.sources.sample import SampleSource

log = get_rate_limited_logger(__name__)

_STATS_INTERVAL_S = 10.0
_WATCHDOG_INTERVAL_S = 2.0
_POLL_INTERVAL_S = 0.6  # Above LIVE_CHUNK_S, so that a microphone causes the only wake-ups.
_STALL_CHECK_INTERVAL_S = 0.25  # Each check reads every session, which is too slow to do for every block.


@dataclass(eq=False)
class _Input:
    source: Source
    emit_event: Callable[[Event], None]
    is_closed: bool = False
    timeouts_checked_at_s: float = -math.inf
    sessions: dict[int, CallSession] = field(default_factory=dict)  # By stream id.


class Service:
    def __init__(
        self,
        sources: Sequence[Source],
        model: Model,
        dispatcher: Dispatcher,
        controls: Controls,
        expected_callers: Collection[str] = (),
    ) -> None:
        self._sources, self._model, self._dispatcher, self._controls = sources, model, dispatcher, controls
        self._expected_numbers = {*map(_normalize_number, expected_callers)} - {""}
        self.is_stopping = False  # A plain flag, since a signal handler sets it.
        self.failed_inputs: list[str] = []
        self._inputs = [_Input(source, dispatcher.dispatch_event) for source in sources]  # Those that have not ended.
        self._stats = StatsCollector(sources)
        self._input_healths: dict[str, InputHealth] = {}
        self._state: StateEvent | None = None
        self._calls_state = _merge_states([])
        self._calls_state_expiry_s = -math.inf
        self._outages = OutageMonitor(dispatcher.store)
        self._selftest: tuple[Selftest, _Input] | None = None
        self._wakeup = threading.Event()
        self._watchdog_at_s = -math.inf

    def run_detection(self) -> None:
        """Run until every input has ended, no output is left, or `is_stopping` is set."""
        for source in self._sources:
            source.start(self._wakeup)
        try:
            while self._inputs and not self.is_stopping and self._dispatcher.has_open_outputs:
                self._wakeup.clear()
                # One item from each input in turn, so that a file cannot starve a live input.
                progress = [*map(self._poll_input, self._inputs), self._poll_selftest()]
                self._inputs = [remaining for remaining in self._inputs if not remaining.is_closed]
                self._run_periodic_tasks()
                if not any(progress):
                    self._wakeup.wait(_POLL_INTERVAL_S)
        finally:
            for remaining in self._inputs:
                self._close_input(remaining)
            self._inputs = []
            self._publish_state()
            self._dispatcher.dispatch_event(self._stats.create_event())

    def _poll_input(self, polled: _Input) -> bool:
        """Return whether it had an item, or has ended."""
        source = polled.source
        try:
            if not (item := source.read_item()):
                if (now_s := time.monotonic()) - polled.timeouts_checked_at_s >= _STALL_CHECK_INTERVAL_S:
                    polled.timeouts_checked_at_s = now_s
                    for session in polled.sessions.values():
                        session.check_timeout()
                return False
            self._process_item(polled, item)
        except EOFError:
            self._close_input(polled)
            if not all(other.is_closed for other in self._inputs):
                self._input_healths.pop(source.name, None)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else error
            log.error("%s: %s", source.name, cause, exc_info=not isinstance(error, VishwatchError | OSError))
            if polled in self._inputs:
                self.failed_inputs.append(source.name)
                self._input_healths[source.name] = InputHealth.MISSING
            self._close_input(polled, warning="the input failed")
        return True

    def _process_item(self, polled: _Input, item: SourceItem) -> None:
        match item:
            case AudioBlock() if polled.source.is_acoustic and self._controls.is_warning_audible(item.started_at_s):
                return  # The session takes it for a gap.
            case AudioBlock():
                previous_state = (session := polled.sessions[item.stream_id]).state
                session.process_block(item)
                if session.state == previous_state:
                    return
            case CallStarted():
                is_expected = _normalize_number(item.caller or "") in self._expected_numbers
                template = Call(
                    item.call_id or "", item.caller, polled.source.name, item.is_private, is_expected, item.is_test
                )
                polled.sessions[item.stream_id] = CallSession(template, self._model, self._stats, polled.emit_event)
            case CallEnded():
                polled.sessions.pop(item.stream_id).end_calls(item.warning, item.duration_s)
                if item.warning:
                    log.warning("%s: %s", polled.source.name, item.warning)
        self._calls_state_expiry_s = -math.inf

    def _close_input(self, closed: _Input, warning: str | None = None) -> None:
        closed.is_closed, self._calls_state_expiry_s = True, -math.inf
        closed.source.close()
        for session in closed.sessions.values():
            session.end_calls(warning)

    def _poll_selftest(self) -> bool:
        """Requests that come during a self-test share its report."""
        while not self._controls.selftest_requests.empty():
            if not self._selftest:
                selftest = Selftest(self._dispatcher)
                self._selftest = selftest, _Input(SampleSource(), selftest.handle_event)
                self._selftest[1].source.start(self._wakeup)
            self._selftest[0].requests.append(self._controls.selftest_requests.get())
        if self._selftest:
            selftest, sample = self._selftest
            if not sample.is_closed:
                return self._poll_input(sample)
            healths = dict.fromkeys(active.source.name for active in self._inputs) | self._input_healths
            self._selftest = None if selftest.try_finish(healths) else self._selftest
        return False

    def _run_periodic_tasks(self) -> None:
        self._publish_state()
        now_s = time.monotonic()
        if now_s - self._stats.reported_at_s >= _STATS_INTERVAL_S:
            self._dispatcher.dispatch_event(self._stats.create_event())
        if now_s - self._watchdog_at_s >= _WATCHDOG_INTERVAL_S:
            self._watchdog_at_s = now_s
            for outage in self._outages.update_outages(self._input_healths):
                self._dispatcher.dispatch_event(outage)
            if self._inputs and all(active.source.is_hung for active in self._inputs):
                raise VishwatchError("the sound system hangs: start vishwatch again (the service does so by itself)")
            systemd.notify_manager("WATCHDOG=1")

    def _publish_state(self) -> None:
        for active in self._inputs:
            if health := active.source.check_health():
                self._input_healths[active.source.name] = health
        if (now_s := time.monotonic()) >= self._calls_state_expiry_s:
            states = [session.state for active in self._inputs for session in active.sessions.values()]
            self._calls_state, self._calls_state_expiry_s = _merge_states(states), now_s + _STALL_CHECK_INTERVAL_S
        state = StateEvent(*self._calls_state, self._input_healths.copy(), self._dispatcher.check_health())
        if state == self._state or not state.inputs:
            return
        if not self._state or (state.inputs, state.outputs) != (self._state.inputs, self._state.outputs):
            _report_health(state)
        self._state = state
        self._dispatcher.dispatch_event(state)


def _merge_states(states: Collection[SessionState]) -> tuple[Verdict, bool, int]:
    verdicts = {verdict for state in states for verdict in state.verdicts}
    return (
        max(verdicts, key=lambda verdict: verdict.severity, default=Verdict.NO_SPEECH),
        any(state.is_alerting for state in states),
        sum(state.active_call_count for state in states),
    )


def _normalize_number(number: str) -> str:
    return re.sub(r"[\s()./+-]", "", number).casefold()


def _report_health(state: StateEvent) -> None:
    healths = [*state.inputs.items(), *state.outputs.items()]
    systemd.notify_manager("STATUS=" + ", ".join(f"{name!r}: {health}" for name, health in healths))
    for name, health in state.inputs.items():
        if health.advice:
            log.info("%s: %s", name, health.advice)
