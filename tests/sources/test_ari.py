import socket
import ssl

import numpy as np
import pytest

from support import wait_until
from support.broker import create_certificate, find_free_port
from support.fake_ari import PASSWORD, FakeAri
from support.rtp import build_packet
from support.running_source import RunningSource
from vishwatch.errors import UsageError
from vishwatch.health import InputHealth
from vishwatch.settings import Settings
from vishwatch.sources import line
from vishwatch.sources.ari import calls as ari_calls
from vishwatch.sources.ari import client as ari_client
from vishwatch.sources.ari import source as ari
from vishwatch.sources.ari.tap import Tap
from vishwatch.sources.ari.url import parse_ari_url
from vishwatch.sources.base import AudioBlock, CallEnded, CallStarted


@pytest.fixture
def pbx():
    with FakeAri() as instance:
        yield instance


@pytest.fixture
def start_source(pbx, tmp_path, monkeypatch):
    monkeypatch.setattr(ari, "POLL_INTERVAL_S", 0.02)
    monkeypatch.setattr(ari, "_CLOSE_TIMEOUT_S", 20)
    monkeypatch.setattr(line, "_RETRY_INTERVAL_S", 0.05)
    started = []

    def start_ari(url=pbx.url, password=PASSWORD, node="office", **settings):
        (tmp_path / "ari-password").write_text(f"{password}\n", encoding="utf-8")
        started.append(RunningSource(url, ari_password_file=str(tmp_path / "ari-password"), node=node, **settings))
        return started[-1]

    yield start_ari
    for running in started:
        running.source.close()


def wait_for_polls(pbx, count=3):
    expected_count = pbx.poll_count + count
    wait_until(lambda: pbx.poll_count >= expected_count)


def send_level(sender, destination, level):
    """Send 0.1 s of a constant sample value."""
    for index in range(5):
        sender.sendto(build_packet(118, np.full(320, level * 2**15, ">i2").tobytes(), index, 320 * index), destination)


def test_a_call_is_tapped_from_its_answer_to_its_end(pbx, start_source):
    pbx.add_channel("pbx-1.1", number="+15550100", state="Ring")
    running = start_source()
    wait_for_polls(pbx)
    assert (running.source.check_health(), pbx.list_tap_ids()) == (InputHealth.OK, set())
    pbx.add_channel("pbx-1.1", number="+15550100")
    (media,) = wait_until(lambda: pbx.find_media("pbx-1.1"))
    wait_for_polls(pbx)
    send_level(*media, 0.25)
    (block,) = running.wait_for_items(AudioBlock)
    assert (block.rate_hz, block.duration_s, set(block.samples.flat)) == (16_000, 0.1, {0.25})
    del pbx.channels["pbx-1.1"]
    assert running.wait_for_items(CallEnded)[0].warning is None
    assert running.get_items(CallStarted) == [CallStarted(1, "pbx-1.1", "+15550100")]
    wait_until(lambda: not pbx.list_tap_ids())


def test_media_is_accepted_only_from_the_tap(pbx, start_source):
    pbx.add_channel("1")
    running = start_source()
    ((sender, destination),) = wait_until(lambda: pbx.find_media("1"))
    wait_for_polls(pbx)
    for address in [("127.0.0.3", sender.getsockname()[1]), ("127.0.0.2", 0)]:
        with socket.socket(type=socket.SOCK_DGRAM) as other:
            other.bind(address)
            send_level(other, destination, 0.5)
    send_level(sender, destination, 0.25)
    assert set(running.wait_for_items(AudioBlock)[0].samples.flat) == {0.25}
    assert running.source.refusal_count == 5


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "PJSIP/provider PJSIP/620 PJSIP/tie-trunk PJSIP/unknown IAX2/branch"),
        ("?outside=prov*,IAX2/*", "PJSIP/provider IAX2/branch"),
        ("?outside=Local/*,Snoop/*,UnicastRTP/*", "Local/100@default"),
        ("?inside=1??,PJSIP/620,tie-trunk", "PJSIP/provider PJSIP/alice PJSIP/1101 PJSIP/unknown IAX2/branch"),
        ("?outside=*&inside=[0-9]*,*-*,u*", "PJSIP/provider PJSIP/alice IAX2/branch"),
    ],
)
def test_only_outside_parties_are_judged(query, expected, pbx, start_source):
    endpoints = {
        "provider": ("from-pstn", ""),
        "620": ("from-trunk", ""),
        "tie-trunk": ("from-internal", ""),
        "101": ("from-internal", "device <101>"),
        "alice": ("internal", ""),
        "1101": ("long-distance", '"Maria" <1101>'),
    }
    for endpoint, (context, caller_id) in endpoints.items():
        pbx.variables[f"PJSIP_ENDPOINT({endpoint},context)"] = context
        pbx.variables[f"PJSIP_ENDPOINT({endpoint},callerid)"] = caller_id
    others = ["PJSIP/unknown", "IAX2/branch", "Local/100@default", "Snoop/1.1", "AudioSocket/127.0.0.1:9092"]
    for name in [*(f"PJSIP/{endpoint}" for endpoint in endpoints), *others]:
        pbx.add_channel(name, f"{name}-0000000a", number="101")  # Each claims an extension's number.
    running = start_source(pbx.url + query)
    wait_for_polls(pbx)
    assert {item.call_id for item in running.get_items(CallStarted)} == set(expected.split())
    assert sorted(pbx.snooped_ids.values()) == sorted(expected.split())


