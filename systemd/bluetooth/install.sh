#!/bin/sh
# Makes this machine a hands-free unit for the input bluetooth://. Safe to run again.
set -eu

UNITS=/etc/systemd/system
CARRIER=vishwatch-bluetooth.service
ROUTING=vishwatch-sco-routing.service
PRIORITY=vishwatch-bluealsa-priority.service
CARRIER_USER=vishwatch_carrier
DROP_IN=$UNITS/bluealsa.service.d/vishwatch.conf
ALSA_CONFIG=/etc/alsa/conf.d/60-vishwatch.conf
HERE=$(cd "$(dirname "$0")" && pwd)
USAGE="usage: sudo sh $0 [--card ALSA_CARD_ID] | --uninstall"

fail() {
    echo "install.sh: $1" >&2
    exit "${2:-1}"
}

check_system() {
    [ "$(id -u)" = 0 ] || fail "this needs root: run it with sudo" 2
    [ -d /run/systemd/system ] || fail "systemd is not running here"
}

is_installed() { dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'; }
is_duplex_card() { [ -d "/proc/asound/$1/pcm0p" ] && [ -d "/proc/asound/$1/pcm0c" ]; }

list_duplex_cards() {
    for path in /proc/asound/*; do
        if [ -L "$path" ] && is_duplex_card "${path##*/}"; then echo "${path##*/}"; fi
    done
}

# Without --card: the card of the previous run, or else the only one that both plays and records.
select_card() {
    [ -n "$card" ] || card=$(sed -n 's/^ExecStart=.* //p' "$UNITS/$CARRIER" 2>/dev/null) || true
    [ -n "$card" ] || card=$(list_duplex_cards)
    case $card in
    '' | *[!A-Za-z0-9_-]*) ;;
    *) if list_duplex_cards | grep -qx -- "$card"; then return; fi ;;
    esac
    fail "plug the speakerphone in, and name it with --card. Cards that play and record: $(list_duplex_cards | xargs)" 2
}

install_packages() {
    for package in alsa-utils bluez bluez-alsa-utils; do
        if ! is_installed "$package"; then
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$package"
        fi
    done
}

create_user() {
    getent passwd "$CARRIER_USER" >/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$CARRIER_USER"
}

install_files() {
    mkdir -p "${DROP_IN%/*}" "${ALSA_CONFIG%/*}"
    sed "s/@CARD@/$card/" "$HERE/asound.conf" >"$ALSA_CONFIG"
    sed "s/@CARD@/$card/" "$HERE/$CARRIER" >"$UNITS/$CARRIER"
    install -m 644 "$HERE/$ROUTING" "$HERE/$PRIORITY" "$UNITS/"
    install -m 644 "$HERE/bluealsa.conf" "$DROP_IN"
    systemctl enable --quiet --no-reload "$CARRIER" "$ROUTING" "$PRIORITY"
    systemctl daemon-reload
}

start_units() {
    if command -v rfkill >/dev/null; then rfkill unblock bluetooth || true; fi
    systemctl restart "$CARRIER" bluealsa.service
    systemctl restart --no-block "$ROUTING"
}

uninstall() {
    for unit in "$CARRIER" "$ROUTING" "$PRIORITY"; do
        if [ -e "$UNITS/$unit" ]; then systemctl disable --quiet --now "$unit"; fi
    done
    rm -f "$UNITS/$CARRIER" "$UNITS/$ROUTING" "$UNITS/$PRIORITY" "$DROP_IN" "$ALSA_CONFIG"
    if getent passwd "$CARRIER_USER" >/dev/null; then userdel "$CARRIER_USER"; fi
    rmdir "${DROP_IN%/*}" 2>/dev/null || true
    systemctl daemon-reload
    echo "The hands-free unit is removed. Phones stay paired until \`bluetoothctl remove ADDRESS\`."
}

umask 022
card=
case "$#:${1:-}" in
0:) ;;
2:--card) card=$2 ;;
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
[ -x /opt/vishwatch/current/bin/python ] || fail "vishwatch is not installed: run systemd/install.sh first" 2
select_card
install_packages
create_user
install_files
start_units
if is_installed wireplumber || is_installed pulseaudio-module-bluetooth; then
    echo "install.sh: a desktop's sound server competes for the phone and the speakerphone: use Raspberry Pi OS Lite" >&2
fi
echo "The speakerphone is the card $card. Pair a phone with: sudo vishwatch pair"
