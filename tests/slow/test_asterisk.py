"""Both inputs against a real Asterisk, with G.722 calls over SIP."""

import contextlib
import signal
import threading
import time

import numpy as np
import pytest

from support import wait_until
from support.asterisk import Asterisk, install_asterisk
from support.fake_ari import PASSWORD, FakeAri
from support.programs import run_vishwatch
from support.rtp import build_packet
from support.speech import HUMAN, SYNTHETIC, encode_pcm
from vishwatch.settings import Settings
from vishwatch.sources.base import AudioBlock
from vishwatch.sources.registry import create_source

pytestmark = pytest.mark.slow

SYNTHETIC_NUMBER, HUMAN_NUMBER = "+15550101", "+15550102"
TAP_RESOURCE_COUNT = 3


@pytest.fixture(scope="module")
def asterisk_root(tmp_path_factory):
    return install_asterisk(tmp_path_factory.mktemp("asterisk"))


@pytest.fixture
def pbx(asterisk_root, tmp_path):
    with Asterisk(asterisk_root, tmp_path) as instance:
        yield instance


@pytest.fixture
def start_node(start, pbx, tmp_path):
    def start_daemon(url=pbx.url, node="office"):
        flags = ["--ari-password-file", pbx.password_file, "--node", node, "--state-dir", tmp_path / node]
        daemon = start("run", "--json", "--input", url, *flags)
        wait_until(lambda: any("logged in" in line or "listening" in line for line in daemon.log), 60)
        return daemon

    return start_daemon


def get_callers(daemon, kind, **fields):
    payloads = daemon.messages.get_payloads(kind)
    return {payload["call_id"]: payload["caller"] for payload in payloads if fields.items() <= payload.items()}


def wait_for_speech(daemon, call_ids, verdict_count=20):
    def count_verdicts(call_id):
        return sum(payload["call_id"] == call_id for payload in daemon.messages.get_payloads("verdict"))

    wait_until(lambda: min(map(count_verdicts, call_ids)) >= verdict_count, 120)


def wait_for_taps(pbx, call_count, stale_ids=frozenset()):
    def list_new_ids():
        tap_ids = pbx.list_tap_ids()
        return len(tap_ids) == TAP_RESOURCE_COUNT * call_count and not tap_ids & stale_ids and tap_ids

    return wait_until(list_new_ids)


def test_ari_alerts_on_the_synthetic_outside_party_whichever_side_dialled(pbx, start_node):
    daemon = start_node()
    synthetic = {pbx.dial_in(SYNTHETIC_NUMBER): SYNTHETIC_NUMBER, pbx.dial_out("5550103"): "5550103"}
    human = {pbx.dial_in(HUMAN_NUMBER): HUMAN_NUMBER, pbx.dial_out("5550104"): "5550104"}
    wait_for_speech(daemon, synthetic | human)
    wait_until(lambda: len(get_callers(daemon, "alert")) >= len(synthetic), 60)
    pbx.hang_up_calls()
    wait_until(lambda: len(get_callers(daemon, "call", event="ended")) >= 4 and not pbx.list_tap_ids())
    assert get_callers(daemon, "alert") == synthetic
    assert get_callers(daemon, "call") == synthetic | human


