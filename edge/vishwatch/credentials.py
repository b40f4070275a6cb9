"""Secrets that are kept in files, out of the process list and the world-readable configuration."""

import os
from pathlib import Path

from vishwatch.errors import UsageError
from vishwatch.settings import Settings, expand_user

_MAX_SECRET_CHARACTERS = 65_536


def find_credential(settings: Settings, explicit_path: str, file_name: str) -> Path | None:
    """Return `explicit_path`, or else the non-empty file that the service would use: systemd's private copy of it, or
    outside the service, the original beside the configuration."""
    if explicit_path:
        return expand_user(explicit_path)
    if directory := os.environ.get("CREDENTIALS_DIRECTORY"):
        path = Path(directory, file_name.removesuffix(".pem"))
    elif settings.config:
        path = expand_user(settings.config).with_name(file_name)
    else:
        return None
    return path if path.is_file() and path.stat().st_size > len("\n") else None


def read_secret(path: Path | None) -> str:
    if not path:
        return ""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(_MAX_SECRET_CHARACTERS).strip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UsageError(f"the secret in {path} cannot be read: {cause}") from None


def read_secret_urls(settings: Settings, file_name: str) -> list[str]:
    """Return the lines of a credential file, without blank ones and comments."""
    lines = map(str.strip, read_secret(find_credential(settings, "", file_name)).splitlines())
    return [line for line in lines if line and not line.startswith("#")]
