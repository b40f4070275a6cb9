"""Brokers with logins, TLS, access rules, limits and old protocol versions."""

import socket
import time

import pytest

from support import wait_until
from support.broker import (
    Mosquitto,
    Subscriber,
    TcpProxy,
    count_connections,
    create_certificate,
    create_password_file,
    generate_certificate_chain,
)
from support.programs import run_vishwatch
from support.service import read_stored
from support.speech import SYNTHETIC, encode_pcm
from vishwatch.bundle import SAMPLE_CALL


def run_doctor(*arguments):
    return run_vishwatch("doctor", "--input", SAMPLE_CALL, *arguments).stdout.splitlines()[-1]


@pytest.mark.parametrize("reply", [b"\x20\x02\x00\x01", b""], ids=["connack", "hang-up"])
def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(reply, broker, subscriber):
    class OldBroker(TcpProxy):
        def handle_connection(self, client):
            if b"MQTT\x05" in client.recv(100, socket.MSG_PEEK):
                client.recv(1_000)
                client.sendall(reply)
            else:
                super().handle_connection(client)

    proxy = OldBroker(broker.port)
    assert run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", f"mqtt://127.0.0.1:{proxy.port}").returncode == 0
    subscriber.messages.wait_for("alert")
    proxy.close()


def test_one_hang_up_does_not_cost_mqtt_5_and_its_report_of_no_subscriber(broker, state_directory):
    class StartingBroker(TcpProxy):
        def handle_connection(self, client):
            if self.connection_count > 1:
                super().handle_connection(client)

    proxy = StartingBroker(broker.port)
    assert run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", f"mqtt://127.0.0.1:{proxy.port}").returncode == 0
    assert len(read_stored(state_directory, "deliveries")) == 1
    proxy.close()


def test_two_nodes_with_one_name_back_off_and_log_the_cause(broker, start):
    start_s = time.monotonic()
    daemons = [start("run", "--input", "-", "--node", "hall", "--mqtt", broker.url) for _ in range(2)]
    wait_until(lambda: any("same name" in line for line in daemons[0].log))
    time.sleep(3)
    assert count_connections(broker) < 10 + (time.monotonic() - start_s) / 2


@pytest.mark.parametrize(
    ("option", "cause"),
    [("retain_available false", "does not retain"), ("max_qos 0", "QoS 0"), ("max_packet_size 2048", "2048 bytes")],
)
def test_a_limited_broker_gets_the_alert_and_the_limit_is_named(option, cause, tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true", option) as broker, Subscriber(broker.port) as subscriber:
        url = f"mqtt://127.0.0.1:{broker.restricted_port}"
        result = run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", url)
        subscriber.messages.wait_for("alert")
        assert (result.returncode, result.stderr.count(cause)) == (0, 1)
        assert count_connections(broker) <= 4
        assert run_doctor("--mqtt", url).startswith("FAIL")


def test_a_refused_password_is_named_but_never_shown_and_the_alert_waits(tmp_path, start, monkeypatch):
    login = create_password_file(tmp_path, "pi", "right#1")
    with Mosquitto(tmp_path, login) as broker, Subscriber(broker.port) as subscriber:
        command = ["run", "--input", "-", "--json", "--mqtt", f"mqtt://pi@127.0.0.1:{broker.restricted_port}"]
        monkeypatch.setenv("VISHWATCH_MQTT_PASSWORD", "wrong#1")
        refused = start(*command)
        refused.write_stdin(encode_pcm(SYNTHETIC))
        alert = refused.messages.wait_for("alert")
        wait_until(lambda: count_connections(broker) > 4)
        refused.kill()
        assert sum("check the user and the password" in line for line in refused.log) == 1
        (tmp_path / "password").write_text("right#1\r\n")
        accepted = start(*command, "--mqtt-password-file", tmp_path / "password")
        subscriber.messages.wait_for("alert", id=alert["id"])
        assert "#1" not in str([refused.log, refused.lines, accepted.log, accepted.lines, subscriber.messages])


def test_doctor_logs_in_with_the_password_beside_the_configuration(tmp_path):
    with Mosquitto(tmp_path, create_password_file(tmp_path, "pi", "a secret")) as broker:
        (tmp_path / "vishwatch.toml").write_text(f'mqtt = "mqtt://pi@127.0.0.1:{broker.restricted_port}"')
        (tmp_path / "mqtt-password").write_text("a secret\n")
        assert "logged in as pi" in run_doctor("--config", tmp_path / "vishwatch.toml")


def test_an_alert_that_the_access_rules_refuse_is_kept(tmp_path, state_directory):
    (tmp_path / "rules").write_text("topic readwrite vishwatch/+/availability\n")
    with Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path / 'rules'}") as broker:
        result = run_vishwatch("run", "--input", SAMPLE_CALL, "--mqtt", f"mqtt://127.0.0.1:{broker.restricted_port}")
    assert result.returncode == 1
    assert "/alert (Not authorized): allow this user that topic" in result.stderr
    assert len(read_stored(state_directory, "deliveries")) == 1


