"""The listening socket, and the thread that serves it."""

import asyncio
import logging
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor

from aiohttp import web

from vishwatch.logs import get_rate_limited_logger

log = get_rate_limited_logger(__name__)

MAX_CONNECTIONS = 32
_BIND_RETRY_INTERVAL_S = 3.0
_HEADER_TIMEOUT_S = 10.0
_SHUTDOWN_TIMEOUT_S = 0.1
_MAX_HEADER_COUNT = 32
_MAX_HEADER_BYTES = 4_096


class WebServer:
    def __init__(self, application: web.Application, host: str, port: int) -> None:
        self._application, self._host, self._port = application, host, port
        self._stop_request = Future[None]()
        self._has_bind_error = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run_server()), name="web", daemon=True)

    @property
    def is_failing(self) -> bool:
        has_crashed = bool(self._thread.ident) and not self._thread.is_alive() and not self._stop_request.done()
        return self._has_bind_error or has_crashed

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout_s: float) -> None:
        self._stop_request.set_result(None)
        self._thread.join(timeout_s)

    async def _run_server(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))  # The service has a TasksMax.
        runner = web.AppRunner(
            self._application,
            access_log=None,
            logger=logging.Logger("aiohttp", logging.CRITICAL),  # It would log a traceback for each malformed request.
            keepalive_timeout=_HEADER_TIMEOUT_S,
            shutdown_timeout=_SHUTDOWN_TIMEOUT_S,
            max_headers=_MAX_HEADER_COUNT,
            max_field_size=_MAX_HEADER_BYTES,
            auto_decompress=False,
        )
        await runner.setup()
        assert runner.server
        stop_request = asyncio.wrap_future(self._stop_request)
        while not stop_request.done():
            if listener := await self._bind_listener(runner.server):
                await stop_request
                listener.close()
            await asyncio.wait([stop_request], timeout=_BIND_RETRY_INTERVAL_S)
        await runner.cleanup()

    async def _bind_listener(self, server: web.Server) -> asyncio.Server | None:
        def create_protocol() -> web.RequestHandler:
            _evict_connections(server)
            return server()

        try:
            listener = await asyncio.get_running_loop().create_server(
                create_protocol, self._host, self._port, backlog=MAX_CONNECTIONS
            )
        except OSError as error:
            self._has_bind_error = True
            log.error("the web page cannot listen on %s port %d, and will retry: %s", self._host, self._port, error)
            return None
        self._has_bind_error = False
        log.info("the web page listens on %s port %d", self._host, self._port)
        return listener


def _evict_connections(server: web.Server) -> None:
    """Make room for one more by aborting the oldest of the address that has most, so that no client can hold all."""
    addresses = {
        transport: (transport.get_extra_info("peername") or ("",))[0]
        for connection in server.connections
        if (transport := connection.transport)
    }
    while len(addresses) >= MAX_CONNECTIONS:
        ((top_address, _),) = Counter(addresses.values()).most_common(1)
        oldest = next(transport for transport, address in addresses.items() if address == top_address)
        oldest.abort()
        del addresses[oldest]
