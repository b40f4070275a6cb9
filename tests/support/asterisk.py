"""A real Asterisk on loopback. It also plays the telephone network and the phones, over SIP to itself."""

import base64
import json
import os
import socket
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from support import wait_until
from support.broker import create_certificate, find_free_port
from support.debian import unpack_packages
from support.speech import HUMAN, SYNTHETIC, encode_pcm

PASSWORD = "correct horse"
MODULES = """
    res_pjproject res_sorcery_config res_sorcery_memory res_sorcery_astdb res_timing_timerfd res_rtp_asterisk
    res_pjsip res_pjsip_session res_pjsip_pubsub res_pjsip_sdp_rtp res_pjsip_caller_id
    res_pjsip_endpoint_identifier_ip chan_pjsip func_pjsip_endpoint func_channel func_callerid func_uuid func_logic
    app_stasis res_rtp_multicast res_http_websocket res_websocket_client res_stasis res_stasis_answer
    res_stasis_playback res_stasis_recording res_stasis_snoop res_ari res_ari_model res_ari_events res_ari_channels
    res_ari_bridges res_ari_applications chan_rtp res_audiosocket chan_audiosocket app_chanspy app_originate app_dial
    app_playback pbx_config bridge_simple bridge_native_rtp bridge_softmix codec_g722 codec_ulaw codec_resample
    format_sln
"""
# The PBX's endpoint, its context, and the endpoint at the other end of its SIP link.
LINKS = [("provider", "from-pstn", "network"), ("101", "from-internal", "phone")]


