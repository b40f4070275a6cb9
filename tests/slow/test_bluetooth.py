"""bluetooth:// against BlueZ and BlueALSA under systemd, in an emulated PC with two emulated radios."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soxr

from support import ROOT
from support.debian import run_shell
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, encode_pcm

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")]

PACKAGES = "systemd,udev,dbus,kmod,python3-venv,alsa-utils,bluez,bluez-alsa-utils"
FIND_MIRROR = """
    . /etc/os-release
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" | sort -u | tail -n 1)
"""
GUEST_FILES = {
    "etc/systemd/system/check.service": """
[Unit]
Wants=dbus.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/opt/vishwatch/current/bin/python -u /root/in_bluetooth_machine.py
ExecStopPost=journalctl --no-pager -n 80 -u vishwatch* -u blue*
StandardOutput=tty
TTYPath=/dev/ttyS0
""",
    "etc/systemd/system/vishwatch.service.d/messages.conf": "[Service]\nStandardOutput=append:/run/messages\n"
    "StandardError=journal\n",
    "etc/vishwatch/vishwatch.toml": 'input = "bluetooth://"\njson = true\n',
    **dict.fromkeys(re.findall(r"LoadCredential=.*:/(.*)", (ROOT / "systemd/vishwatch.service").read_text()), ""),
    "etc/dbus-1/system.d/phone.conf": '<busconfig><policy user="root">'
    '<allow send_destination="org.bluealsa.phone"/></policy></busconfig>',
    "etc/asound.conf": 'pcm.room { type plug; slave { pcm "hw:Loopback,1,0"; rate 48000; channels 2; format S16_LE } }',
}


@pytest.fixture(scope="module")
def hardware_directory(tmp_path_factory):
    """The host's kernel package, and sid's radio emulator: that of Bookworm or Trixie carries no call audio."""
    directory = tmp_path_factory.mktemp("hardware")
    run_shell(
        f"""{FIND_MIRROR}
        kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {{ print $2 }}')
        apt-get download "$kernel"
        dpkg-deb -x "$kernel"_*.deb kernel
        mkdir -p lists/partial
        echo "deb [trusted=yes] $mirror sid main" >sid.list
        options="-oDir::State::Lists=$PWD/lists -oDir::Cache=$PWD -oDir::Etc::SourceList=$PWD/sid.list"
        apt-get -qq $options -oDir::Etc::SourceParts=- update
        apt-get -qq $options -oDir::Etc::SourceParts=- download bluez-test-tools/sid libc6/sid
        for package in bluez-test-tools_*.deb libc6_*.deb; do dpkg-deb -x "$package" sid; done
        """,
        directory,
    )
    return directory


def build_system(directory, release, hardware_directory, wheel):
    run_shell(
        f"""{FIND_MIRROR}
        debootstrap --variant=minbase --include={PACKAGES} {release} system "$mirror"
        rm -rf system/var/cache/apt system/var/lib/apt/lists system/usr/share/{{doc,locale,man}}
        modules=$(find {hardware_directory}/kernel -type d -path '*/modules/*' -prune)
        cp -r "$modules" system/tmp/modules
        mkdir -p system/lib/modules system/opt/btvirt
        mv system/tmp/modules system/lib/modules/"${{modules##*/}}"
        cd system/lib/modules/*
        find kernel -name '*.ko*' | grep -Ev '^kernel/(crypto|lib|sound/(core|drivers|soundcore))|bluetooth|rfkill' |
            xargs rm
        cd {directory}
        chroot system depmod "${{modules##*/}}"
        cp {hardware_directory}/sid/usr/{{bin/btvirt,lib/*/{{ld-linux-x86-64.so.2,libc.so.6}}}} system/opt/btvirt
        chroot system /usr/bin/python3 -m venv --without-pip /opt/vishwatch/current
        """,
        directory,
    )
    site = next(directory.glob("system/opt/vishwatch/current/lib/*/site-packages"))
    version = site.parent.name.removeprefix("python")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--python-version", version]
    subprocess.run([*pip, "--no-compile", "--target", site, wheel], check=True)


def install_checks(system):
    for name, text in GUEST_FILES.items():
        (system / name).parent.mkdir(parents=True, exist_ok=True)
        (system / name).write_text(text)
    for name in ("opt/vishwatch/current/bin/vishwatch", "usr/local/bin/vishwatch"):
        (system / name).write_text('#!/bin/sh\nexec /opt/vishwatch/current/bin/python -m vishwatch "$@"\n')
        (system / name).chmod(0o755)
    shutil.copytree(ROOT / "systemd", system / "root/systemd", dirs_exist_ok=True)
    shutil.copy(ROOT / "systemd/vishwatch.service", system / "etc/systemd/system")
    shutil.copy(Path(__file__).with_name("in_bluetooth_machine.py"), system / "root")
    for name, audio in (("human", HUMAN), ("synthetic", SYNTHETIC)):
        (system / f"root/{name}.raw").write_bytes(encode_pcm(soxr.resample(audio, RATE_HZ, 8_000)))
    run_shell("chroot . /usr/bin/python3 -m compileall -qq -x tests/ /opt/vishwatch/current/lib", system)


def run_machine(directory, hardware_directory):
    """With -icount the guest's clock counts instructions, so the host's load cannot make its audio underrun."""
    boot = "console=ttyS0 quiet panic=-1 rdinit=/lib/systemd/systemd systemd.unit=check.service"
    boot += " norandmaps mitigations=off"  # qemu caches translated code by its address.
    run_shell(
        f"""
        (cd system && find . | cpio --quiet -o -H newc) >system.cpio
        timeout 3600 qemu-system-x86_64 -cpu Nehalem -m 3072 -icount shift=0,sleep=off -nic none -display none \
            -serial file:console -no-reboot -kernel {hardware_directory}/kernel/boot/vmlinuz-* \
            -initrd system.cpio -append '{boot}'
        """,
        directory,
    )
    return (directory / "console").read_text(errors="replace")


@pytest.mark.parametrize("release", ["bookworm", "trixie"])
def test_a_paired_phone_is_judged_and_its_calls_do_not_depend_on_the_daemon(
    release, hardware_directory, wheel, tmp_path
):
    build_system(tmp_path, release, hardware_directory, wheel)
    install_checks(tmp_path / "system")
    print(console := run_machine(tmp_path, hardware_directory))
    assert "ALL CHECKS PASSED" in console
