"""Writes answers to the configuration and to the credential files beside it."""

import os
import secrets
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import tomlkit

from vishwatch.controls import Controls
from vishwatch.core.model import Model
from vishwatch.credentials import find_credential, read_secret
from vishwatch.mqtt.topics import resolve_node_name
from vishwatch.outputs.registry import create_outputs
from vishwatch.settings import Settings, expand_user, is_recording_path, load_settings
from vishwatch.sources.registry import create_source
from vishwatch.store.event_store import EventStore

# Anyone may read the configuration, so these answers go in files that only root can.
_CREDENTIAL_FILES = {
    "notify": "notify-urls",
    "heartbeat_url": "heartbeat-url",
    "mqtt_password": "mqtt-password",
    "mqtt_key": "mqtt-key.pem",
    "web_password": "web-password",
    "ari_password": "ari-password",
}
# The service cannot read home directories, so these files are copied.
_COPIED_FILES = {"warning_file": "warning", "mqtt_ca_file": "mqtt-ca", "mqtt_cert_file": "mqtt-cert"}

_Files = dict[Path, bytes | None]  # None for a file that does not exist.


def apply_answers(config_path: Path, answers: dict[str, Any]) -> Settings:
    """Other settings and comments stay. If the result is not valid, every file is restored."""
    files = _render_files(config_path, answers)
    originals: _Files = {path: path.read_bytes() if path.exists() else None for path in files}
    try:
        _write_files(files)
        settings = load_settings(Namespace(config=str(config_path)))
        if settings.web and not find_credential(settings, settings.web_password_file, "web-password"):
            password = secrets.token_urlsafe(9)
            settings = apply_answers(config_path, {"web_password": password})
            print(f"The web page's password is {password}")
        _validate_settings(settings)
    except BaseException:
        _write_files(originals)
        raise
    return settings


def _render_files(config_path: Path, answers: dict[str, Any]) -> _Files:
    document = tomlkit.parse(config_path.read_text("utf-8-sig") if config_path.exists() else "")
    files: _Files = {}
    for name, value in answers.items():
        if (secret_name := name.removesuffix("_file")) in _CREDENTIAL_FILES:
            if name != secret_name:
                value = read_secret(expand_user(value) if value else None)
            text = "\n".join(value) if isinstance(value, list | tuple) else value
            files[config_path.with_name(_CREDENTIAL_FILES[secret_name])] = f"{text}\n".encode() if text else b""
            document.pop(f"{secret_name}_file", None)
            name, value = secret_name, ""
        elif name in _COPIED_FILES and value:
            target = config_path.with_name(f"{config_path.stem}-{_COPIED_FILES[name]}{Path(value).suffix}")
            files[target], value = expand_user(value).read_bytes(), target.name
        elif isinstance(value, list | tuple):
            value = [str(expand_user(item).absolute()) if is_recording_path(item) else item for item in value if item]
        if value in ("", []):
            document.pop(name, None)
        else:
            document[name] = value
    return files | {config_path: tomlkit.dumps(document).encode()}


def _write_files(files: _Files) -> None:
    for path, content in files.items():
        if content is None:
            path.unlink(missing_ok=True)
            continue
        default_mode = 0o600 if path.name in _CREDENTIAL_FILES.values() else 0o644
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0, delete=False) as file:
            file.write(content)
            os.fchmod(file.fileno(), path.stat().st_mode if path.exists() else default_mode)
            os.fsync(file.fileno())
        Path(file.name).replace(path)


def _validate_settings(settings: Settings) -> None:
    """Construct what `run` would, without starting any of it."""
    node = resolve_node_name(settings.node, settings.instance)
    Model.load(settings.model)
    for name in settings.input_names:
        create_source(name, settings)
    with tempfile.TemporaryDirectory() as directory:
        store = EventStore(Path(directory), node, settings.history_days)
        list(create_outputs(settings, node, store, Controls(lambda: None)))
        store.close(timeout_s=1)
