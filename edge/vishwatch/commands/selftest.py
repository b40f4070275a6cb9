import json
from argparse import Namespace
from pathlib import Path

from vishwatch.daemon.control_socket import request_selftests
from vishwatch.errors import VishwatchError
from vishwatch.settings import load_settings
from vishwatch.terminal.text import escape_control_characters

_SILENT_LINKS = ("input", "detector", "store", "log", "stdout", "heartbeat", "web")


def main(options: Namespace) -> int:
    return run_selftest(load_settings(options).find_daemon_directory(), prints_json=options.json)


def run_selftest(directory: Path, *, prints_json: bool = False) -> int:
    """Print each link's result, and return the exit status."""
    try:
        reports = list(request_selftests(directory))
    except (OSError, ValueError) as error:
        raise VishwatchError(f"the daemon does not answer ({error}): see `journalctl -u vishwatch`") from error
    if not reports:
        advice = "for the service, use sudo and check `systemctl status vishwatch`"
        raise VishwatchError(f"no daemon is running with the state directory {directory}: {advice}")
    for report in reports:
        if prints_json:
            print(json.dumps(report))
            continue
        print(escape_control_characters(f"Node {report['node']}"))
        for link, problem in report["links"].items():
            print(escape_control_characters(f"FAIL  {link}: {problem}" if problem else f"ok    {link}"))
        if not report["links"]["detector"] and all(link.startswith(_SILENT_LINKS) for link in report["links"]):
            print("warn  nobody is warned or notified: run `sudo vishwatch setup`")
    return int(any(problem for report in reports for problem in report["links"].values()))
