"""The Unix socket in the state directory through which `vishwatch selftest` reaches a running daemon."""

import contextlib
import json
import logging
import os
import socket
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vishwatch.controls import Controls

log = logging.getLogger(__name__)

_SELFTEST_REQUEST = b"selftest\n"
_REQUEST_TIMEOUT_S = 2.0
_REPORT_TIMEOUT_S = 90.0


@contextlib.contextmanager
def serve_controls(directory: Path, node: str, controls: Controls) -> Iterator[None]:
    path = directory / f"control-{os.getpid()}.sock"
    with socket.socket(socket.AF_UNIX) as server:
        try:
            for other_path in directory.glob("control-*.sock"):
                _remove_if_stale(other_path)
            with _shorten_path(path) as address:
                server.bind(address)
            path.chmod(0o600)
            server.listen()
            threading.Thread(
                target=_answer_requests, args=(server, node, controls), name="control", daemon=True
            ).start()
        except OSError as error:
            log.warning("`vishwatch selftest` cannot reach this daemon: %s: %s", directory, error.strerror or error)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()


def request_selftests(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield `node` and `links` for each daemon that runs on this state directory."""
    for path in sorted(directory.glob("control-*.sock")):
        with contextlib.suppress(ConnectionRefusedError, FileNotFoundError), _connect_socket(path) as client:
            client.settimeout(_REPORT_TIMEOUT_S + _REQUEST_TIMEOUT_S)
            client.sendall(_SELFTEST_REQUEST)
            yield json.load(client.makefile())


def _answer_requests(server: socket.socket, node: str, controls: Controls) -> None:
    while server.fileno() >= 0:
        with contextlib.suppress(OSError), server.accept()[0] as client:
            client.settimeout(_REQUEST_TIMEOUT_S)
            if client.recv(len(_SELFTEST_REQUEST)) == _SELFTEST_REQUEST:
                try:
                    links = controls.request_selftest().result(_REPORT_TIMEOUT_S)
                except TimeoutError:
                    links = {"detector": f"it did not finish in {_REPORT_TIMEOUT_S:.0f} s: run `vishwatch bench`"}
                client.sendall(json.dumps({"node": node, "links": links}).encode())


def _remove_if_stale(path: Path) -> None:
    try:
        with _connect_socket(path):
            pass
    except ConnectionRefusedError:
        path.unlink(missing_ok=True)
    except OSError:  # Its daemon is alive but stopped, or has just exited.
        pass


@contextlib.contextmanager
def _connect_socket(path: Path) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(_REQUEST_TIMEOUT_S)
        with _shorten_path(path) as address:
            client.connect(address)
        yield client


@contextlib.contextmanager
def _shorten_path(path: Path) -> Iterator[str]:
    """A socket's address is limited to 107 bytes."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)
