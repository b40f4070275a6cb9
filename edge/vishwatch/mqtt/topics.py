"""Node names, and the topics under them."""

import contextlib
import hashlib
import re
import socket
from pathlib import Path

from vishwatch.errors import UsageError

ROOT = "vishwatch"
ONLINE, OFFLINE = "online", "offline"
_MAX_NAME_BYTES = 128
# SD cards are often cloned, machine id and all. A Pi's serial number is its own.
_MACHINE_ID_PATHS = (Path("/etc/machine-id"), Path("/sys/firmware/devicetree/base/serial-number"))


def build_topic(node: str, kind: str) -> str:
    return f"{ROOT}/{node}/{kind}"


def validate_topic_name(name: str, subject: str, forbidden: str = "/+#") -> str:
    if not name or not name.isprintable() or set(name) & set(forbidden) or len(name.encode()) > _MAX_NAME_BYTES:
        raise UsageError(
            f"the {subject} {name!r} cannot be in a topic: use 1 to {_MAX_NAME_BYTES} letters, digits and dashes,"
            f" and none of {' '.join(forbidden)}"
        )
    return name


def resolve_node_name(explicit_name: str, instance: str = "") -> str:
    if explicit_name:
        return validate_topic_name(explicit_name, "node name")
    identity = hashlib.sha256(b"vishwatch")
    for path in _MACHINE_ID_PATHS:
        with contextlib.suppress(OSError):
            identity.update(path.read_bytes())
    host = re.sub(r"[^\w-]", "-", socket.gethostname().partition(".")[0])
    return validate_topic_name("-".join(filter(None, (host, identity.hexdigest()[:6], instance))), "node name")


def slugify_node(node: str) -> str:
    """Return a name that is safe in client ids and Home Assistant's ids, and differs between nodes."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", node)
    return safe if safe == node else f"{safe}_{hashlib.sha256(node.encode()).hexdigest()[:6]}"
