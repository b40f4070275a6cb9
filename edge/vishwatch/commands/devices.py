import json
from argparse import Namespace

from vishwatch.errors import VishwatchError
from vishwatch.sound.devices import diagnose_missing_device
from vishwatch.sound.portaudio import list_devices
from vishwatch.terminal.text import escape_control_characters


def main(options: Namespace) -> None:
    if not (devices := list_devices(is_output=options.speakers)):
        problem = f"no microphone was found: {diagnose_missing_device(devices, '')[1]}"
        raise VishwatchError("no speaker was found" if options.speakers else problem)
    for number, name, rate_hz, channel_count, is_default in devices:
        if options.json:
            fields = {"number": number, "name": name, "rate_hz": rate_hz, "channels": channel_count}
            print(json.dumps(fields | {"default": is_default}))
        else:
            details = f"{rate_hz} Hz, {channel_count} ch{', default' if is_default else ''}"
            print(f"{number:3}  {escape_control_characters(name)}  [{details}]")
