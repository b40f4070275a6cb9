"""What Linux reports of this process and this board. Each function returns None where it reports nothing."""

import ctypes
import re
import resource
import sys
from pathlib import Path

_TEMPERATURE_PATH = Path("/sys/class/thermal/thermal_zone0/temp")
_HWMON_DIRECTORY = Path("/sys/class/hwmon")
_THROTTLING_TEMPERATURE_C = 80  # A Pi's firmware lowers the clock from here.
_MCL_CURRENT_FUTURE_ONFAULT = 7


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def read_memory_mb(field: str = "VmRSS") -> float | None:
    """Return the resident set size, or with `VmHWM` its peak."""
    match = re.search(rf"{field}:\s*(\d+) kB", _read_text(Path("/proc/self/status")))
    return round(int(match[1]) * 1024 / 1e6, 1) if match else None


def read_temperature_c() -> float | None:
    text = _read_text(_TEMPERATURE_PATH)
    return round(int(text) / 1000, 1) if text else None


def is_throttled() -> bool | None:
    """Whether a Pi is under-volted or too hot."""
    for sensor in _HWMON_DIRECTORY.glob("hwmon*"):
        if _read_text(sensor / "name") == "rpi_volt":
            is_hot = (read_temperature_c() or 0) >= _THROTTLING_TEMPERATURE_C
            return _read_text(sensor / "in0_lcrit_alarm") == "1" or is_hot
    return None


def read_board_name() -> str | None:
    processor = re.search(r"model name\s*: (.*)", _read_text(Path("/proc/cpuinfo")))
    return _read_text(Path("/sys/firmware/devicetree/base/model")) or (processor[1] if processor else None)


def lock_memory() -> None:
    """Keep audio out of swap. Raspberry Pi OS disables the cgroup controller that MemorySwapMax needs."""
    # Under a finite limit, locking future pages would make allocations fail.
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY:
        ctypes.CDLL(None).mlockall(_MCL_CURRENT_FUTURE_ONFAULT)
