"""Migration of the file outbox, `outbox/NODE/NUMBER.json`, into the event store."""

import contextlib
import json
import logging
from pathlib import Path

from vishwatch.events import AlertEvent, format_timestamp
from vishwatch.store.outbox import Outbox, StoredEvent

log = logging.getLogger(__name__)

_COMMIT_TIMEOUT_S = 30.0


def migrate_outbox_files(state_directory: Path, outbox: Outbox) -> None:
    """Take every node's files, in case the node was renamed. A file is deleted only once its alert is committed."""
    directory, transactions = state_directory / "outbox", {}
    for path in sorted(directory.glob("*/*.json")):
        try:
            payload = json.loads(path.read_bytes())
            event_id = str(payload.get("id") or path.relative_to(directory))
            time = str(payload.get("time") or format_timestamp())
            transactions[path] = outbox.add_event(StoredEvent(event_id, AlertEvent.kind, time, None, payload))
        except (OSError, ValueError, AttributeError):
            log.warning("the stored alert %s cannot be read, and is left alone", path)
    for path, transaction in transactions.items():
        if not transaction.attempted.wait(_COMMIT_TIMEOUT_S):
            return
        if transaction.is_committed:
            with contextlib.suppress(OSError):  # A directory is removed with its last file.
                path.unlink()
                path.parent.rmdir()
                directory.rmdir()
