"""`capture://` on the bridge between real SIP user agents, each in a network namespace of its own."""

import contextlib
import os
import re
import subprocess
import uuid

import numpy as np
import pytest
import soxr

from support import wait_until
from support.capture import PROVIDER, CallRecorder, save_capture
from support.programs import VISHWATCH
from support.rtp import encode_frames
from support.speech import HUMAN, RATE_HZ, SYNTHETIC, save_audio

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")]

ADDRESSES, NUMBERS = {"phone": "10.9.0.2", "trunk": "10.9.0.3"}, {"phone": "200", "trunk": "+15550100"}
CONFIG = """
sip_listen {address}:5060
net_interface {address}
audio_source aufile,{recording}
audio_player aubridge,null
module_path /usr/lib/baresip/modules
module g711.so
module g722.so
module aufile.so
module aubridge.so
module_tmp account.so
module_app menu.so
"""


@pytest.fixture
def namespaces():
    """By host, the command prefix that enters it. The Pi's ports are named after their hosts."""
    names = {host: f"vishwatch-{uuid.uuid4().hex[:6]}" for host in ("pi", *ADDRESSES)}
    commands = [f"netns add {name}" for name in names.values()] + [f"-n {names['pi']} link add br0 up type bridge"]
    for host, address in ADDRESSES.items():
        commands += [
            f"-n {names['pi']} link add {host} up master br0 type veth peer eth0 netns {names[host]}",
            f"-n {names[host]} address add {address}/24 dev eth0",
            f"-n {names[host]} link set eth0 up",
            f"-n {names[host]} route add default dev eth0",
        ]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield {host: ["ip", "netns", "exec", name] for host, name in names.items()}
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name])


@contextlib.contextmanager
def run_user_agent(prefix, directory, host, voice, codec, *arguments):
    rate_hz = int(codec.split("/")[1])
    directory.mkdir()
    recording = save_audio(directory / "voice.wav", soxr.resample(voice, RATE_HZ, rate_hz), rate_hz)
    (directory / "config").write_text(CONFIG.format(address=ADDRESSES[host], recording=recording))
    account = f"<sip:{NUMBERS[host]}@{ADDRESSES[host]}>;regint=0;answermode=auto;audio_codecs={codec}\n"
    (directory / "accounts").write_text(account)
    with (directory / "log").open("w") as log:
        process = subprocess.Popen([*prefix, "stdbuf", "-oL", "baresip", "-f", directory, *arguments], stdout=log)
    try:
        wait_until(lambda: "is ready" in (directory / "log").read_text())
        yield
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("dialler", "codec", "is_scam"),
    [("trunk", "G722/16000/1", True), ("phone", "PCMA/8000/1", True), ("trunk", "PCMU/8000/1", False)],
)
def test_the_outside_party_of_a_real_sip_call_is_judged(dialler, codec, is_scam, namespaces, start, tmp_path):
    arguments = ["run", "--json", "--input", "capture://phone", "--local-phones", ADDRESSES["phone"]]
    daemon = start(*arguments, program=[*namespaces["pi"], *VISHWATCH])
    daemon.messages.wait_for("state", microphone="ok")
    voices = {"trunk": SYNTHETIC if is_scam else HUMAN, "phone": np.tile(HUMAN if is_scam else SYNTHETIC, 2)}
    (answerer,) = ADDRESSES.keys() - {dialler}
    dial = ["-e", f"/dial sip:{NUMBERS[answerer]}@{ADDRESSES[answerer]}"]
    with (
        run_user_agent(namespaces[answerer], tmp_path / "a", answerer, voices[answerer], codec),
        run_user_agent(namespaces[dialler], tmp_path / "b", dialler, voices[dialler], codec, *dial),
    ):
        call = daemon.messages.wait_for("call", timeout_s=60, event="ended", caller="+15550100", warning=None)
    assert call["speech_s"] > 9
    assert [alert["call_id"] for alert in daemon.messages.get_payloads("alert")] == [call["call_id"]] * is_scam


def test_of_32_calls_at_once_from_sipp_exactly_the_synthetic_ones_alert(namespaces, start, tmp_path):
    arguments = ["run", "--json", "--input", "capture://phone", "--local-phones", ADDRESSES["phone"]]
    daemon = start(*arguments, program=[*namespaces["pi"], *VISHWATCH])
    daemon.messages.wait_for("state", microphone="ok")
    scenario = subprocess.run(["sipp", "-sd", "uac_pcap"], capture_output=True, text=True).stdout
    scenario = re.sub(r'<exec play_pcap_audio="pcap/dtmf[^>]*>', "", scenario).replace('"8000"', '"14000"')

    def start_sipp(host, *options):
        command = [*namespaces[host], "sipp", "-i", ADDRESSES[host], "-nostdin", "-timeout", 90, *options]
        return subprocess.Popen([*map(str, command)], cwd=tmp_path, stdout=subprocess.DEVNULL)

    processes = [start_sipp("phone", "-sn", "uas", "-m", 32)]
    for port, media_port, name, voice in ((5_070, 6_000, "scam", SYNTHETIC), (5_071, 7_000, "friend", HUMAN)):
        (recorder := CallRecorder()).send_audio({PROVIDER: encode_frames(voice, "pcma")})
        save_capture(tmp_path / f"{name}.pcap", recorder)
        (tmp_path / f"{name}.xml").write_text(scenario.replace("pcap/g711a", name).replace("sip:sipp@", f"sip:{name}@"))
        ports = ["-p", port, "-mp", media_port]
        processes.append(start_sipp("trunk", "-sf", f"{name}.xml", *ports, "-m", 16, "-r", 16, ADDRESSES["phone"]))
    assert [process.wait() for process in processes] == [0] * 3
    wait_until(lambda: len(daemon.messages.get_payloads("call")) == 64)
    assert [call["event"] for call in daemon.messages.get_payloads("call")] == ["started"] * 32 + ["ended"] * 32
    assert min(call["speech_s"] for call in daemon.messages.get_payloads("call")[32:]) > 9
    alerts = daemon.messages.get_payloads("alert")
    assert ([alert["caller"] for alert in alerts], len({alert["call_id"] for alert in alerts})) == (["scam"] * 16, 16)
