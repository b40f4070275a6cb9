"""The process's one PortAudio instance, which all microphones and the speaker share.

Its device list is frozen at initialization, and initializing it again invalidates every open stream.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vishwatch.errors import DeviceError, UsageError
from vishwatch.sound.devices import Device, format_device_names

_MIN_VIRTUAL_CHANNELS = 32  # Sound servers and ALSA plug-ins claim this many or more.
_OUTPUT_LATENCY_S = 0.2  # The default, under 0.1 s, underruns while a busy board judges calls.
_PROBE_TIMEOUT_S = 15
_PROBE_PROGRAM = "import json, {module} as host; print(json.dumps(host.list_devices(is_output={is_output})))"

_lock = threading.RLock()  # PortAudio is not thread-safe.
_open_streams: set[Any] = set()


def load_library() -> Any:
    """Import sounddevice late, so that files can be scanned without PortAudio."""
    with _lock:
        try:
            if "sounddevice" not in sys.modules:
                _hide_surround_encoder()
            import sounddevice
        except OSError as error:
            raise UsageError("PortAudio is missing: install it with `sudo apt install libportaudio2`") from error
        except Exception as error:  # The import initializes PortAudio, and its error class is lost with the module.
            raise _build_initialization_error(error) from error
        return sounddevice


def list_devices(*, is_output: bool = False, reinitialize: bool = False) -> list[Device]:
    """With `reinitialize` the list is current, and any open stream is closed."""
    with _lock:
        library = load_library()
        try:
            if reinitialize and library._initialized:
                while _open_streams:
                    _open_streams.pop().close()
                library._terminate()
            if not library._initialized:
                _hide_surround_encoder()
                library._initialize()
            return [
                Device(
                    info["index"],
                    info["name"],
                    round(info["default_samplerate"]),
                    channel_count if channel_count < _MIN_VIRTUAL_CHANNELS else 2,
                    info["index"] == library.default.device[int(is_output)],
                )
                for info in library.query_devices()
                if (channel_count := info["max_output_channels" if is_output else "max_input_channels"])
            ]
        except library.PortAudioError as error:
            raise _build_initialization_error(error) from error


def has_open_streams() -> bool:
    return bool(_open_streams)


def rescan_devices(select: Callable[[list[Device]], Device | None], *, is_output: bool = False) -> None:
    """Update the device list. Open streams are interrupted only if a child process finds a new device for `select`."""
    with _lock:
        if not _open_streams:
            list_devices(reinitialize=True)
            return
    try:
        command = [sys.executable, "-P", "-c", _PROBE_PROGRAM.format(module=__name__, is_output=is_output)]
        probe = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S)
        device = select([Device(*fields) for fields in json.loads(probe.stdout)])
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise DeviceError("the sound devices cannot be listed: `vishwatch devices` says why") from error
    if device and device.name not in (known.name for known in list_devices(is_output=is_output)):
        list_devices(reinitialize=True)


@contextlib.contextmanager
def open_stream(
    select: Callable[[list[Device]], Device | None],
    blocks_per_s: int,
    callback: Callable[..., None],
    *,
    is_output: bool = False,
) -> Iterator[tuple[Device, Any] | None]:
    """Yield the selected device and its running stream, at the native rate, or None if none is selected."""
    library, stream = load_library(), None
    try:
        with _lock, _discard_native_stderr():
            if device := select(devices := list_devices(is_output=is_output)):
                stream = (library.OutputStream if is_output else library.InputStream)(
                    device=device.number,
                    samplerate=device.rate_hz,
                    channels=device.channel_count,
                    blocksize=device.rate_hz // blocks_per_s,
                    latency=_OUTPUT_LATENCY_S if is_output else "high",
                    callback=lambda samples, _count, _times, status: callback(samples, device.rate_hz, status),
                )
                _open_streams.add(stream)
                stream.start()
        yield device and (device, stream)
    except library.PortAudioError as error:
        role = "speaker" if is_output else "input"
        cause = f"({error.args[0]}); {role}s seen: {format_device_names(devices)}"
        raise DeviceError(f"{role} {device and device.name!r} cannot be opened {cause}") from error
    finally:
        with _lock, _discard_native_stderr():
            if stream and stream in _open_streams:
                _open_streams.remove(stream)
                stream.close()


@contextlib.contextmanager
def _discard_native_stderr() -> Iterator[None]:
    """sounddevice does this only for initialization. A failed open prints five lines, which each retry would log."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null:
            os.dup2(null.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _build_initialization_error(error: Exception) -> DeviceError:
    return DeviceError(f"PortAudio cannot start ({error}): check ~/.asoundrc and /etc/asound.conf")


def _hide_surround_encoder() -> None:
    """PortAudio tries every ALSA plug-in. `a52`, which cannot record, loads 15 MB of FFmpeg and then leaks 12 kB at
    each rescan: 500 MB for a day without the microphone. This removes it from this process's configuration."""
    if sys.platform == "linux":
        alsa, node = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
        settings = ctypes.c_void_p.in_dll(alsa, "snd_config")
        with _discard_native_stderr():
            is_loaded = alsa.snd_config_update() >= 0
        if is_loaded and alsa.snd_config_search(settings, b"pcm.a52", ctypes.byref(node)) == 0:
            alsa.snd_config_delete(node)
