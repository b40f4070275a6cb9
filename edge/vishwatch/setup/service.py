"""The systemd service: the rights that its settings need, and the programs beside it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from vishwatch import bundle
from vishwatch.errors import UsageError, VishwatchError
from vishwatch.settings import SERVICE_CONFIG, Settings

_UNIT_DIRECTORY = Path("/etc/systemd/system")
_MIN_UNPRIVILEGED_PORT = 1_024


def find_unit_name(config_path: Path) -> str | None:
    """Return None for a configuration that no service reads."""
    if config_path.parent != SERVICE_CONFIG.parent:
        return None
    if os.geteuid() != 0:
        raise UsageError("setup needs root: run it with sudo")
    if not (_UNIT_DIRECTORY / "vishwatch.service").exists():
        raise UsageError("the service is not installed: run `sudo systemd/install.sh` first")
    return "vishwatch.service" if config_path == SERVICE_CONFIG else f"vishwatch@{config_path.stem}.service"


def list_required_rights(settings: Settings) -> Iterator[str]:
    """Yield the directives that `settings` need beyond the shipped unit's."""
    capabilities = []
    if any(name.lower().startswith("capture://") for name in settings.input):
        capabilities.append("CAP_NET_RAW")
        yield "RestrictAddressFamilies=AF_PACKET"
    if settings.web and int(settings.web.rpartition(":")[2]) < _MIN_UNPRIVILEGED_PORT:
        capabilities.append("CAP_NET_BIND_SERVICE")
    for capability in capabilities:
        yield from (f"CapabilityBoundingSet={capability}", f"AmbientCapabilities={capability}")
    if settings.gpio_pin is not None:  # lgpio makes a pipe in the directory LG_WD.
        yield from ("SupplementaryGroups=gpio", "DeviceAllow=char-gpiochip rw", "Environment=LG_WD=/tmp")


def restart_service(unit_name: str, settings: Settings) -> None:
    drop_in = _UNIT_DIRECTORY / f"{unit_name}.d" / "setup.conf"
    drop_in.parent.mkdir(exist_ok=True)
    lines = ["# Written by `vishwatch setup`.", "[Service]", *list_required_rights(settings)]
    drop_in.write_text("\n".join(lines) + "\n")
    _run_command("systemctl", "daemon-reload")
    _run_command("systemctl", "enable", "--quiet", unit_name)
    _run_command("systemctl", "restart", unit_name)


def install_mosquitto() -> None:
    """Debian's default configuration listens on loopback only."""
    if not shutil.which("mosquitto", path=f"{os.defpath}:/usr/sbin"):
        _run_command("apt-get", "update")
        _run_command("apt-get", "install", "--yes", "--no-install-recommends", "mosquitto")
    _run_command("systemctl", "enable", "--quiet", "--now", "mosquitto")


def install_hands_free_unit(card: str | None) -> bool:
    """Return whether it is new. It is left alone if it is installed, since a restart interrupts a call."""
    is_new = not (_UNIT_DIRECTORY / "vishwatch-bluetooth.service").exists()
    if is_new or card:
        _run_command("sh", str(bundle.ROOT / "systemd/bluetooth/install.sh"), *(["--card", card] if card else []))
    return is_new


def pair_phone() -> None:
    _run_command(sys.executable, "-m", "vishwatch", "pair")


def _run_command(*arguments: str) -> None:
    if subprocess.run(arguments).returncode:
        raise VishwatchError(f"`{' '.join(arguments)}` failed: correct that, and run setup again")