def test_the_caller_of_an_outgoing_call_is_the_dialled_number(pbx, start_source):
    pbx.variables["CHANNEL(pjsip,remote_uri)"] = "<sip:%2B15550100;npdi@provider.example;user=phone>"
    pbx.add_channel("1", number="s", app_data="(Outgoing Line)")
    assert start_source().wait_for_items(CallStarted)[0].caller == "+15550100"


def test_a_call_past_max_calls_is_counted_once_and_judged_when_there_is_capacity(pbx, start_source):
    pbx.add_channel("1")
    running = start_source(max_calls=1)
    running.wait_for_items(CallStarted)
    pbx.add_channel("2")
    wait_for_polls(pbx, 5)
    assert (running.source.refusal_count, running.source.check_health()) == (1, InputHealth.OVERLOADED)
    assert not pbx.find_media("2")
    del pbx.channels["1"]
    assert running.wait_for_items(CallStarted, 2)[1].call_id == "2"


def test_a_lost_tap_is_replaced_within_the_same_call(pbx, start_source):
    pbx.add_channel("1")
    running = start_source()
    wait_until(lambda: pbx.find_media("1"))
    lost_ids = pbx.list_tap_ids()
    del pbx.channels[next(iter(pbx.snooped_ids))]
    wait_until(lambda: not lost_ids & pbx.list_tap_ids() and pbx.find_media("1"))
    assert (len(running.get_items(CallStarted)), running.get_items(CallEnded)) == (1, [])


@pytest.mark.parametrize(("path", "cause"), [("/ari/channels/externalMedia", "HTTP 500"), ("", "firewall")])
def test_a_call_without_media_is_reported(path, cause, pbx, start_source, monkeypatch, caplog):
    monkeypatch.setattr(ari_calls, "MEDIA_TIMEOUT_S", 0.1)
    pbx.failing_paths.add(path)
    pbx.add_channel("1")
    running = start_source()
    wait_until(lambda: cause in caplog.text)
    assert running.source.check_health() is InputHealth.MISSING
    del pbx.channels["1"]
    assert running.wait_for_items(CallEnded)[0].warning == "not judged: no audio arrived from this party"
    wait_until(lambda: not pbx.list_tap_ids())


def test_it_reconnects_and_picks_up_the_call_again(pbx, start_source):
    pbx.add_channel("1")
    running = start_source()
    wait_until(lambda: pbx.find_media("1"))
    stale_ids = pbx.list_tap_ids()
    pbx.close_websockets()
    assert [item.call_id for item in running.wait_for_items(CallStarted, 2)] == ["1", "1"]
    wait_until(lambda: not stale_ids & pbx.list_tap_ids() and pbx.find_media("1"))
    assert len(pbx.websockets) == 1


def test_only_orphaned_taps_are_deleted(pbx, start_source):
    start_source().source.close()
    (application,) = pbx.websockets
    pbx.add_channel("1", "Local/1@default-00000001;1")
    kept_ids = {*Tap("vishwatch-other-0", "1").resource_ids, "vishwatch-conference"}
    for resource_id in (*kept_ids, *Tap(application, "1").resource_ids, *Tap("vishwatch-other-0", "2").resource_ids):
        pbx.bridges[resource_id] = {"id": resource_id, "channels": []}
    start_source()
    wait_for_polls(pbx)
    assert pbx.list_tap_ids() == kept_ids


