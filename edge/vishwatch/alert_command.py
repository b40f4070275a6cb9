"""The `--exec` command, which runs once for each alert."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import IO

from vishwatch.errors import UsageError, VishwatchError
from vishwatch.events import Payload
from vishwatch.terminal.text import escape_control_characters

TIMEOUT_S = 60
_MAX_VALUE_LENGTH = 256
_SECRET_VARIABLES = ("VISHWATCH_MQTT_PASSWORD", "VISHWATCH_NOTIFY", "VISHWATCH_HEARTBEAT_URL")


def parse_command(text: str) -> list[str]:
    try:
        arguments = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"--exec cannot be split into words: {str(error).lower()}") from error
    if arguments and not shutil.which(arguments[0]):
        raise UsageError(f"--exec names {arguments[0]!r}, which is not a program that can be run: give its path")
    return arguments


def run_command(arguments: list[str], alert: Payload, stdout: IO[str] | None = None) -> None:
    """The alert's fields go in the environment, and no shell is involved, so a caller's text stays text."""
    texts = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in alert.items()
        if re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name) and not isinstance(value, list | dict)
    }
    environment = {name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES}
    for name, text in texts.items():
        environment[f"ALERT_{name.upper()}"] = escape_control_characters(text)[:_MAX_VALUE_LENGTH]
    try:
        subprocess.run(
            arguments,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=sys.stderr,
            timeout=TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:  # Its arguments may be secret, so they are not repeated.
        cause = str(error).replace(str(arguments), arguments[0])
        raise VishwatchError(f"--exec failed: {cause}") from error
