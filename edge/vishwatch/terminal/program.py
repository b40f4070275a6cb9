"""What both programs share: logs on stderr, an error as one line, and the exit status."""

import contextlib
import io
import logging
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import NoReturn

from vishwatch.errors import UsageError, VishwatchError
from vishwatch.terminal.text import escape_control_characters

_PASSWORD_IN_URL = re.compile(r"(://[^:/\s]*:)\S*@")


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def make_integer_parser(minimum: int, maximum: int = 10**9) -> Callable[[str], int]:
    def parse_number(text: str) -> int:
        if not text.isdecimal() or not minimum <= int(text) <= maximum:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {minimum} to {maximum:,}")
        return int(text)

    return parse_number


def make_float_parser(maximum: float, *, example: float) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < float(text) <= maximum:
                return float(text)
        raise ArgumentTypeError(f"{text!r} is not a number above 0 and up to {maximum}, such as {example}")

    return parse_number


class _StderrHandler(logging.Handler):
    """Looks the stream up each time, since a live view takes it over."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = _PASSWORD_IN_URL.sub(r"\1***@", self.format(record))
            lines = text.splitlines() if record.exc_info else [text]
            print("\n".join(map(escape_control_characters, lines)), file=sys.stderr, flush=True)
        except OSError:  # A full disk under the log must not stop detection.
            return


def run_program(parser: ArgumentParser, run: Callable[[Namespace], int | None], arguments: Sequence[str] | None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and our matrices are tiny.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    handler = _StderrHandler()
    handler.setFormatter(logging.Formatter(f"{parser.prog}: %(message)s"))
    for package in ("vishwatch", "vishwatch_training"):
        log = logging.getLogger(package)
        log.handlers, log.level = [handler], logging.INFO
    try:
        return run(parser.parse_args(arguments)) or 0
    except VishwatchError as error:
        log.error("%s", error)
        return error.exit_status
    except BrokenPipeError:  # The reader has exited. Python would complain as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return UsageError.exit_status if isinstance(error, FileNotFoundError) else 1
    except KeyboardInterrupt:
        return 130
    return 1
