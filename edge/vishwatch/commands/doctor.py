from argparse import Namespace
from collections.abc import Iterator

from vishwatch.diagnostics.checks import Finding, check_broker, check_input, check_model
from vishwatch.errors import VishwatchError
from vishwatch.mqtt.topics import resolve_node_name
from vishwatch.settings import load_settings
from vishwatch.terminal.text import escape_control_characters


def main(options: Namespace) -> int:
    settings = load_settings(options)
    checks = [
        ("model", check_model(settings)),
        *(("microphone", check_input(name, settings, options.seconds)) for name in settings.input_names),
        ("broker", check_broker(settings, resolve_node_name(settings.node, settings.instance))),
    ]
    has_failed = False
    for check in checks:
        for status, subject, detail in _run_check(*check):
            has_failed |= status == "FAIL"
            print(f"{status:4}  {subject:10}  {escape_control_characters(detail)}")
    return int(has_failed)


def _run_check(subject: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except VishwatchError as error:
        yield Finding("FAIL", subject, str(error))
