"""Settings, from flags, then VISHWATCH_* variables, then a TOML file. Each is declared once, here."""

import difflib
import os
import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from vishwatch import bundle
from vishwatch.audio.formats import HEADERLESS_FORMATS
from vishwatch.core.verdicts import DEFAULT_SENSITIVITY, SENSITIVITIES
from vishwatch.errors import UsageError

SERVICE_CONFIG = Path("/etc/vishwatch/vishwatch.toml")
_PREFIX = "VISHWATCH_"
_MAX_FILE_BYTES = 2**20
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
_MISSPELT_BOOLEAN = re.compile(r"(?m)^\s*(\w+)\s*=\s*(?!true|false)((?i:true|false|yes|no|on|off))\s*(#.*)?$")
_PCM_FORMATS = ("s16le", "s32le", "f32le", "mulaw", "alaw")
_RECORDING_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".amr", ".webm", ".mp4", ".pcap", ".pcapng"),
    *HEADERLESS_FORMATS,
)


def _declare(default: object, metavar: str, summary: str, allowed: Collection[object] | None = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": summary, "allowed": allowed})


@dataclass(frozen=True)
class Settings:
    input: tuple[str, ...] = _declare((), "INPUT", "part of a microphone's name, a file, - for stdin, or a URL")
    model: str = _declare(bundle.DEFAULT_MODEL, "NAME_OR_FILE", f"{', '.join(bundle.MODEL_NAMES)} or an .onnx file")
    sensitivity: str = _declare(DEFAULT_SENSITIVITY, "LEVEL", "low, normal or high", SENSITIVITIES)
    node: str = _declare("", "NAME", "this node's name in topics (default: the host's, with a suffix)")
    instance: str = _declare("", "NAME", "added to the default node name, for several nodes on one machine")
    json: bool = _declare(False, "", "print each message as a line of JSON")
    mqtt: str = _declare("", "URL", "the broker: mqtt://[user@]host[:port] or mqtts://...")
    mqtt_password: str = field(default="", repr=False)  # It has no flag, which the process list would show.
    mqtt_password_file: str = _declare("", "FILE", "contains the broker's password")
    mqtt_ca_file: str = _declare("", "FILE", "the certificate to trust, instead of the system's")
    mqtt_cert_file: str = _declare("", "FILE", "this client's certificate")
    mqtt_key_file: str = _declare("", "FILE", "its private key, if that is not in the same file")
    home_assistant: bool = _declare(True, "", "announce this node to Home Assistant")
    discovery_prefix: str = _declare("homeassistant", "TOPIC", "Home Assistant's discovery prefix")
    notify: tuple[str, ...] = _declare((), "URL", "send alerts to ntfys://HOST/TOPIC, a webhook or an Apprise URL")
    heartbeat_url: str = _declare("", "URL", "requested every two minutes while the inputs are healthy")
    warning_output: str = _declare("", "DEVICE", "play a spoken warning on this speaker; part of its name")
    warning_file: str = _declare("", "FILE", "a recording to play instead of the bundled warning")
    gpio_pin: int | None = _declare(None, "N", "the BCM number of a pin that is high while alerting", range(28))
    exec: str = _declare("", "COMMAND", "run this for each alert, with ALERT_* in its environment")
    expected_callers: tuple[str, ...] = _declare((), "NUMBER", "a caller whose synthetic voice raises no warning")
    state_dir: str = _declare("", "DIR", "contains the event store (default: ~/.local/state/vishwatch)")
    history_days: int = _declare(90, "DAYS", "how long calls and alerts are stored", range(36_501))
    allowed_senders: tuple[str, ...] = _declare((), "ADDRESS", "may send to a listening input (default: loopback)")
    local_phones: tuple[str, ...] = _declare((), "ADDRESS", "in a capture, the protected phone's IP address or network")
    max_calls: int = _declare(64, "N", "at once, on each network input", range(1, 1_025))
    ari_password_file: str = _declare("", "FILE", "contains the password of an ari:// input")
    web: str = _declare("", "HOST:PORT", "serve the web page there")
    web_password_file: str = _declare("", "FILE", "contains the web page's password")
    pcm_rate_hz: int = _declare(16_000, "HZ", "of stdin", range(4_000, 768_001))
    pcm_channels: int = _declare(1, "N", "of stdin; each is judged separately", range(1, 65))
    pcm_format: str = _declare("s16le", "FORMAT", f"of stdin: {', '.join(_PCM_FORMATS)}", _PCM_FORMATS)
    config: str = field(default="", compare=False)  # The file that the other values may have come from.

    @property
    def input_names(self) -> tuple[str, ...]:
        """An empty name is the default microphone."""
        return self.input or ("",)

    @property
    def state_directory(self) -> Path:
        default = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "vishwatch")
        return expand_user(self.state_dir or os.environ.get("STATE_DIRECTORY") or str(default))

    def resolve_path(self, name: str) -> Path:
        """For a file named inside a URL: a relative `name` is found from the configuration's directory."""
        return expand_user(self.config).parent / expand_user(name)

    def find_daemon_directory(self) -> Path:
        """Return the state directory of the daemon that a client command refers to: by default, the service's."""
        config = expand_user(self.config).absolute() if self.config else SERVICE_CONFIG
        suffix = "" if config == SERVICE_CONFIG else f"-{config.stem}"
        service_directory = Path(f"/var/lib/vishwatch{suffix}")
        is_service = config.parent == SERVICE_CONFIG.parent and os.access(service_directory, os.R_OK)
        return service_directory if is_service and not self.state_dir else self.state_directory


