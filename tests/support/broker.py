import contextlib
import getpass
import json
import os
import select
import shutil
import socket
import subprocess
import threading

from paho.mqtt import client as paho

from support import MessageLog, wait_until


def find_free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Mosquitto:
    """`port` is open to all. Extra lines of configuration apply to a second listener, on `restricted_port`."""

    def __init__(self, directory, *options):
        self.port, self.restricted_port, self._config = find_free_port(), find_free_port(), directory / "mosquitto.conf"
        self.log_path = directory / "mosquitto.log"
        self.url = f"mqtt://127.0.0.1:{self.port}"
        lines = [f"user {getpass.getuser()}", "per_listener_settings true", "max_queued_messages 10000"]
        lines += ["persistence true", f"persistence_location {directory}/", f"listener {self.port} 127.0.0.1"]
        lines += ["allow_anonymous true", f"listener {self.restricted_port} 127.0.0.1", *options]
        self._config.write_text("\n".join(lines) + "\n")

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen([program, "-c", self._config], stderr=log_file)
        wait_until(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.restricted_port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Subscriber:
    """Subscribes to every topic. The broker keeps its session, so it misses no alert across a restart."""

    def __init__(self, port, name="subscriber"):
        self.messages, self.raw = MessageLog(), []
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.client.on_message = self._record_message
        subscribed = threading.Event()
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        assert subscribed.wait(20)

    def _record_message(self, _client, _data, message):
        self.raw.append(message)
        kind = message.topic.split("/")[-1]
        try:
            self.messages.append((kind, json.loads(message.payload)))
        except (ValueError, RecursionError):
            self.messages.append((kind, {"text": message.payload.decode(errors="replace")}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


class TcpProxy:
    """Between a client and the broker. By default `handle_connection` forwards until `drop_connection`."""

    def __init__(self, broker_port):
        self._server, self._broker_port = socket.create_server(("127.0.0.1", 0)), broker_port
        self.port, self.connection_count, self._dropped = self._server.getsockname()[1], 0, threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_connection(self):
        self._dropped.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                with self._server.accept()[0] as client, contextlib.suppress(ConnectionError):
                    self._dropped.clear()
                    self.connection_count += 1
                    self.handle_connection(client)

    def handle_connection(self, client):
        with socket.create_connection(("127.0.0.1", self._broker_port)) as broker:
            while not self._dropped.is_set():
                for source in select.select([client, broker], [], [], 0.005)[0]:
                    if not (data := source.recv(65_536)):
                        return
                    (broker if source is client else client).sendall(data)

    def close(self):
        self._server.close()


def create_certificate(directory, name):
    """Self-signed, for 127.0.0.1. Returns the certificate's path and the key's."""
    paths = directory / f"{name}.pem", directory / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, *names, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


def create_password_file(directory, user, password):
    subprocess.run(["mosquitto_passwd", "-c", "-b", directory / "passwords", user, password], check=True)
    return f"password_file {directory / 'passwords'}"


def generate_certificate_chain(directory, subject_alt_name):
    """As mosquitto-tls(7) does: a CA without key usage. Return the CA's, the server's and the key's paths."""
    ca_path, ca_key_path = create_certificate(directory, "ca")
    server_path, key_path, request_path = (directory / f"server.{suffix}" for suffix in ("crt", "key", "csr"))
    (directory / "extensions").write_text(f"subjectAltName={subject_alt_name}\n")
    request = "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=server"
    signing = ["-CA", ca_path, "-CAkey", ca_key_path, "-extfile", directory / "extensions", "-out", server_path]
    subprocess.run([*request.split(), "-keyout", key_path, "-out", request_path], check=True, capture_output=True)
    subprocess.run(["openssl", "x509", "-req", "-in", request_path, *signing], check=True, capture_output=True)
    return ca_path, server_path, key_path


def count_connections(broker):
    return broker.log_path.read_text().count("New connection from")