def install_asterisk(directory):
    """Unpack Debian unstable's packages, since the stable releases have none. Needs no root."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirror = next(uri for uri in subprocess.check_output(query, text=True).split() if uri.endswith("/debian/"))
    sources = directory / "sources.list"
    sources.write_text(f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} sid main")
    options = {"Dir::Etc::SourceList": sources, "Dir::Etc::SourceParts": "-"}
    return unpack_packages(directory, ["asterisk", "asterisk-modules"], options)


class Asterisk:
    """An outside number that ends in an odd digit has a synthetic voice, and an even digit a human one. Extension 101
    always has a synthetic voice, so that judging the wrong party would alert. Calls last until `hang_up_calls`."""

    def __init__(self, root, directory):
        self._root, self._directory = root, directory
        self._library_directory = next(root.glob("usr/lib/*-linux-gnu"))
        self._run_directory = tempfile.TemporaryDirectory()  # A socket's path must be short.
        self.http_port, self.https_port, self.audiosocket_port = (find_free_port() for _ in range(3))
        self.url = f"ari://vishwatch@127.0.0.1:{self.http_port}"
        self.password_file, self.log_path = directory / "ari-password", directory / "asterisk.log"
        self.password_file.write_text(PASSWORD)
        self.certificate, self._key = create_certificate(directory, "pbx")
        for name, audio in {"human": HUMAN, "synthetic": SYNTHETIC}.items():
            (directory / f"{name}.sln16").write_bytes(encode_pcm(np.tile(audio, 20)))
        for name, text in self._build_configs().items():
            (directory / f"{name}.conf").write_text("\n".join(map(str.strip, text.splitlines())) + "\n")

    def _build_configs(self):
        directories = dict.fromkeys(("etc", "varlib", "db", "key", "spool", "log", "cache"), self._directory)
        directories |= {"mod": next(self._root.glob("usr/lib/**/asterisk/modules")), "run": self._run_directory.name}
        directories |= {"data": self._root / "usr/share/asterisk"}
        audiosocket = f"AudioSocket/127.0.0.1:{self.audiosocket_port}/${{ID}}/c(slin16)"
        return {
            "asterisk": "[directories]\n" + "\n".join(f"ast{name}dir = {path}" for name, path in directories.items()),
            "modules": "[modules]\nautoload = no\n" + "\n".join(f"load = {name}.so" for name in MODULES.split()),
            "logger": "[logfiles]\nconsole = warning,error",
            "stasis": "",
            "http": f"""[general]
                enabled = yes
                bindaddr = 127.0.0.1
                bindport = {self.http_port}
                tlsenable = yes
                tlsbindaddr = 127.0.0.1:{self.https_port}
                tlscertfile = {self.certificate}
                tlsprivatekey = {self._key}""",
            "ari": f"""[general]
                enabled = yes
                [vishwatch]
                type = user
                password = {PASSWORD}
                [viewer]
                type = user
                read_only = yes
                password = {PASSWORD}""",
            "pjsip": "\n".join(self._build_link(*link) for link in LINKS),
            "extensions": f"""[from-pstn]
                exten => 100,1,Dial(PJSIP/101)
                exten => 200,1,Set(ID=${{UUID()}})
                same => n,Originate({audiosocket},exten,vishwatch-spy,s,1,5,av(TARGET=${{CHANNEL}}))
                same => n,Dial(PJSIP/101)
                [vishwatch-spy]
                exten => s,1,ChanSpy(${{TARGET}},qoSEul)
                [from-internal]
                exten => _9X.,1,Dial(PJSIP/${{EXTEN:1}}@provider)
                [network]
                exten => _X.,1,Playback({self._directory}/${{IF($[${{EXTEN:-1}} % 2]?synthetic:human)}})
                [phone]
                exten => s,1,Playback({self._directory}/synthetic)""",
        }

    def _build_link(self, near_name, context, far_name):
        near_port, far_port = find_free_port(socket.SOCK_DGRAM), find_free_port(socket.SOCK_DGRAM)
        return self._build_endpoint(near_name, context, near_port, far_port) + self._build_endpoint(
            far_name, far_name, far_port, near_port, caller_id=far_name
        )

    def _build_endpoint(self, name, context, local_port, remote_port, caller_id=""):
        """A `caller_id` equal to `name` marks an extension, which keeps the simulated far ends from being judged."""
        return f"""
            [transport-{name}]
            type = transport
            bind = 127.0.0.1:{local_port}
            [{name}]
            type = endpoint
            transport = transport-{name}
            context = {context}
            allow = !all,g722
            aors = {name}
            {caller_id and f"callerid = far end <{caller_id}>"}
            direct_media = {"no" if caller_id else "yes"}
            media_address = 127.0.0.1
            bind_rtp_to_media_address = yes
            [{name}]
            type = aor
            contact = sip:127.0.0.1:{remote_port}
            [{name}]
            type = identify
            endpoint = {name}
            match = 127.0.0.1:{remote_port}"""

    def start(self):
        libraries = [self._library_directory, self._root / "usr/lib"]
        loader = next(self._library_directory.glob("ld-linux*"))
        self._command = [
            loader,
            "--library-path",
            os.pathsep.join(map(str, libraries)),
            self._root / "usr/sbin/asterisk",
        ]
        self._command += ["-C", self._directory / "asterisk.conf"]
        with self.log_path.open("a") as log_file:
            self.process = subprocess.Popen([*self._command, "-fn"], stdout=log_file, stderr=log_file)
        wait_until(self._is_ready, 60)

    def _is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.send_request("GET", "channels") == []
        except OSError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()
        Path(self._run_directory.name, "asterisk.ctl").unlink(missing_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._run_directory.cleanup()

    def send_request(self, method, path, **parameters):
        url = f"http://127.0.0.1:{self.http_port}/ari/{path}?{urlencode(parameters)}"
        headers = {"Authorization": "Basic " + base64.b64encode(f"vishwatch:{PASSWORD}".encode()).decode()}
        with urllib.request.urlopen(urllib.request.Request(url, method=method, headers=headers), timeout=20) as reply:
            return json.loads(reply.read() or "null")

    def list_channels(self, name_prefix):
        return [channel for channel in self.send_request("GET", "channels") if channel["name"].startswith(name_prefix)]

    def list_tap_ids(self):
        resources = self.send_request("GET", "channels") + self.send_request("GET", "bridges")
        return {resource["id"] for resource in resources if resource["id"].startswith("vishwatch-")}

    def dial_in(self, number, extension="100"):
        """Return the id of the PBX's channel to the outside party, as does `dial_out`."""
        return self._originate_call(f"PJSIP/{extension}@network", number, "network", number.lstrip("+"))

    def dial_out(self, number):
        return self._originate_call(f"PJSIP/9{number}@phone", "101", "phone", "s")

    def _originate_call(self, endpoint, caller_id, context, extension):
        def list_answered_ids():
            return {channel["id"] for channel in self.list_channels("PJSIP/provider-") if channel["state"] == "Up"}

        previous_ids = list_answered_ids()
        self.send_request(
            "POST", "channels", endpoint=endpoint, callerId=caller_id, context=context, extension=extension
        )
        return wait_until(lambda: list_answered_ids() - previous_ids).pop()

    def hang_up_calls(self):
        for channel in self.list_channels("PJSIP/network-"):
            self.send_request("DELETE", f"channels/{channel['id']}")
        wait_until(lambda: not self.list_channels("PJSIP/"))
