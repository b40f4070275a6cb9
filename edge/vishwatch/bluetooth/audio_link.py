"""One audio link with the phone: from BlueALSA to the speakerphone, and back."""

import asyncio
import contextlib
import fcntl
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from vishwatch.bluetooth.bus import PCM, BlueAlsa
from vishwatch.bluetooth.call_state import CallState
from vishwatch.bluetooth.descriptors import wait_until_readable
from vishwatch.errors import DeviceError

ALSA_DEVICE = "vishwatch_speakerphone"
_IDLE_TIMEOUT_S = 1.0
_READ_INTERVAL_S = 0.02  # A packet may hold only 3 ms, and waking for each would waste CPU.
_PIPE_BYTES = 8_192  # Bounds the latency that clock drift can accumulate.
_READ_BYTES = 4_096  # At most PIPE_BUF, so that a non-blocking write never splits a sample.


class SpeakerphoneError(DeviceError):
    """The sound card cannot carry a call."""


async def relay_audio(bluealsa: BlueAlsa, pcm_directory: str, call: CallState) -> None:
    """Wait for the phone to send audio, and return when it stops."""
    with contextlib.ExitStack() as stack:
        descriptors = {}
        for mode in ("source", "sink"):
            descriptors[mode], control = await bluealsa.open_descriptors(f"{pcm_directory}/{mode}", PCM)
            stack.callback(os.close, descriptors[mode])
            stack.callback(os.close, control)
        os.set_blocking(downlink := descriptors["source"], False)
        await wait_until_readable(downlink)
        if not (pcm := await _read_pcm(downlink)):
            return
        rate_hz = await bluealsa.get_property(f"{pcm_directory}/source", PCM, "Sampling")
        fcntl.fcntl(descriptors["sink"], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        recorder = stack.enter_context(_run_alsa_program("arecord", rate_hz, stdout=descriptors["sink"]))
        player = stack.enter_context(_run_alsa_program("aplay", rate_hz, stdin=subprocess.PIPE))
        assert player.stdin
        fcntl.fcntl(speaker := player.stdin.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(speaker, False)
        call.set_audio_rate(rate_hz)
        stack.callback(call.set_audio_rate, 0)
        while pcm:
            # A negative status is SIGPIPE: BlueALSA has closed the PCM.
            if player.poll() is not None or (recorder.poll() or 0) > 0:
                raise SpeakerphoneError("the speakerphone failed in a call: see `journalctl -u vishwatch-bluetooth`")
            with contextlib.suppress(BlockingIOError, BrokenPipeError):
                os.write(speaker, pcm)
            call.add_audio(pcm)
            pcm = await _read_pcm(downlink)


async def _read_pcm(descriptor: int) -> bytes:
    """Return nothing at EOF or after _IDLE_TIMEOUT_S: BlueALSA 4.0 does not signal the end of a link."""
    for _ in range(round(_IDLE_TIMEOUT_S / _READ_INTERVAL_S)):
        await asyncio.sleep(_READ_INTERVAL_S)
        with contextlib.suppress(BlockingIOError):
            return os.read(descriptor, _READ_BYTES)
    return b""


@contextlib.contextmanager
def _run_alsa_program(name: str, rate_hz: int, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    options = f"-q -D {ALSA_DEVICE} -t raw -f S16_LE -c 1 -r {rate_hz} --period-time=20000 --buffer-time=100000"
    with subprocess.Popen([name, *options.split()], **streams) as process:
        try:
            yield process
        finally:
            process.kill()
