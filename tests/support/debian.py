"""Debian packages, unpacked without root and without touching the host's own."""

import subprocess


def unpack_packages(directory, names, apt_options):
    """Return the root directory that holds `names` and their dependencies."""
    root, apt = directory / "root", directory / "apt"
    for path in (apt / "lists/partial", apt / "cache/archives/partial"):
        path.mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    state = {"Dir::State::Lists": apt / "lists", "Dir::State::status": apt / "status", "Dir::Cache": apt / "cache"}
    options = apt_options | state | {"Debug::NoLocking": 1}
    apt_get = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt_get, "update"], check=True)
    subprocess.run([*apt_get, "-d", "--no-install-recommends", "install", *names], check=True)
    for package in apt.glob("cache/archives/*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    return root


def run_shell(script, directory):
    subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=directory, check=True)
