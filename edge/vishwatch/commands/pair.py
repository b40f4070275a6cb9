import asyncio
import sys
from argparse import Namespace

from vishwatch.bluetooth.descriptors import wait_until_readable
from vishwatch.bluetooth.pairing import pair_phone
from vishwatch.terminal.text import escape_control_characters


def main(options: Namespace) -> None:
    phone_name = asyncio.run(pair_phone(options.seconds, _confirm_passkey))
    print(f"{escape_control_characters(phone_name)} is paired. This machine is no longer discoverable or pairable.")


async def _confirm_passkey(phone_name: str, passkey: int) -> bool:
    print(f"Does {escape_control_characters(phone_name)} show {passkey:06}? [y/N] ", end="", flush=True)
    await wait_until_readable(sys.stdin.fileno())  # A thread in `input` would outlast the timeout.
    return sys.stdin.readline().strip().lower() in ("y", "yes")
