"""Delivery of alerts through a real mosquitto that is down, frozen or without subscribers."""

import contextlib
import signal
import threading
import time
from pathlib import Path

import numpy as np

from support import wait_until
from support.broker import Subscriber, TcpProxy
from support.programs import run_vishwatch
from support.service import create_alert, read_stored
from support.speech import RATE_HZ, SYNTHETIC, encode_pcm
from vishwatch.bundle import SAMPLE_CALL
from vishwatch.daemon.dispatcher import Dispatcher
from vishwatch.mqtt import connection
from vishwatch.outputs.mqtt import MqttOutput
from vishwatch.settings import Settings
from vishwatch.store.event_store import EventStore

SCAM_CALL = encode_pcm(np.pad(SYNTHETIC, (0, 35 * RATE_HZ)))


def start_on_stdin(start, url, node="hall"):
    return start("run", "--input", "-", "--json", "--node", node, "--mqtt", url)


def raise_alert(daemon):
    alert_count = len(daemon.messages.get_payloads("alert"))
    daemon.write_stdin(SCAM_CALL)
    return wait_until(lambda: daemon.messages.get_payloads("alert")[alert_count:])[0]


@contextlib.contextmanager
def open_output(port, directory):
    store = EventStore(directory, "hall", 90)
    output = MqttOutput(Settings(mqtt=f"mqtt://127.0.0.1:{port}"), "hall", store)
    dispatcher = Dispatcher([output], store)
    yield output, dispatcher
    assert dispatcher.close(lambda: False)


def test_a_file_is_delivered_whole_with_the_right_qos_and_retention(broker, subscriber):
    result = run_vishwatch("run", "--input", SAMPLE_CALL, "--json", "--node", "hall", "--mqtt", broker.url)
    subscriber.messages.wait_for("availability", text="offline")
    assert result.returncode == 0
    assert len(subscriber.messages.get_payloads("verdict")) == result.stdout.count('"type": "verdict"') > 18
    qos = {message.topic.split("/")[-1]: message.qos for message in subscriber.raw}
    assert {kind for kind in qos if not qos[kind]} == {"verdict", "stats"}
    assert [kind for kind, _ in subscriber.messages if kind in ("call", "alert")] == ["call", "alert", "call"]
    with Subscriber(broker.port, "late") as late:
        wait_until(lambda: len(late.messages) == 5)
    assert {kind for kind, _ in late.messages} == {"config", "availability", "state", "stats", "last_alert"}
    assert late.messages.get_payloads("last_alert") == subscriber.messages.get_payloads("alert")


def test_alerts_outlive_a_broker_that_is_down_and_a_daemon_that_is_killed(broker, subscriber, start, state_directory):
    broker.stop()
    first = start_on_stdin(start, broker.url)
    alerts = [raise_alert(first), raise_alert(first)]
    first.kill()
    second = start_on_stdin(start, broker.url)
    alerts.append(raise_alert(second))
    second.messages.wait_for("state", microphone="missing")
    broker.start()
    subscriber.messages.wait_for("last_alert", id=alerts[-1]["id"])
    assert subscriber.messages.get_payloads("alert") == alerts
    assert subscriber.messages.get_payloads("call") == second.messages.get_payloads("call")
    assert not subscriber.messages.get_payloads("verdict")
    wait_until(lambda: not read_stored(state_directory, "deliveries"))


def test_an_alert_without_a_subscriber_is_delivered_when_one_comes(broker, start, state_directory):
    result = run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", broker.url)
    assert result.returncode == 0
    alerts = read_stored(state_directory, "deliveries")
    daemon = start_on_stdin(start, broker.url)
    alerts.append(raise_alert(daemon))
    daemon.messages.wait_for("state", microphone="missing")
    with Subscriber(broker.port) as subscriber:
        wait_until(lambda: not read_stored(state_directory, "deliveries"))
        wait_until(lambda: len(subscriber.messages.get_payloads("alert")) == 2)
    assert subscriber.messages.get_payloads("alert") == alerts


def test_an_alert_without_a_subscriber_expires_after_a_day(broker, tmp_path, monkeypatch):
    with open_output(broker.port, tmp_path) as (_, dispatcher):
        dispatcher.dispatch_event(create_alert(1))
    now_s = time.time()
    for elapsed_h, expected_count in ((23, 1), (25, 0)):
        monkeypatch.setattr(time, "time", lambda elapsed_h=elapsed_h: now_s + 3_600 * elapsed_h)
        with open_output(broker.port, tmp_path):
            pass
        assert len(read_stored(tmp_path, "deliveries")) == expected_count


