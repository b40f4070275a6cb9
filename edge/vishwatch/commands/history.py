"""`vishwatch history`: the stored calls, newest first."""

import csv
import itertools
import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterable

from vishwatch.errors import VishwatchError
from vishwatch.events import Payload
from vishwatch.settings import load_settings
from vishwatch.store.history import iterate_calls
from vishwatch.terminal.messages import format_local_time, get_number, get_text
from vishwatch.terminal.text import (
    escape_control_characters,
    escape_spreadsheet_formula,
    format_duration,
    format_number,
)

log = logging.getLogger(__name__)

_DEFAULT_TABLE_LIMIT = 20
_SERVICE_ADVICE = "for the service's calls use sudo, and for another daemon's give --state-dir"
_TABLE_ROW = "{:19}  {:>8}  {:10}  {:>5}  {}"
_CSV_COLUMNS = (
    *("time", "end_time", "call_id", "caller", "source", "verdict", "p_synthetic", "duration_s", "speech_s"),
    *("test", "expected", "warning", "alerts", "cautions", "marked_right", "marked_wrong"),
)


def main(options: Namespace) -> int:
    directory = load_settings(options).find_daemon_directory()
    calls = iterate_calls(directory)
    if first_call := next(calls, None):
        calls = itertools.chain([first_call], calls)
    elif directory.exists():
        log.info("no calls are stored in %s: %s", directory, _SERVICE_ADVICE)
    else:
        raise VishwatchError(f"the state directory {directory} does not exist: {_SERVICE_ADVICE}")
    if options.json:
        for call in itertools.islice(calls, options.limit):
            print(json.dumps(call))
    elif options.csv:
        _print_csv(itertools.islice(calls, options.limit))
    elif first_call:
        _print_table(itertools.islice(calls, options.limit or _DEFAULT_TABLE_LIMIT))
        if not options.limit and next(calls, None):
            log.info("these are the newest %d calls: --limit lists more", _DEFAULT_TABLE_LIMIT)
    return 0


def _print_table(calls: Iterable[Payload]) -> None:
    """The caller is the last column, so that its text cannot pass for another."""
    print(_TABLE_ROW.format("TIME", "DURATION", "VERDICT", "SCORE", "CALLER"))
    for call in calls:
        duration = "-" if (duration_s := get_number(call, "duration_s")) is None else format_duration(duration_s)
        score = format_number(get_number(call, "p_synthetic"), ".2f")
        caller = get_text(call, "caller") or (f"- (on {get_text(call, 'source')})" if call["source"] else "-")
        print(_TABLE_ROW.format(format_local_time(call), duration, get_text(call, "verdict") or "-", score, caller))
        for note in _list_notes(call):
            print(f"    {note}")


def _list_notes(call: Payload) -> list[str]:
    notes = [f"{flag} call" for flag in ("test", "expected") if call[flag]]
    for title, alerts in (("caution", call["cautions"]), ("ALERT", call["alerts"])):
        for alert in alerts:
            feedback = {True: ", marked right", False: ", marked wrong"}.get(alert["correct"], "")
            notes.append(f"{title} {get_text(alert, 'id')} at {format_local_time(alert).split()[-1]}{feedback}")
    return [*notes, escape_control_characters(call["warning"])] if call["warning"] else notes


def _print_csv(calls: Iterable[Payload]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(_CSV_COLUMNS)
    for call in calls:
        alerts = [*call["cautions"], *call["alerts"]]
        row = call | {
            "marked_right": [alert for alert in alerts if alert["correct"] is True],
            "marked_wrong": [alert for alert in alerts if alert["correct"] is False],
        }
        writer.writerow(_format_csv_cell(row[column]) for column in _CSV_COLUMNS)


def _format_csv_cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(str(alert["id"]) for alert in value)
    return escape_spreadsheet_formula(escape_control_characters(value)) if isinstance(value, str) else value
