"""The daemon's parts in the test's own process, for faults that are hard to cause from outside."""

import contextlib
import json
import sqlite3
import tempfile
import threading
from pathlib import Path

from support import MessageLog
from support.speech import RATE_HZ
from vishwatch.audio.chunk import Chunk
from vishwatch.controls import Controls
from vishwatch.core.verdicts import Alert
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.daemon.service import Service
from vishwatch.events import AlertEvent, Call
from vishwatch.outputs.base import Output
from vishwatch.settings import Settings
from vishwatch.sources.lossless import LosslessSource
from vishwatch.store.event_store import EventStore


def split_chunks(audio):
    return [
        Chunk(audio[start : start + 1_600].reshape(-1, audio[0].size), RATE_HZ) for start in range(0, len(audio), 1_600)
    ]


def create_alert(event_id, call=None):
    return AlertEvent(call or Call("call", None, "test", is_private=False), Alert(1, 4), "cnn", id=str(event_id))


def read_stored(state_directory, table="events", kind="%"):
    """Return the payloads of all stored events, or with `deliveries` of those that are undelivered."""
    if not (path := Path(state_directory, "events.sqlite3")).exists():
        return []
    join = "JOIN deliveries ON id = event_id" if table == "deliveries" else ""
    with contextlib.closing(sqlite3.connect(path)) as connection:
        rows = connection.execute(f"SELECT payload FROM events {join} WHERE kind LIKE ? ORDER BY events.rowid", [kind])
        return [json.loads(payload) for (payload,) in rows]


class ChunkSource(LosslessSource):
    def __init__(self, chunks, name="chunks"):
        super().__init__(name, Settings())
        self._chunks = chunks

    def _produce_items(self):
        self._emit_chunks(self._chunks)


class CapturingOutput(Output):
    name = "capture"

    def __init__(self):
        self.messages = MessageLog()

    def handle_event(self, event):
        self.messages.append((event.kind, event.to_payload("hall")))


@contextlib.contextmanager
def start_service(sources, model, *outputs, controls=None):
    """Yield the messages so far. Leaving the block waits for the inputs to end."""
    with tempfile.TemporaryDirectory() as directory:
        capture = CapturingOutput()
        dispatcher = Dispatcher([capture, *outputs], EventStore(Path(directory), "hall", 90))
        service = Service(sources, model, dispatcher, controls or Controls(lambda: None))
        thread = threading.Thread(target=service.run_detection, daemon=True)
        thread.start()
        try:
            yield capture.messages
            thread.join(100)
        finally:
            service.is_stopping = True
            thread.join()
            dispatcher.close(lambda: True)


def run_service(source, model):
    with start_service([source], model) as messages:
        return messages