def test_two_runs_with_one_name_store_both_alerts_and_a_renamed_node_sends_them(broker, subscriber, start):
    broker.stop()
    daemons = [start_on_stdin(start, broker.url) for _ in range(2)]
    alerts = [*map(raise_alert, daemons)]
    for daemon in daemons:
        daemon.kill()
    broker.start()
    start_on_stdin(start, broker.url, node="kitchen")
    wait_until(lambda: subscriber.messages.get_payloads("alert") == alerts)


def test_the_alerts_of_a_running_node_are_not_taken_by_another(broker, subscriber, start, state_directory):
    proxy = TcpProxy(broker.port)
    proxy.handle_connection = lambda _: None
    alert = raise_alert(start_on_stdin(start, f"mqtt://127.0.0.1:{proxy.port}"))
    assert run_vishwatch("run", "--input", "-", "--node", "desk", "--mqtt", broker.url, input="").returncode == 0
    assert read_stored(state_directory, "deliveries") == [alert]
    proxy.close()


def test_the_end_of_the_input_fails_if_the_broker_stays_away(broker):
    broker.stop()
    result = run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", broker.url)
    assert result.returncode == 1
    assert "alerts waiting for the next run: 1" in result.stderr.splitlines()[-1]


def test_a_frozen_broker_neither_stalls_detection_nor_holds_up_a_stop(broker, subscriber, start):
    daemon = start_on_stdin(start, broker.url)
    subscriber.messages.wait_for("availability", text="online")
    broker.process.send_signal(signal.SIGSTOP)
    alert = raise_alert(daemon)
    daemon.process.terminate()
    assert daemon.wait_for_exit(timeout_s=5) == 0
    broker.process.send_signal(signal.SIGCONT)
    subscriber.messages.wait_for("availability", text="offline")
    start_on_stdin(start, broker.url)
    subscriber.messages.wait_for("alert", id=alert["id"])


def test_a_frozen_broker_is_noticed_and_connected_to_again(broker, subscriber, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_KEEPALIVE_S", 1)
    with open_output(broker.port, tmp_path) as (output, dispatcher):
        subscriber.messages.wait_for("availability", text="online")
        broker.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: "stopped answering" in output.problem)
        dispatcher.dispatch_event(create_alert(1))
        broker.process.send_signal(signal.SIGCONT)
        subscriber.messages.wait_for("alert", id="1")


def test_a_hundred_dropped_connections_lose_no_alert_and_leak_nothing(broker, subscriber, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_MAX_RETRY_DELAY_S", 0.01)
    proxy = TcpProxy(broker.port)
    with open_output(proxy.port, tmp_path) as (output, dispatcher):
        subscriber.messages.wait_for("availability", text="online")
        descriptor_count, thread_count = len(list(Path("/proc/self/fd").iterdir())), threading.active_count()
        for index in range(100):
            wait_until(lambda: proxy.connection_count > index and output._client)  # noqa: B023
            dispatcher.dispatch_event(create_alert(index))
            proxy.drop_connection()
        wait_until(lambda: len({alert["id"] for alert in subscriber.messages.get_payloads("alert")}) == 100)
        wait_until(lambda: len(list(Path("/proc/self/fd").iterdir())) <= descriptor_count)
        wait_until(lambda: threading.active_count() <= thread_count)
    proxy.close()


def test_two_nodes_keep_apart_and_a_killed_one_leaves_its_will(broker, subscriber, start):
    def list_availability():
        return sorted(
            (item.topic.split("/")[1], item.payload) for item in subscriber.raw if "availability" in item.topic
        )

    killed, _ = (start_on_stdin(start, broker.url, node=node) for node in ("pi a", "pi_a"))
    wait_until(lambda: len({item.topic for item in subscriber.raw if item.topic.endswith("config")}) == 2)
    killed.kill()
    subscriber.messages.wait_for("availability", text="offline")
    assert list_availability() == [("pi a", b"offline"), ("pi a", b"online"), ("pi_a", b"online")]


def test_discovery_is_sent_again_when_home_assistant_starts_whatever_the_prefix(broker, subscriber, start):
    start("run", "--input", "-", "--node", "hall", "--mqtt", broker.url, "--discovery-prefix", "custom")
    subscriber.messages.wait_for("config")
    subscriber.client.publish("homeassistant/status", "online")
    wait_until(lambda: len(subscriber.messages.get_payloads("config")) == 2)
    assert {item.topic for item in subscriber.raw if "config" in item.topic} == {"custom/device/vishwatch_hall/config"}
