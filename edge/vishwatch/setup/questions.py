"""The interactive questions. An empty answer keeps the current value."""

import contextlib
import getpass
import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vishwatch.credentials import read_secret_urls
from vishwatch.errors import DeviceError
from vishwatch.settings import Settings
from vishwatch.sound import portaudio
from vishwatch.terminal.text import escape_control_characters

Answers = Iterator[tuple[str, Any]]  # By the name of a setting, or of a secret.

_DEFAULT_WEB_ADDRESS = "0.0.0.0:8080"


def ask_questions(settings: Settings, flag_answers: dict[str, Any]) -> dict[str, Any]:
    """Ask what `flag_answers` leaves open."""
    questions: dict[str, Callable[[Settings], Answers]] = {
        "input": _ask_input,
        "warning_output": _ask_speaker,
        "notify": _ask_notifications,
        "heartbeat_url": _ask_heartbeat,
        "web": _ask_web,
        "mqtt": _ask_broker,
    }
    print("Press Enter to keep the value in brackets, or type `none` to remove it.")
    answers = flag_answers.copy()
    for name, ask_question in questions.items():
        if name not in answers:
            answers = dict(ask_question(settings)) | answers
    return answers


def _read_answer(prompt: str, current: str) -> str | None:
    """Return None to keep `current`."""
    answer = input(f"{prompt} [{escape_control_characters(current) or 'none'}]: ").strip()
    return "" if answer.lower() == "none" else answer or None


def _read_choice(question: str, choices: Sequence[str], current: str) -> str | None:
    """The answer is the number of a choice, or free text."""
    print(f"\n{question}")
    for number, choice in enumerate(choices, 1):
        print(f"  {number}. {escape_control_characters(choice)}")
    while (answer := _read_answer("Choice", current)) and answer.isdecimal():
        if 1 <= int(answer) <= len(choices):
            return choices[int(answer) - 1]
        print(f"There is no choice {answer}.")
    return answer


def _list_device_names(*, is_output: bool) -> list[str]:
    with contextlib.suppress(DeviceError):
        return [device.identity for device in portaudio.list_devices(is_output=is_output)]
    return []


def _ask_input(settings: Settings) -> Answers:
    sound_card, mobile, voip_phone, asterisk = ways = (
        "A sound card: a landline's recording adapter, a cable or a microphone",
        "A mobile, over Bluetooth",
        "A VoIP phone or adapter, whose network traffic passes this machine",
        "Asterisk or FreePBX",
    )
    current = ", ".join(settings.input) or "the default microphone"
    answer = _read_choice("How does the call's audio arrive?", ways, current)
    if answer == sound_card:
        answer = _read_choice("Which sound card?", _list_device_names(is_output=False), current)
    elif answer == mobile:
        answer = "bluetooth://"
        yield "warning_output", "vishwatch_speakerphone"  # It mixes with the call, which the card itself would block.
    elif answer == voip_phone:
        interface = _read_choice("On which interface?", [name for _, name in socket.if_nameindex()], "any")
        answer = f"capture://{interface or 'any'}"
        if address := _read_answer("The phone's IP address", ", ".join(settings.local_phones)):
            yield "local_phones", address.replace(",", " ").split()
    elif answer == asterisk:
        default = "vishwatch@localhost:8088"
        answer = "ari://" + (_read_answer("Its ARI user and address", default) or default).removeprefix("ari://")
        if password := getpass.getpass("That user's password: "):
            yield "ari_password", password
    if answer is not None:
        yield "input", [answer] if answer else []


def _ask_speaker(settings: Settings) -> Answers:
    question = "On which speaker should the person on the call be warned?"
    if (answer := _read_choice(question, _list_device_names(is_output=True), settings.warning_output)) is not None:
        yield "warning_output", answer


def _ask_notifications(settings: Settings) -> Answers:
    print("\nWho should be told? Give ntfy, webhook or Apprise URLs, or type `ntfy` for a new topic on ntfy.sh.")
    url_count = len({*settings.notify, *read_secret_urls(settings, "notify-urls")})
    if (answer := _read_answer("URLs", f"{url_count} stored" if url_count else "")) == "ntfy":
        topic = f"vishwatch-{secrets.token_hex(10)}"
        print(f"In the ntfy app on each relative's phone, subscribe to this topic, and keep it private: {topic}")
        input("Press Enter when that is done.")
        answer = f"ntfys://ntfy.sh/{topic}"
    if answer is not None:
        yield "notify", answer.split()


def _ask_heartbeat(settings: Settings) -> Answers:
    print("\nA monitoring service can tell you when this machine has died. Give the URL that it wants requested.")
    is_set = settings.heartbeat_url or read_secret_urls(settings, "heartbeat-url")
    if (answer := _read_answer("URL", "stored" if is_set else "")) is not None:
        yield "heartbeat_url", answer


def _ask_web(settings: Settings) -> Answers:
    question = "Serve a web page with the status and past calls? Choose its address, or type another."
    if (answer := _read_choice(question, [_DEFAULT_WEB_ADDRESS], settings.web)) is not None:
        yield "web", answer
    if answer and (password := getpass.getpass("Its password (Enter keeps or generates one): ")):
        yield "web_password", password


def _ask_broker(settings: Settings) -> Answers:
    install = "Install mosquitto on this machine"
    question = "An MQTT broker is needed only for Home Assistant and the like. Type its URL, or choose:"
    if (answer := _read_choice(question, [install], settings.mqtt)) == install:
        yield "install_mosquitto", True
    elif answer is not None:
        yield "mqtt", answer
        if "@" in answer and (password := getpass.getpass("That user's password: ")):
            yield "mqtt_password", password
