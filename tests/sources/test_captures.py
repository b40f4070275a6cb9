"""SIP calls in packet captures, through `scan` and `run`."""

import csv
import random

import dpkt
import pytest

from support.capture import NUMBERS, PHONE, PROVIDER, CallRecorder, build_frame, build_sdp, save_capture
from support.programs import parse_json_lines, run_vishwatch
from support.rtp import encode_frames
from support.service import read_stored
from support.speech import HUMAN, SYNTHETIC
from vishwatch import VishwatchError, scan_file
from vishwatch.capture_scanning import scan_capture

SCAM, TALK = encode_frames(SYNTHETIC), encode_frames(HUMAN)


@pytest.fixture
def scan_calls(tmp_path, cnn):
    def scan(*recorders, local_phones=()):
        return scan_capture(save_capture(tmp_path / "calls.pcap", *recorders), cnn, local_phones, lambda _: None)

    return scan


def summarize_calls(reports):
    return [(report.call_id, report.caller, len(report.alerts), report.warning) for report in reports]


@pytest.mark.parametrize("parties", [(PROVIDER, PHONE), (PHONE, PROVIDER)], ids=["incoming", "outgoing"])
def test_only_the_outside_party_is_judged_whichever_side_dialled(parties, scan_calls):
    scam = CallRecorder(*parties, "scam").record_call({PROVIDER: SCAM, PHONE: TALK})
    friend = CallRecorder(*parties, "friend", port=20_000).record_call({PROVIDER: TALK, PHONE: SCAM})
    reports = scan_calls(scam, friend)
    assert summarize_calls(reports) == [("scam", "+15550100", 1, None), ("friend", "+15550100", 0, None)]
    assert reports[0].duration_s == pytest.approx(13.2)


@pytest.mark.parametrize(
    ("hosts", "options"),
    [((PROVIDER, PHONE), {"tcp": True}), ((PROVIDER, PHONE), {"vlan": 7}), (("2001:db8::5", "fd00::20"), {})],
)
def test_tcp_compact_headers_vlans_and_ipv6(hosts, options, scan_calls):
    (report,) = scan_calls(CallRecorder(*hosts, **options).record_call({hosts[0]: SCAM}))
    assert (report.call_id, len(report.alerts), report.warning) == ("call-1", 1, None)


def test_calls_that_share_the_receiving_port_are_told_apart_by_the_sending_one(scan_calls):
    scam, friend = CallRecorder(call_id="scam"), CallRecorder(call_id="friend", port=20_000)
    friend.ports[PHONE] = scam.ports[PHONE]
    reports = scan_calls(scam.record_call({PROVIDER: SCAM}), friend.record_call({PROVIDER: TALK}))
    assert summarize_calls(reports) == [("scam", "+15550100", 1, None), ("friend", "+15550100", 0, None)]


def test_a_fragmented_invite_is_reassembled(scan_calls):
    recorder = CallRecorder().record_call({PROVIDER: SCAM})
    packet = dpkt.ethernet.Ethernet(recorder.frames.pop(0)[1]).data
    for offset, data in ((0, bytes(packet.data)[:64]), (8, bytes(packet.data)[64:])):
        fragment = dpkt.ip.IP(src=packet.src, dst=packet.dst, p=17, data=data, offset=offset, mf=int(not offset))
        recorder.frames.insert(0, (0, bytes(12) + b"\x08\0" + bytes(fragment)))
    assert summarize_calls(scan_calls(recorder)) == [("call-1", "+15550100", 1, None)]


def test_on_one_network_both_parties_are_judged_unless_the_phone_is_known(scan_calls):
    def record_call(*, registers):
        recorder = CallRecorder("192.168.1.1", PHONE)
        if registers:
            recorder.send_sip("192.168.1.1", "REGISTER", 200)
        return recorder.record_call({"192.168.1.1": TALK, PHONE: SCAM})

    assert summarize_calls(scan_calls(record_call(registers=False))) == [("call-1", NUMBERS[PHONE], 1, None)]
    assert summarize_calls(scan_calls(record_call(registers=True))) == [("call-1", "100", 0, None)]
    assert summarize_calls(scan_calls(record_call(registers=False), local_phones=[PHONE])) == [
        ("call-1", "100", 0, None)
    ]


def test_early_media_hold_a_reinvite_and_a_missing_bye_are_one_call(scan_calls):
    recorder = CallRecorder(PHONE, PROVIDER)
    recorder.send_sip(PHONE, "INVITE", sdp=build_sdp(PHONE, 10_000))
    recorder.send_sip(PROVIDER, "INVITE", 407)
    recorder.send_invite(status=183, sequence=2)
    recorder.send_audio({PROVIDER: TALK[:100]})
    recorder.send_sip(PROVIDER, "INVITE", 200, sequence=2)
    recorder.send_invite(PROVIDER, attributes="a=inactive\r\n")
    for _ in range(60):
        recorder.time_s += 10
        recorder.frames.append((recorder.time_s, build_frame((PHONE, 53), (PROVIDER, 53), b"other traffic")))
    recorder.ports = {PHONE: 30_000, PROVIDER: 30_002}
    recorder.send_invite(PROVIDER, sequence=2)
    recorder.send_audio({PROVIDER: encode_frames(SYNTHETIC, "g722")})
    (report,) = scan_calls(recorder)
    assert (report.caller, report.duration_s) == ("+15550100", pytest.approx(615.2, abs=0.1))
    assert 602 < report.alerts[0] < 615


