#!/bin/sh
# Installs vishwatch as a service, or upgrades it. Safe to run again: the configuration is never overwritten.
set -eu

PREFIX=/opt/vishwatch
CONFIG=/etc/vishwatch
UNITS=/etc/systemd/system
COMMAND=/usr/local/bin/vishwatch
HERE=$(cd "$(dirname "$0")" && pwd)
USAGE="usage: sudo $0 [--from WHEEL_OR_FOLDER] | --uninstall"

fail() {
    echo "install.sh: $1" >&2
    exit "${2:-1}"
}

check_system() {
    [ "$(getconf LONG_BIT)" = 64 ] ||
        fail "this system is 32-bit, and onnxruntime is not built for it: write Raspberry Pi OS (64-bit) to the card with Raspberry Pi Imager. It needs a Pi Zero 2 W, a Pi 3 or later"
    [ "$(id -u)" = 0 ] || fail "this needs root: run it with sudo" 2
    [ -d /run/systemd/system ] || fail "systemd is not running here: start \`vishwatch run\` with this system's own service manager"
}

install_packages() {
    for package in python3-venv libportaudio2; do
        if ! dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed'; then
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$package"
        fi
    done
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Python 3.11 or later is needed: upgrade to Raspberry Pi OS Bookworm or later"
}

# A release is built beside the running one and takes over only once it works, so a failed upgrade changes nothing.
install_release() {
    mkdir -p "$PREFIX"
    release=$(mktemp -d "$PREFIX/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    chmod 755 "$release"
    /usr/bin/python3 -m venv "$release"
    "$release/bin/pip" install --quiet --no-cache-dir "${source}[apprise]"
    # For Raspberry Pi OS's python3-lgpio, which drives the GPIO pins. After pip, so that nothing else comes from there.
    sed -i 's/^include-system-site-packages.*/include-system-site-packages = true/' "$release/pyvenv.cfg"
    "$release/bin/python" -c 'import vishwatch; vishwatch.Model.load()'
    trap - EXIT
    ln -sfn "$release" "$PREFIX/current"
    ln -sfn "$PREFIX/current/bin/vishwatch" "$COMMAND"
}

install_configuration() {
    mkdir -p "$CONFIG"
    [ -e "$CONFIG/vishwatch.toml" ] || install -m 644 "$HERE/vishwatch.toml" "$CONFIG/"
    for secret in mqtt-password mqtt-key.pem notify-urls heartbeat-url web-password ari-password; do
        [ -e "$CONFIG/$secret" ] || install -m 600 /dev/null "$CONFIG/$secret"
    done
}

install_units() {
    install -m 644 "$HERE/vishwatch.service" "$UNITS/"
    sed -e '1d' -e 's|^Description=.*|& (%i)|' -e 's|/vishwatch.toml$|/%i.toml --instance %i|' \
        -e 's|^StateDirectory=.*|&-%i|' -e 's|^DynamicUser=.*|&\nUser=vishwatch-%i|' \
        "$HERE/vishwatch.service" >"$UNITS/vishwatch@.service"
    systemctl daemon-reload
}

restart() {
    if $first_time; then systemctl enable --quiet vishwatch; fi
    if systemctl is-enabled --quiet vishwatch; then main=restart; else main=try-restart; fi
    systemctl try-restart 'vishwatch@*' 'vishwatch-bluetooth*'
    systemctl "$main" vishwatch || fail "the service did not start: \`journalctl -u vishwatch\` says why"
    find "$PREFIX" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
}

offer_setup() {
    echo "vishwatch is installed. To choose how calls arrive and who is told, run: sudo vishwatch setup"
    if $first_time && [ -t 0 ] && [ -t 1 ]; then
        printf 'Run it now? [Y/n] '
        read -r answer || answer=no
        case "$answer" in [Nn]*) ;; *) exec "$COMMAND" setup ;; esac
    fi
}

uninstall() {
    if [ -e "$UNITS/vishwatch-bluetooth.service" ]; then sh "$HERE/bluetooth/install.sh" --uninstall; fi
    systemctl stop 'vishwatch@*'
    if [ -e "$UNITS/vishwatch.service" ]; then systemctl disable --quiet --now vishwatch; fi
    rm -rf "$PREFIX" "$COMMAND" "$UNITS/vishwatch.service" "$UNITS/vishwatch@.service" "$UNITS"/*.wants/vishwatch@*
    rm -f "$UNITS"/vishwatch*.service.d/setup.conf
    find "$UNITS" -maxdepth 1 -name 'vishwatch*.service.d' -empty -delete
    systemctl daemon-reload
    echo "vishwatch is removed. Your settings are still in $CONFIG, and the event store in /var/lib/private."
}

umask 022
source=$(dirname "$HERE")
case "$#:${1:-}" in
0:) ;;
2:--from) source=$(realpath -e "$2") ;;
1:--uninstall)
    check_system
    uninstall
    exit
    ;;
1:-h | 1:--help)
    echo "$USAGE"
    exit
    ;;
*) fail "$USAGE" 2 ;;
esac

check_system
if [ -e "$UNITS/vishwatch.service" ]; then first_time=false; else first_time=true; fi
install_packages
install_release
install_configuration
install_units
restart
offer_setup