def test_of_32_calls_exactly_the_synthetic_half_alerts(start, tmp_path):
    """With a simulated PBX: a real one that also plays both ends of 32 calls saturates two cores."""
    (password_file := tmp_path / "ari-password").write_text(PASSWORD, encoding="utf-8")
    voices = [np.frombuffer(encode_pcm(audio), "<i2").astype(">i2").tobytes() for audio in (HUMAN, SYNTHETIC)]
    callers = {f"pbx.{index}": f"+155501{index:02}" for index in range(32)}
    with FakeAri() as pbx:
        for channel_id, number in callers.items():
            pbx.add_channel(channel_id, number=number)
        daemon = start("run", "--json", "--input", pbx.url, "--ari-password-file", password_file)
        wait_until(lambda: all(map(pbx.find_media, callers)), 60)
        media = [pbx.find_media(channel_id)[0] for channel_id in callers]
        for sequence in range(len(voices[0]) // 640):
            for index, (sender, destination) in enumerate(media):
                payload = voices[index % 2][640 * sequence : 640 * (sequence + 1)]
                sender.sendto(build_packet(118, payload, sequence, 320 * sequence), destination)
            time.sleep(0.02)
        wait_for_speech(daemon, callers, 8)
        daemon.process.terminate()
        assert (daemon.wait_for_exit(), pbx.list_tap_ids()) == (0, set())
    assert get_callers(daemon, "alert") == {key: number for key, number in callers.items() if int(number) % 2}


def test_audiosocket_alerts_on_the_synthetic_caller(pbx, start_node):
    daemon = start_node(f"audiosocket://127.0.0.1:{pbx.audiosocket_port}")
    channel_ids = [pbx.dial_in(number, "200") for number in (SYNTHETIC_NUMBER, HUMAN_NUMBER)]
    call_ids = [pbx.send_request("GET", f"channels/{item}/variable", variable="ID")["value"] for item in channel_ids]
    wait_for_speech(daemon, call_ids)
    wait_until(lambda: get_callers(daemon, "alert"), 60)
    pbx.hang_up_calls()
    wait_until(lambda: get_callers(daemon, "call", event="ended") == dict.fromkeys(call_ids))
    assert get_callers(daemon, "alert") == {call_ids[0]: None}
    wait_until(lambda: not pbx.list_channels(""))


def test_a_call_outlives_the_audiosocket_server_and_does_not_need_one(pbx, start_node):
    daemon = start_node(f"audiosocket://127.0.0.1:{pbx.audiosocket_port}")
    pbx.dial_in(HUMAN_NUMBER, "200")
    wait_until(lambda: get_callers(daemon, "verdict"))
    daemon.kill()
    wait_until(lambda: not pbx.list_channels("AudioSocket/"))
    pbx.dial_in(HUMAN_NUMBER, "200")
    assert [channel["state"] for channel in pbx.list_channels("PJSIP/101-")] == ["Up", "Up"]


def test_aris_delivers_wideband_audio(pbx):
    pbx.dial_in(HUMAN_NUMBER)
    url, blocks = f"aris://vishwatch@127.0.0.1:{pbx.https_port}?ca_file={pbx.certificate}", []
    with contextlib.closing(create_source(url, Settings(ari_password_file=str(pbx.password_file)))) as source:
        source.start(threading.Event())
        while len(blocks) < 50:
            if isinstance(item := wait_until(source.read_item), AudioBlock):
                blocks.append(item)
    samples = np.concatenate([block.samples[:, 0] for block in blocks])
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / blocks[0].rate_hz)
    upper_share = power[(frequencies_hz > 4_500) & (frequencies_hz < 7_000)].sum() / power.sum()
    print(f"share of the power above 4.5 kHz: {upper_share:.5f}")
    assert 1e-3 < upper_share < 0.2  # With the wrong byte order the spectrum would be flat.
    assert not pbx.list_tap_ids()


def test_calls_survive_a_stopped_and_a_killed_daemon_and_its_taps_are_removed(pbx, start_node):
    daemon, witness = start_node(), start_node(node="witness")
    first_id = pbx.dial_in(HUMAN_NUMBER)
    wait_for_taps(pbx, 2)
    daemon.process.send_signal(signal.SIGSTOP)
    second_id = pbx.dial_in(SYNTHETIC_NUMBER)
    wait_for_speech(witness, [first_id, second_id], 10)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for_speech(daemon, [first_id, second_id], 2)
    assert not get_callers(witness, "call", event="ended")
    witness.process.terminate()
    assert witness.wait_for_exit() == 0
    stale_ids = wait_for_taps(pbx, 2)

    daemon.kill()
    pbx.send_request("DELETE", f"channels/{first_id}")
    daemon = start_node()
    wait_for_taps(pbx, 1, stale_ids)
    assert wait_until(lambda: get_callers(daemon, "alert"), 60) == {second_id: SYNTHETIC_NUMBER}
    daemon.process.terminate()
    assert daemon.wait_for_exit() == 0
    wait_until(lambda: not pbx.list_tap_ids())
    assert [channel["id"] for channel in pbx.list_channels("PJSIP/provider-")] == [second_id]


def test_ari_reconnects_and_doctor_does_not_disturb_it(pbx, start_node, tmp_path):
    daemon = start_node()
    pbx.stop()
    pbx.start()
    wait_for_speech(daemon, [pbx.dial_in(HUMAN_NUMBER)], 1)
    tap_ids = wait_for_taps(pbx, 1)

    def run_doctor(url=pbx.url, password_file=pbx.password_file):
        return run_vishwatch("doctor", "--node", "office", "--input", url, "--ari-password-file", password_file).stdout

    (tmp_path / "wrong").write_text("wrong")
    assert "logged in as vishwatch" in run_doctor()
    assert "refused the user name or the password" in run_doctor(password_file=tmp_path / "wrong")
    assert "read_only" in run_doctor(pbx.url.replace("vishwatch@", "viewer@"))
    assert pbx.list_tap_ids() == tap_ids
    assert not get_callers(daemon, "call", event="ended")
