"""`vishwatch`. Nothing heavy is imported until a command runs."""

import importlib
import os
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from typing import NoReturn

from vishwatch import bundle, settings
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY
from vishwatch.terminal.program import Parser, make_integer_parser, run_program

_MODEL_CHOICES = f"{', '.join(bundle.MODEL_NAMES)} or an .onnx file"
_SECRET_FLAGS = ("--notify", "--heartbeat-url")


def _build_parser() -> ArgumentParser:
    parser = Parser(prog="vishwatch", description="Listens to a call and says when a voice is synthetic.")
    parser.add_argument("--version", action="version", version=f"vishwatch {bundle.VERSION}")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str, *examples: str) -> ArgumentParser:
        epilog = "examples:\n" + "\n".join(f"  vishwatch {name} {example}".rstrip() for example in examples)
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    setup = add_command(
        "setup",
        "configure the service, restart it and test it; needs sudo",
        "",
        "--yes --input USB --warning-output USB --notify ntfys://ntfy.sh/TOPIC",
    )
    settings.add_flags(setup)
    setup.add_argument("--install-mosquitto", action="store_true", help="install a broker on this machine, and use it")
    setup.add_argument("--bluetooth-card", metavar="ID", help="for bluetooth://, the speakerphone's ALSA card id")
    setup.add_argument("--yes", action="store_true", help="ask nothing: keep each setting that no flag gives")

    selftest = add_command(
        "selftest", "send the sample call through the running daemon and every output", "", "--state-dir DIR --json"
    )
    settings.add_flags(selftest, ["state_dir"])
    selftest.add_argument("--json", action="store_true", help="print a JSON object for each daemon")

    run = add_command(
        "run",
        "listen to calls, and warn, notify, publish or print",
        "--input USB --warning-output USB",
        "--input capture://eth0 --mqtt mqtt://localhost",
        "--input - --json < call.wav",
    )
    settings.add_flags(run)
    run.add_argument("--test-alert", action="store_true", help="send the broker one test alert, and exit")

    history = add_command("history", "list stored calls and their alerts, newest first", "", "--csv > calls.csv")
    settings.add_flags(history, ["state_dir"])
    history.add_argument(
        "--limit", type=make_integer_parser(1), metavar="N", help="calls (default: 20, or all as JSON or CSV)"
    )
    formats = history.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON object for each call")
    formats.add_argument("--csv", action="store_true", help="print a row for each call")

    scan = add_command("scan", "judge recordings", "--plot voicemail.m4a", "--csv recordings/", "calls.pcap")
    scan.add_argument("paths", nargs="+", metavar="PATH", help="a recording, a packet capture, or a directory")
    scan.add_argument(
        "--model", default=bundle.DEFAULT_MODEL, metavar="NAME_OR_FILE", help=f"{_MODEL_CHOICES} (default: cnn)"
    )
    scan.add_argument(
        "--sensitivity", default=DEFAULT_SENSITIVITY, metavar="LEVEL", help="low, normal (the default) or high"
    )
    scan.add_argument(
        "--local-phones", action="append", default=[], metavar="ADDRESS", help="in a capture, the protected phone"
    )
    formats = scan.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON object for each recording or call")
    formats.add_argument("--csv", action="store_true", help="print a row for each recording or call")
    formats.add_argument("--plot", action="store_true", help="draw each timeline, with ^ under synthetic stretches")

    watch = add_command(
        "watch", "show every node on a broker", "--mqtt mqtt://localhost", "--config FILE --exec ./on-alert.sh"
    )
    settings.add_flags(watch, [*settings.BROKER_SETTINGS, "exec"])

    devices = add_command("devices", "list microphones or speakers", "", "--speakers")
    devices.add_argument("--speakers", action="store_true", help="list speakers instead")
    devices.add_argument("--json", action="store_true", help="print each as JSON")

    pair = add_command("pair", "pair a mobile phone, for the input bluetooth://; needs sudo", "", "--seconds 300")
    pair.add_argument(
        "--seconds", type=make_integer_parser(1, 600), default=120, metavar="N", help="to wait for it (default: 120)"
    )

    doctor = add_command(
        "doctor",
        "check the model, this machine's speed, each input, the microphone's placement and the broker",
        "--input USB",
        f"--config {settings.SERVICE_CONFIG}",
    )
    settings.add_flags(doctor)
    doctor.add_argument(
        "--seconds", type=make_integer_parser(3, 600), default=8, metavar="N", help="to listen for (default: 8)"
    )

    bench = add_command("bench", "time each model on this machine", "", "--model cnn --json", "--calls 16")
    bench.add_argument("--model", action="append", metavar="NAME_OR_FILE", help=f"{_MODEL_CHOICES} (default: all)")
    bench.add_argument(
        "--seconds", type=make_integer_parser(3, 3_600), default=10, metavar="N", help="paced, each (default: 10)"
    )
    bench.add_argument(
        "--calls", type=make_integer_parser(1, 1_024), metavar="N", help="instead, judge N RTP calls at once"
    )
    bench.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _run_command(options: Namespace) -> int | None:
    status: int | None = importlib.import_module(f"vishwatch.commands.{options.command}").main(options)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    return run_program(_build_parser(), _run_command, arguments)


def run_cli() -> NoReturn:
    """Exit without Python's cleanup, which would wait for ever on a frozen sound server or a blocked stdout."""
    if any(argument.startswith(_SECRET_FLAGS) for argument in sys.argv):
        from setproctitle import setproctitle

        setproctitle(f"vishwatch {sys.argv[1].partition('=')[0]}")
    # Descriptor 2 is redirected while PortAudio initializes or opens a device, so the log needs its own.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os._exit(main(sys.argv[1:] or ["--help"]))