@pytest.mark.parametrize("second_node", ["office", "reception"])
def test_a_second_process_leaves_the_first_alone(second_node, pbx, start_source):
    pbx.add_channel("1")
    port = find_free_port(socket.SOCK_DGRAM)
    first = start_source(url := f"{pbx.url}?media_port={port}")
    assert wait_until(lambda: pbx.find_media("1"))[0][1] == ("127.0.0.1", port)
    tap_ids = pbx.list_tap_ids()
    second = start_source(url if second_node == "office" else pbx.url, node=second_node)
    wait_until(lambda: len(pbx.find_media("1")) == 2)
    second.source.close()
    assert (pbx.list_tap_ids(), len(pbx.websockets), first.get_items(CallEnded)) == (tap_ids, 2, [])
    first.source.close()
    assert (pbx.list_tap_ids(), [*pbx.channels]) == (set(), ["1"])


def test_a_replaced_application_is_reported(pbx, start_source, caplog):
    start_source()
    wait_until(lambda: pbx.websockets)
    pbx.send_event(type="ApplicationReplaced")
    assert wait_until(lambda: "another node with the same name" in caplog.text)


def test_each_login_failure_has_its_own_status(pbx, start_source, caplog, monkeypatch):
    wrong = start_source(password="s3cret").source
    assert (wrong.check_health(), "the password" in wrong.status) == (InputHealth.MISSING, True)
    pbx.is_read_only = True
    assert "read_only" in start_source().source.status
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"ari://user@127.0.0.1:{listener.getsockname()[1]}"
        assert "Connection refused" in start_source(url).source.status
        listener.listen()
        monkeypatch.setattr(ari_client, "_TIMEOUT_S", 0.1)
        assert "did not answer" in start_source(url).source.status
    assert not any(text in caplog.text for text in ("s3cret", PASSWORD, "Traceback"))


def test_aris_verifies_the_certificate(pbx, start_source, tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate, key = create_certificate(tmp_path, "pbx")
    context.load_cert_chain(certificate, key)
    with FakeAri(context) as secure:
        url = f"{secure.url}?ca_file={certificate}"
        sources = [start_source(item).source for item in (url, secure.url, url.replace("127.0.0.1", "localhost"))]
        assert ["not trusted" in source.status for source in sources] == [False, True, True]
        assert sources[0].check_health() is InputHealth.OK
        for source in sources:
            source.close()
    assert "TLS handshake" in start_source(pbx.url.replace("ari", "aris")).source.status


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("ari://user:s3cret@pbx:8088", "must not contain a password"),
        ("ari://user:s3cret/x@pbx", "not valid"),
        ("ari://user:s3cret#@pbx", "not valid"),
        ("ari://user@pbx?api_key=user:s3cret", "takes only"),
        ("ari://user@pbx?outside=a&outside=b", "takes only"),
        ("ari://user@pbx?outside=", "takes only"),
        ("ari://pbx:8088", "not valid"),
        ("ari://user@pbx:99999", "not valid"),
        ("ari://user@pbx?media_host=0.0.0.0", "media_host"),
        ("ari://user@pbx?media_port=65536", "media_port"),
        ("ari://user@pbx?ca_file=ca.pem", "aris://"),
    ],
)
def test_an_invalid_url_is_refused_without_being_repeated(url, message):
    with pytest.raises(UsageError, match=message) as raised:
        ari.AriSource(url, Settings())
    assert "s3cret" not in str(raised.value)


def test_a_missing_password_or_certificate_is_a_usage_error(pbx, start_source, tmp_path):
    with pytest.raises(UsageError, match="ari_password_file"):
        ari.AriSource(pbx.url, Settings())
    with pytest.raises(UsageError, match="No such file"):
        start_source(f"{pbx.url.replace('ari', 'aris')}?ca_file={tmp_path}/missing.pem")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ari://user@pbx", "http://pbx:8088/ari"),
        ("ARIS://user@[::1]/ari/", "https://[::1]:8089/ari"),
        ("aris://user@pbx:443/asterisk", "https://pbx:443/asterisk/ari"),
    ],
)
def test_the_url_has_default_ports_and_may_have_a_prefix(url, expected):
    assert parse_ari_url(url).base_url == expected