def test_a_call_whose_signalling_is_missing_or_ends_early_is_still_judged(scan_calls):
    recorder = CallRecorder().record_call({PROVIDER: TALK[:100]})
    recorder.send_audio({PROVIDER: SCAM, PHONE: SCAM})
    assert [(report.caller, len(report.alerts)) for report in scan_calls(recorder)] == [("+15550100", 0), (None, 1)]


@pytest.mark.parametrize(
    ("sdp_options", "frame", "cause"),
    [
        ({"profile": "RTP/SAVP"}, (0, bytes(170)), "encrypted"),
        (None, (0, bytes(170)), "encrypted"),
        ({"attributes": "a=rtpmap:96 EVS/16000\r\n"}, (96, bytes(60)), "codec (evs)"),
    ],
)
def test_an_encrypted_or_undecodable_call_is_reported_as_not_judged(sdp_options, frame, cause, tmp_path):
    recorder = CallRecorder()
    if sdp_options:
        recorder.send_invite(**sdp_options)
    recorder.send_audio({PROVIDER: [frame] * 200})
    path = save_capture(tmp_path / "call.pcap", recorder)
    assert run_vishwatch("scan", path).stdout.splitlines()[0].endswith(": not judged")
    messages = parse_json_lines(run_vishwatch("run", "--json", "--input", path).stdout)
    (ended,) = (message for message in messages if message.get("event") == "ended")
    assert (ended["verdict"], cause in ended["warning"]) == ("uncertain", True)
    assert messages[-2]["inputs"] == {str(path): "undecodable"}


@pytest.mark.parametrize("name", ["calls.pcap", "calls.pcapng"])
def test_run_reads_a_capture_from_stdin_and_stores_every_call(name, tmp_path, state_directory):
    calls = [
        CallRecorder(call_id=name, port=port).record_call({PROVIDER: frames})
        for name, port, frames in (("scam", 2, SCAM), ("friend", 6, TALK))
    ]
    result = run_vishwatch(
        "run", "--json", "--input", "-", input=save_capture(tmp_path / name, *calls).read_bytes(), text=False
    )
    alerts = [message for message in parse_json_lines(result.stdout) if message["type"] == "alert"]
    assert [(alert["call_id"], alert["caller"]) for alert in alerts] == [("scam", "+15550100")]
    assert [alert["offset_s"] for alert in alerts] == pytest.approx(scan_file(tmp_path / name).alerts)
    assert [item["call_id"] for item in read_stored(state_directory) if item.get("event") == "ended"] == [
        "friend",
        "scam",
    ]


def test_calls_past_the_limit_are_counted_and_those_in_progress_go_on(tmp_path):
    calls = [CallRecorder(call_id=str(port), port=port).record_call({PROVIDER: SCAM}) for port in (10, 20, 30)]
    result = run_vishwatch("run", "--json", "--max-calls", 2, "--input", save_capture(tmp_path / "a.pcap", *calls))
    *messages, state, stats = parse_json_lines(result.stdout)
    assert [message["call_id"] for message in messages if message["type"] == "alert"] == ["10", "20"]
    assert (stats["refusals"], state["microphone"], [*state["inputs"].values()]) == (1, "busy", ["overloaded"])


def test_a_call_id_stays_text(tmp_path):
    path = save_capture(tmp_path / "a.pcap", CallRecorder(call_id="=1+1\x1b[2J").record_call({PROVIDER: TALK[:100]}))
    (row,) = csv.DictReader(run_vishwatch("scan", "--csv", path).stdout.splitlines())
    assert (row["call_id"], row["caller"]) == ("'=1+1\\x1b[2J", "'+15550100")
    assert "\x1b" not in run_vishwatch("scan", path).stdout


@pytest.mark.parametrize("name", ["a.pcap", "a.pcapng"])
def test_a_truncated_capture_has_a_warning_and_a_fuzzed_one_no_traceback(name, tmp_path, cnn):
    original = save_capture(
        path := tmp_path / name, CallRecorder(tcp=True).record_call({PROVIDER: TALK[:8]})
    ).read_bytes()
    path.write_bytes(original[:-500])
    assert "truncated" in scan_file(path, cnn).warning
    rng, outcomes = random.Random(0), set()
    for _ in range(400):
        data = bytearray(original)
        for _ in range(rng.choice([1, 3, 30])):
            data[rng.randrange(12, len(data))] = rng.randrange(256)
        path.write_bytes(data)
        try:
            outcomes.add(type(scan_file(path, cnn)).__name__)
        except VishwatchError:
            outcomes.add("error")
    assert outcomes == {"Report", "error"}
