#!/bin/bash
# Runs inside the emulated machine of test_systemd.py. Its processor is slow, so a light model listens to the card.
set -eu
trap 'echo "FAILED at line $LINENO"; journalctl --no-pager -n 40 -u "vishwatch*"; tail -n 3 /tmp/messages' ERR
set -E
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels
CARD=/sys/bus/platform/drivers/snd_aloop
CONFIG=/etc/vishwatch/vishwatch.toml

step() { echo "[$SECONDS s] $*"; }
clear_messages() { : >/tmp/messages; }
wait_for_message() {
    for _ in $(seq "${2:-120}"); do
        if grep -aq -- "$1" /tmp/messages; then return; fi
        sleep 1
    done
    false
}
play_call() { while [ -e /proc/asound/Loopback ]; do aplay -q -D plughw:Loopback,0 /root/call.wav || sleep 1; done & }
get_property() { systemctl show --value -p "$1" vishwatch; }
check_exposure() {
    systemd-analyze security --threshold=20 --no-pager vishwatch | tail -n 1
    test "${PIPESTATUS[0]}" = 0
}
run_installer() { /root/systemd/install.sh --from /root/wheels/vishwatch-*.whl; }

protect_a_parent() {
    step "install, with no card and no broker"
    run_installer
    systemctl is-active vishwatch
    systemd-analyze verify --recursive-errors=no /etc/systemd/system/vishwatch.service
    check_exposure
    sync

    step "setup, which ends with the self-test"
    modprobe snd-aloop pcm_substreams=1
    /root/ntfy serve --listen-http 127.0.0.1:2586 --log-level error &
    until ss -ltn | grep -q 2586; do sleep 1; done
    echo 'a secret' >/root/password
    vishwatch setup --yes --input capture://lo --warning-output hw:0,0 --notify ntfy://127.0.0.1:2586/family \
        --web 127.0.0.1:80 --web-password-file /root/password
    check_exposure
    if grep -q family $CONFIG; then false; fi

    touch /root/rebooted
    sync

    step "a synthetic call"
    python3 /root/place_call.py

    step "a power cut"
    echo b >/proc/sysrq-trigger
}

ip link set lo up
[ -e /root/rebooted ] || protect_a_parent

step "after the power cut the service runs, and history has the call"
systemctl start vishwatch
vishwatch history --json | grep '"source": "capture://lo"' | grep -q '"alerts": \[[^]]'

step "a broker, from setup, and a missing card"
vishwatch setup --yes --install-mosquitto --notify '' --web '' --warning-output '' --model hybrid --input hw:0,1 || true
mosquitto_sub -h 127.0.0.1 -t 'vishwatch/+/state' -C 1 -W 60 | grep -q '"microphone": "missing"'
if systemctl show -p AmbientCapabilities vishwatch | grep -qi cap_; then false; fi
systemctl stop mosquitto
mosquitto_passwd -c -b /tmp/passwords pi 'a secret'
chmod 644 /tmp/passwords
printf 'listener 1883 127.0.0.1\npassword_file /tmp/passwords\n' >/tmp/mosquitto.conf
mosquitto -c /tmp/mosquitto.conf -d
sleep 2
mosquitto_sub -h 127.0.0.1 -u pi -P 'a secret' -v -t 'vishwatch/#' >>/tmp/messages &
printf 'mqtt = "mqtt://pi@127.0.0.1"\nmodel = "hybrid"\ninput = "hw:0,1"\n' >$CONFIG
echo 'a secret' >/etc/vishwatch/mqtt-password
systemctl restart vishwatch
wait_for_message '"microphone": "missing"'

step "the card arrives"
modprobe snd-aloop pcm_substreams=1
play_call
wait_for_message '/verdict '
test "$(stat -c %u "/proc/$(get_property MainPID)")" -gt 60000
grep -Eq 'VmLck:\s+[1-9]' "/proc/$(get_property MainPID)/status"

step "it is unplugged"
clear_messages
echo snd_aloop.0 >$CARD/unbind
wait_for_message '"microphone": "missing"' 5

step "it comes back under another number"
modprobe -r snd-aloop
modprobe snd-aloop pcm_substreams=1 index=3
clear_messages
play_call
wait_for_message '/verdict '
test "$(get_property NRestarts)" = 0

step "another program holds it"
sed -i 's/hw:0,1/hw:3,1/' $CONFIG
systemctl stop vishwatch
wait_for_message 'availability offline' 5
arecord -q -D plughw:3,1 -f dat /dev/null &
recorder=$!
systemctl start vishwatch
wait_for_message '"microphone": "busy"'
clear_messages
kill $recorder
wait_for_message '/verdict '

step "the daemon hangs"
clear_messages
kill -STOP "$(get_property MainPID)"
wait_for_message 'availability online' 300
wait_for_message '/verdict '
test "$(get_property NRestarts)" = 1

step "doctor logs in as the service does"
vishwatch doctor --config $CONFIG --input /root/call.wav | grep 'logged in as pi'

step "a second instance, from the template"
printf 'mqtt = "mqtt://pi@127.0.0.1"\nmodel = "hybrid"\ninput = "absent"\n' >/etc/vishwatch/desk.toml
systemctl enable --now vishwatch@desk
wait_for_message '-desk/state .*"missing"'
systemctl stop vishwatch vishwatch@desk

step "an error in the configuration stops it for good"
cp $CONFIG /tmp/good.toml
echo 'modle = "cnn"' >>$CONFIG
systemctl start vishwatch 2>/dev/null || true
sleep 6
test "$(get_property ActiveState) $(get_property ExecMainStatus)" = "failed 2"
cp /tmp/good.toml $CONFIG

step "an upgrade keeps the configuration"
run_installer
cmp $CONFIG /tmp/good.toml
clear_messages
wait_for_message '/verdict '
test "$(find /opt/vishwatch -maxdepth 1 -name 'release-*' | wc -l)" = 1
test -z "$(find /var/lib/private -type f \( ! -perm 600 -o ! -name 'events.sqlite3*' ! -name owners.lock \))"
journalctl --no-pager >/tmp/journal
grep -q 'connected to the broker' /tmp/journal
if grep 'a secret' /tmp/journal; then false; fi

step "uninstall"
/root/systemd/install.sh --uninstall
test -z "$(find /opt /usr/local/bin /etc/systemd -name 'vishwatch*')"
test -s $CONFIG
echo "ALL CHECKS PASSED"
