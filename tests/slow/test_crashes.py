"""A thousand scam calls, while the daemon is killed and the broker restarts at random."""

import contextlib
import random
import threading
import time

import numpy as np
import pytest

from support import wait_until
from support.service import read_stored
from support.speech import RATE_HZ, SYNTHETIC, encode_pcm

pytestmark = pytest.mark.slow

SCAM_CALL = encode_pcm(np.pad(SYNTHETIC[: 10 * RATE_HZ], (0, 35 * RATE_HZ)))


def write_calls(daemon):
    with contextlib.suppress(BrokenPipeError):
        while True:
            daemon.write_stdin(SCAM_CALL)


@contextlib.contextmanager
def restart_at_random(broker):
    is_finished, rng = threading.Event(), random.Random(1)

    def restart_broker():
        while not is_finished.wait(rng.uniform(0.5, 8)):
            broker.stop()
            time.sleep(rng.uniform(0, 2))
            broker.start()

    (thread := threading.Thread(target=restart_broker)).start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()


def test_every_stored_alert_arrives_and_resources_stay_level(broker, subscriber, start, state_directory):
    def start_daemon():
        daemon = start("run", "--input", "-", "--json", "--node", "hall", "--mqtt", broker.url)
        threading.Thread(target=write_calls, args=[daemon], daemon=True).start()
        return daemon

    def list_alert_ids(messages):
        return {alert["id"] for alert in messages.get_payloads("alert")}

    rng, printed_ids, kill_count, samples = random.Random(0), set(), 0, []
    with restart_at_random(broker):
        while len(printed_ids) < 1_000:
            daemon = start_daemon()
            time.sleep(rng.uniform(0.2, 5))
            daemon.kill()
            printed_ids, kill_count = printed_ids | list_alert_ids(daemon.messages), kill_count + 1
        daemon = start_daemon()
        for call_count in range(100, 1_001, 100):
            wait_until(lambda: len(list_alert_ids(daemon.messages)) >= call_count, timeout_s=300)  # noqa: B023
            samples.append((daemon.read_status("VmRSS") / 1e3, daemon.read_status("Threads")))
        daemon.kill()
    start("run", "--input", "-", "--node", "hall", "--mqtt", broker.url)
    wait_until(lambda: not read_stored(state_directory, "deliveries"), timeout_s=60)
    stored_ids = {payload["id"] for payload in read_stored(state_directory, kind="alert")}
    wait_until(lambda: list_alert_ids(subscriber.messages) >= stored_ids, timeout_s=60)
    sizes_mb, thread_counts = zip(*samples, strict=True)
    print(f"{len(stored_ids)} alerts, {kill_count} kills; MB: {sizes_mb}; threads: {thread_counts}")
    assert stored_ids >= printed_ids | list_alert_ids(daemon.messages)
    assert not [*state_directory.glob("*corrupt*")]
    assert max(sizes_mb) - sizes_mb[0] < 5
    assert max(thread_counts) - min(thread_counts) <= 1  # paho's thread exists only while connected.