def test_doctor_names_discovery_that_the_access_rules_refuse(tmp_path):
    (tmp_path / "rules").write_text("topic readwrite vishwatch/#\n")
    with Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path / 'rules'}") as broker:
        url = f"mqtt://127.0.0.1:{broker.restricted_port}"
        assert "refused a message to homeassistant/device/" in run_doctor("--mqtt", url)
        assert run_doctor("--mqtt", url, "--no-home-assistant").startswith("ok")


def test_watch_names_a_refused_subscription():
    class RefusingBroker(TcpProxy):
        def handle_connection(self, client):
            client.recv(1_000)
            client.sendall(b"\x20\x03\x00\x00\x00")
            packet_id = client.recv(1_000)[2:4]
            client.sendall(b"\x90\x04" + packet_id + b"\x00\x87")
            client.recv(1_000)

    proxy = RefusingBroker(None)
    result = run_vishwatch("watch", "--mqtt", f"mqtt://127.0.0.1:{proxy.port}")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "refused the subscription to vishwatch/+/+ (Not authorized)" in line
    proxy.close()


def test_tls_verifies_the_broker_and_presents_a_client_certificate(tmp_path):
    server, server_key = create_certificate(tmp_path, "server")
    client, client_key = create_certificate(tmp_path, "client")
    tls = f"certfile {server}", f"keyfile {server_key}", f"cafile {client}", "require_certificate true"
    with Mosquitto(tmp_path, "allow_anonymous true", *tls) as broker, Subscriber(broker.port) as subscriber:
        command = ["run", "--mqtt", f"mqtts://127.0.0.1:{broker.restricted_port}"]
        trust, identity = ["--mqtt-ca-file", server], ["--mqtt-cert-file", client, "--mqtt-key-file", client_key]
        assert "is not trusted" in run_vishwatch(*command, "--test-alert", *identity).stderr
        assert run_vishwatch(*command, "--test-alert", *trust).returncode == 1
        assert run_vishwatch(*command, "--input", SAMPLE_CALL, *trust, *identity).returncode == 0
        subscriber.messages.wait_for("alert", test=False)


@pytest.mark.parametrize(("name", "expected"), [("IP:127.0.0.1", "has the test alert"), ("DNS:other", "mismatch")])
def test_a_ca_without_key_usage_is_accepted_and_the_name_is_still_verified(name, expected, tmp_path):
    authority, server, key = generate_certificate_chain(tmp_path, name)
    with Mosquitto(tmp_path, "allow_anonymous true", f"certfile {server}", f"keyfile {key}") as broker:
        url = f"mqtts://127.0.0.1:{broker.restricted_port}"
        assert expected in run_vishwatch("run", "--test-alert", "--mqtt", url, "--mqtt-ca-file", authority).stderr
