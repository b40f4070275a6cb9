"""The part of ARI that the source uses, with the status codes of a real Asterisk."""

import asyncio
import base64
import socket
import threading

from aiohttp import web

PASSWORD = "pä55:word"


class FakeAri:
    """Its state belongs to the server's thread. Tests replace or remove whole entries, and iterate over copies."""

    def __init__(self, tls_context=None):
        self.channels, self.bridges, self.variables, self.websockets = {}, {}, {}, {}
        self.snooped_ids, self.media = {}, {}  # By the id of the snoop channel, and of the media channel.
        self.poll_count, self.failing_paths, self.is_read_only = 0, set(), False
        self._loop, self._tls_context = asyncio.new_event_loop(), tls_context
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run_coroutine(self._start_server())
        return self

    def __exit__(self, *_):
        self.close_websockets()
        self._run_coroutine(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for sender, _destination in self.media.values():
            sender.close()

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(20)

    async def _start_server(self):
        self._runner = web.ServerRunner(web.Server(self._handle_request), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls_context).start()
        self.url = f"{'aris' if self._tls_context else 'ari'}://user@127.0.0.1:{self._runner.addresses[0][1]}"

    def add_channel(self, channel_id, name="PJSIP/provider-00000001", number="", state="Up", app_data=""):
        fields = {"id": channel_id, "name": name, "state": state, "caller": {"number": number}}
        self.channels[channel_id] = fields | {"dialplan": {"app_data": app_data}}

    def list_tap_ids(self):
        return {key for key in [*self.channels, *self.bridges] if key.startswith("vishwatch-")}

    def find_media(self, channel_id):
        """Return the socket and the destination of each bridged tap on a channel."""
        members = [bridge["channels"] for bridge in [*self.bridges.values()] if bridge["channels"]]
        return [self.media[media_id] for snoop_id, media_id in members if self.snooped_ids[snoop_id] == channel_id]

    def close_websockets(self):
        for websocket in [*self.websockets.values()]:
            self._run_coroutine(websocket.close())

    def send_event(self, **event):
        for websocket in [*self.websockets.values()]:
            self._run_coroutine(websocket.send_json(event))

    async def _handle_request(self, request):
        if request.headers.get("Authorization") != "Basic " + base64.b64encode(f"user:{PASSWORD}".encode()).decode():
            return web.Response(status=401)
        if self.is_read_only and request.method != "GET":
            return web.Response(status=403)
        if request.path in self.failing_paths:
            return web.Response(status=500)
        if request.path == "/ari/events":
            websocket = web.WebSocketResponse(timeout=0.1)
            await websocket.prepare(request)
            self.websockets[request.query["app"]] = websocket
            async for _ in websocket:
                pass
            return websocket
        try:
            return web.json_response(self._call_operation(request.method, request.url.parts[2:], request.query))
        except KeyError:
            return web.Response(status=404)

    def _call_operation(self, method, path, query):
        result = None
        match method, *path:
            case "GET", collection:
                self.poll_count += collection == "channels"
                result = [*getattr(self, collection).values()]
            case "GET", "channels", _, "variable":
                result = {"value": self.variables[query["variable"]]}
            case "DELETE", collection, resource_id:
                del getattr(self, collection)[resource_id]
            case "POST", "channels", channel_id, "snoop":
                assert (query["spy"], query.get("whisper")) == ("in", None)
                self.snooped_ids[query["snoopId"]] = self.channels[channel_id]["id"]
                self.add_channel(query["snoopId"], f"Snoop/{channel_id}-00000001")
            case "POST", "channels", "externalMedia":
                result = {"channelvars": self._create_media(query["channelId"], query["external_host"])}
            case "POST", "bridges":
                self.bridges[query["bridgeId"]] = {"id": query["bridgeId"], "channels": []}
            case "POST", "bridges", bridge_id, "addChannel":
                self.bridges[bridge_id]["channels"] = query["channel"].split(",")
        return result

    def _create_media(self, channel_id, external_host):
        host, _, port = external_host.partition(":")
        sender = socket.socket(type=socket.SOCK_DGRAM)
        sender.bind(("127.0.0.2", 0))  # A PBX with two addresses.
        self.media[channel_id] = sender, (host, int(port))
        self.add_channel(channel_id, f"UnicastRTP/{external_host}-0x7f00")
        return {"UNICASTRTP_LOCAL_ADDRESS": "127.0.0.2", "UNICASTRTP_LOCAL_PORT": str(sender.getsockname()[1])}
