import os
from argparse import Namespace

from vishwatch.commands.selftest import run_selftest
from vishwatch.errors import UsageError
from vishwatch.settings import SERVICE_CONFIG, expand_user, load_settings, read_flags
from vishwatch.setup import service
from vishwatch.setup.configuration import apply_answers
from vishwatch.setup.questions import ask_questions


def main(options: Namespace) -> int:
    os.umask(0o022)
    config_path = expand_user(options.config or str(SERVICE_CONFIG)).absolute()
    unit_name, answers = service.find_unit_name(config_path), read_flags(options)
    current = load_settings(Namespace(config=str(config_path) if config_path.exists() else ""))
    if options.install_mosquitto:
        answers.setdefault("mqtt", "mqtt://localhost")
    try:
        answers = answers if options.yes else ask_questions(current, answers)
    except EOFError:
        raise UsageError("stdin ended before the last question: give the answers as flags, with --yes") from None
    if installs_mosquitto := answers.pop("install_mosquitto", options.install_mosquitto):
        answers.setdefault("mqtt", "mqtt://localhost")
    settings = apply_answers(config_path, answers)
    print(f"Wrote {config_path}")
    if installs_mosquitto:
        service.install_mosquitto()
    if not unit_name:
        print(f"Start it with `vishwatch run --config {config_path}`, and test it with `vishwatch selftest`.")
        return 0
    if "bluetooth://" in settings.input and service.install_hands_free_unit(options.bluetooth_card) and not options.yes:
        service.pair_phone()
    service.restart_service(unit_name, settings)
    return run_selftest(settings.find_daemon_directory())