_FIELDS = {setting.name: setting for setting in fields(Settings) if setting.name != "config"}
BROKER_SETTINGS = [name for name in _FIELDS if name.startswith("mqtt")]


def expand_user(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def is_recording_path(name: str, directory: Path = Path()) -> bool:
    """Whether an input names a file, even a missing one, which must not be waited for as a microphone would be."""
    looks_like_path = name.startswith(("/", "./", "../", "~/")) or name.lower().endswith(_RECORDING_SUFFIXES)
    return "://" not in name and (looks_like_path or os.path.isfile(directory / name))  # noqa: PTH113


def add_flags(parser: ArgumentParser, names: Iterable[str] = _FIELDS) -> None:
    parser.add_argument("--config", metavar="FILE", help="settings in TOML; VISHWATCH_* and flags override them")
    for setting in (_FIELDS[name] for name in names if _FIELDS[name].metadata):
        summary = setting.metadata["help"] + (f" (default: {setting.default})" if setting.default else "")
        options: dict[str, Any] = {"metavar": setting.metadata["metavar"]}
        if setting.type is bool:
            options = {"action": BooleanOptionalAction}
        elif isinstance(setting.default, tuple):
            options, summary = options | {"action": "append"}, f"{summary}; repeatable"
        parser.add_argument(_format_flag(setting.name), help=summary, **options)


def load_settings(options: Namespace) -> Settings:
    variables = {name: value for name, value in os.environ.items() if name.startswith(_PREFIX) and value}
    config_variable = variables.pop(f"{_PREFIX}CONFIG", "")
    values = _read_config(expand_user(config)) if (config := options.config or config_variable) else {}
    for variable, value in variables.items():
        _require_known(variable, [_PREFIX + name.upper() for name in (*_FIELDS, "config")], "the environment")
        name = variable.removeprefix(_PREFIX).lower()
        values = _override_values(values, {name: _convert_value(name, value, variable)})
    return Settings(**_override_values(values, read_flags(options)), config=config)


def read_flags(options: Namespace) -> dict[str, Any]:
    """Return the settings that flags give."""
    flags = {name: value for name in _FIELDS if (value := getattr(options, name, None)) is not None}
    return {name: _convert_value(name, value, _format_flag(name)) for name, value in flags.items()}


def _override_values(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A password and its file are two forms of one setting."""
    return values | ({"mqtt_password": ""} if "mqtt_password_file" in overrides else {}) | overrides


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read_config(path: Path) -> dict[str, Any]:
    def resolve_path(value: str) -> str:
        return str(path.absolute().parent / expand_user(value))

    values = {}
    for name, stored in _parse_toml(path).items():
        _require_known(name, _FIELDS, str(path))
        value = _convert_value(name, stored, f"`{name}` in {path}")
        if name == "input":
            value = tuple(resolve_path(item) if is_recording_path(item, path.parent) else item for item in value)
        elif value and (name.endswith(("_file", "_dir")) or (name == "model" and value not in bundle.MODEL_NAMES)):
            value = resolve_path(value)
        values[name] = value
    return values


def _parse_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
        if len(text) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over 1 MB: give a file of settings")
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"the configuration {path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        advice = 'Write name = "text", with straight quotes'
        if match := next(filter(None, map(_MISSPELT_BOOLEAN.match, text.splitlines())), None):
            advice = f"Write `{match[1]} = {str(_BOOLEANS[match[2].lower()]).lower()}`, in lower case"
        raise UsageError(f"{path} is not valid TOML: {error}. {advice}") from error


def _require_known(name: str, known_names: Collection[str], origin: str) -> None:
    if name not in known_names:
        (nearest,) = difflib.get_close_matches(name, known_names, 1, 0)
        nearest = next((candidate for candidate in known_names if candidate.lower() == name.lower()), nearest)
        raise UsageError(f"{origin} has the unknown setting `{name}`: did you mean `{nearest}`?")


def _convert_value(name: str, value: object, origin: str) -> Any:
    if not isinstance(_FIELDS[name].default, tuple):
        return _convert_scalar(name, value, origin)
    items = tuple(_convert_scalar(name, item, origin) for item in (value if isinstance(value, list) else [value]))
    if len(set(items)) < len(items):
        raise UsageError(f"{origin} has the same value twice: give each once")
    return items


def _convert_scalar(name: str, value: object, origin: str) -> Any:
    """No message repeats the value, which may be a secret."""
    setting, text = _FIELDS[name], str(value).strip()
    allowed = setting.metadata.get("allowed")
    if setting.type is bool:
        if text.lower() not in _BOOLEANS:
            raise UsageError(f"{origin} must be true or false")
        return _BOOLEANS[text.lower()]
    if isinstance(allowed, range):
        if not text.isdecimal() or int(text[:12]) not in allowed:
            raise UsageError(f"{origin} must be a whole number from {allowed[0]} to {allowed[-1]}")
        return int(text)
    if type(value) not in (str, int) or "\0" in text:
        raise UsageError(f"{origin} must be text in quotes, with no [section] above it")
    if allowed and text not in allowed:
        raise UsageError(f"{origin} must be one of {', '.join(allowed)}")
    return str(value) if name.endswith("_password") else text
