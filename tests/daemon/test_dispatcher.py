"""Isolation of the outputs from detection and from each other."""

import fcntl
import os
import queue
import subprocess
import threading

import numpy as np

from support import wait_until
from support.programs import VISHWATCH
from support.service import CapturingOutput, ChunkSource, create_alert, split_chunks, start_service
from support.speech import CALL, RATE_HZ, SYNTHETIC, encode_pcm, save_audio
from vishwatch.daemon import output_worker
from vishwatch.daemon.output_worker import OutputWorker
from vishwatch.events import StatsEvent


class BlockedOutput(CapturingOutput):
    name = "blocked"
    max_delay_s = 1

    def __init__(self):
        super().__init__()
        self.is_blocked, self.is_released = threading.Event(), threading.Event()

    def handle_event(self, event):
        self.is_blocked.set()
        self.is_released.wait()
        super().handle_event(event)


class FailingOutput(CapturingOutput):
    name = "failing"

    def handle_event(self, event):
        raise OSError("the device is gone")


def create_full_pipe():
    read_end, write_end = os.pipe()
    os.write(write_end, bytes(fcntl.fcntl(write_end, fcntl.F_GETPIPE_SZ)))
    return read_end, write_end


def test_a_blocked_and_a_failing_output_stall_nothing_and_show_in_the_state(cnn, caplog):
    blocked, chunks = BlockedOutput(), queue.SimpleQueue()
    with start_service([ChunkSource(iter(chunks.get, None))], cnn, blocked, FailingOutput()) as messages:
        for chunk in split_chunks(SYNTHETIC):
            chunks.put(chunk)
        alert, healthy = messages.wait_for("alert"), {"capture": "ok", "store": "ok"}
        messages.wait_for("state", outputs=healthy | {"blocked": "blocked", "failing": "failing"})
        blocked.is_released.set()
        messages.wait_for("state", outputs=healthy | {"blocked": "ok", "failing": "failing"})
        chunks.put(None)
    assert blocked.messages.get_payloads("alert") == [alert]
    assert caplog.messages.count("output failing: the device is gone") == 1


def test_a_full_queue_drops_the_oldest_events_but_no_alert(monkeypatch):
    monkeypatch.setattr(output_worker, "_MAX_QUEUED_EVENTS", 4)
    worker = OutputWorker(output := BlockedOutput())
    worker.enqueue_event(StatsEvent({"id": "first"}), None)
    wait_until(output.is_blocked.is_set)
    for index in range(20):
        worker.enqueue_event(StatsEvent({"id": index}) if index % 10 else create_alert(index), None)
    output.is_released.set()
    worker.request_close(lambda: False)
    assert worker.wait_until_closed(20)
    assert [payload["id"] for _, payload in output.messages] == ["first", "0", "10", 18, 19]
    assert not worker.is_complete


def test_with_stdout_and_stderr_unread_mqtt_goes_on_and_sigterm_works(broker, subscriber, start):
    read_end, write_end = create_full_pipe()
    daemon = start("run", "--input", "-", "--json", "--mqtt", broker.url, stdout=write_end, stderr=write_end)
    subscriber.messages.wait_for("state", outputs={"stdout": "blocked", "mqtt": "ok", "store": "ok"})
    daemon.write_stdin(encode_pcm(np.pad(SYNTHETIC, (0, 35 * RATE_HZ))) * 2)
    wait_until(lambda: len(subscriber.messages.get_payloads("alert")) == 2)
    daemon.process.terminate()
    assert daemon.wait_for_exit() == 0
    subscriber.messages.wait_for("availability", text="offline")
    os.close(read_end), os.close(write_end)


def test_a_run_on_a_file_waits_for_a_late_reader_and_loses_no_line(broker, subscriber, tmp_path):
    read_end, write_end = create_full_pipe()
    command = [*VISHWATCH, "run", "--json", "--input", save_audio(tmp_path / "a.wav", CALL), "--mqtt", broker.url]
    with subprocess.Popen(command, stdout=write_end) as process, os.fdopen(read_end, "rb") as reader:
        os.close(write_end)
        subscriber.messages.wait_for("availability", text="offline")
        assert reader.read().count(b'"type": "verdict"') == len(subscriber.messages.get_payloads("verdict")) > 18
    assert process.returncode == 0


def test_a_run_ends_when_its_only_reader_exits(start):
    read_end, write_end = os.pipe()
    daemon = start("run", "--input", "-", stdout=write_end)
    os.close(read_end), os.close(write_end)
    assert (daemon.wait_for_exit(), daemon.log) == (1, [])
