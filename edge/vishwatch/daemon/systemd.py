"""The sd_notify protocol. Outside systemd it does nothing."""

import contextlib
import os
import socket


def notify_manager(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
            client.sendto(message.encode(), socket.MSG_DONTWAIT, address.replace("@", "\0", address.startswith("@")))
