"""Which process delivers which stored alerts, where several share a state directory."""

import contextlib
import fcntl
import os
import secrets
from pathlib import Path

_FILE_NAME = "owners.lock"


class OwnerLocks:
    """An owner is a random offset in one file. Its process locks that byte, and the kernel unlocks it on any exit."""

    def __init__(self, directory: Path) -> None:
        self.owner = secrets.randbits(62)
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):  # The database reports an unwritable directory.
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(directory / _FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        self.adopt_owner(self.owner)

    def adopt_owner(self, owner: int) -> bool:
        """Return False if `owner` is a running process. Where locks fail, a duplicate is better than a lost alert."""
        try:
            if self._descriptor is not None:
                fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, owner)
        except OSError as error:
            return not isinstance(error, BlockingIOError | PermissionError)
        return True

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
