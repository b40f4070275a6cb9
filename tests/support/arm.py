"""Debian's arm64 Python under qemu, with the wheel and its dependencies. Needs no root."""

import subprocess
import sys

from support.debian import unpack_packages

CORES = {"cortex-a53": "0xd03", "cortex-a72": "0xd08"}


class EmulatedArm:
    def __init__(self, directory, *requirements):
        architecture = dict.fromkeys(("APT::Architecture", "APT::Architectures"), "arm64")
        self.root, self._site = unpack_packages(directory, ["python3", "libstdc++6"], architecture), directory / "site"
        (self.root / "proc").mkdir(exist_ok=True)
        self._python = (self.root / "usr/bin/python3").resolve()
        version = self._python.name.removeprefix("python")
        platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_27", "_2_26", "2014")]
        pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--python-version", version]
        subprocess.run([*pip, *platforms, "--target", self._site, *requirements], check=True)

    def run_python(self, core, *arguments, qemu_flags=()):
        """onnxruntime reads /proc/cpuinfo, and crashes on that of an x86."""
        fields = {"Features": "fp asimd evtstrm crc32 cpuid", "CPU implementer": "0x41", "CPU architecture": 8}
        fields |= {"CPU variant": "0x0", "CPU part": CORES[core], "CPU revision": 4}
        processor_info = "".join(f"{name}\t: {value}\n" for name, value in fields.items())
        (self.root / "proc/cpuinfo").write_text(
            "".join(f"processor\t: {number}\n{processor_info}\n" for number in range(4))
        )
        environment = {"PYTHONPATH": str(self._site), "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        command = ["/usr/bin/qemu-aarch64", "-cpu", core, "-L", self.root, *qemu_flags, self._python, *arguments]
        return subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True, check=True)
