"""The installer and the shipped unit under systemd as PID 1, in an emulated PC with a kernel loopback card."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soxr

from support import ROOT
from support.debian import run_shell
from support.rtp import build_packets, encode_frames
from support.speech import CALL, RATE_HZ, SYNTHETIC, save_audio

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root"),
    pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is needed, to get the ntfy server"),
]

PACKAGES = (
    "linux-image-amd64,systemd-sysv,udev,dbus,kmod,iproute2,python3-venv,libportaudio2,alsa-utils,mosquitto,"
    "mosquitto-clients"
)
CHECK_UNIT = """
[Unit]
After=dbus.service
Wants=dbus.service multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/bash /root/in_machine.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
"""


def build_system(directory):
    """The host's own Debian release, from the host's own mirror."""
    run_shell(
        f"""
        . /etc/os-release
        mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" | sort -u | tail -n 1)
        debootstrap --variant=minbase --include={PACKAGES} "$VERSION_CODENAME" system "$mirror"
        rm -rf system/var/cache/apt system/etc/systemd/system/*.wants/mosquitto.service system/etc/rc?.d/*mosquitto
        echo '127.0.0.1 localhost' >system/etc/hosts
        micromamba create -qy -p ./ntfy -c conda-forge ntfy
        cp ntfy/bin/ntfy system/root
        """,
        directory,
    )


def test_the_service_warns_notifies_and_survives_its_faults(wheel, tmp_path):
    build_system(tmp_path)
    home = tmp_path / "system" / "root"
    # The host's system Python is the guest's, so dependency markers are evaluated as they will be there.
    download = [sys.executable, "-m", "pip", "--python", "/usr/bin/python3", "download", "-q", "--only-binary=:all:"]
    subprocess.run([*download, "--dest", home / "wheels", f"{wheel}[apprise]"], check=True)
    shutil.copytree(ROOT / "systemd", home / "systemd")
    for name in ("in_machine.sh", "place_call.py"):
        shutil.copy(Path(__file__).with_name(name), home)
    save_audio(home / "call.wav", soxr.resample(CALL, RATE_HZ, 48_000)[:, None].repeat(2, axis=1), 48_000)
    (home / "call.rtp").write_text("\n".join(packet.hex() for packet in build_packets(encode_frames(SYNTHETIC))))
    (tmp_path / "system/etc/systemd/system/check.service").write_text(CHECK_UNIT)
    boot = "root=/dev/vda rw console=ttyS0 quiet systemd.unit=check.service systemd.mask=serial-getty@ttyS0.service"
    boot += " norandmaps mitigations=off"  # qemu caches translated code by its address.
    # With -icount the guest runs a billion instructions in each of its seconds, whatever the host's load.
    run_shell(
        f"""
        mke2fs -q -t ext4 -d system disk 4G
        for boot_number in 1 2; do  # The first ends with a power cut.
            timeout 3600 qemu-system-x86_64 -cpu Nehalem -m 1024 -icount shift=0,sleep=off -nic none -display none \
                -no-reboot -serial file:console$boot_number -drive file=disk,format=raw,if=virtio \
                -kernel system/boot/vmlinuz-* -initrd system/boot/initrd.img-* -append '{boot}'
        done
        cat console1 console2 >console
        """,
        tmp_path,
    )
    print(console := (tmp_path / "console").read_text(errors="replace"))
    assert "ALL CHECKS PASSED" in console
