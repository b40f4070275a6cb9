"""Errors that a user can correct. Each message is one line that names the cause and the remedy."""


class VishwatchError(Exception):
    """The job failed."""

    exit_status = 1


class UsageError(VishwatchError):
    """A flag, a setting or a model is invalid, so a retry cannot succeed."""

    exit_status = 2


class AudioError(VishwatchError):
    """Audio cannot be read or is invalid."""


class DeviceError(VishwatchError):
    """A device or a peer is unavailable, perhaps temporarily."""
