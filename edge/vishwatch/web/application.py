"""Routing, the login, and the checks that every request passes."""

import asyncio
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from vishwatch.errors import VishwatchError
from vishwatch.logs import get_rate_limited_logger
from vishwatch.web.api import Api, read_json_field
from vishwatch.web.authentication import FAILURE_WINDOW_S, SESSION_LIFETIME_S, Authenticator

log = get_rate_limited_logger(__name__)

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LOGIN_PATH = "/api/login"
_MAX_BODY_BYTES = 16_384
_REQUEST_TIMEOUT_S = 10.0
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "vishwatch",
}


def create_application(api: Api, authenticator: Authenticator, port: int) -> web.Application:
    cookie_name = f"vishwatch_{port}"  # A host's ports share their cookies, and it may run several nodes.

    @web.middleware
    async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        needs_session = request.path.startswith("/api/") and request.path != _LOGIN_PATH
        if needs_session and not authenticator.has_session(request.cookies.get(cookie_name, "")):
            raise web.HTTPUnauthorized(text="a login is required")
        if request.method not in ("GET", "HEAD"):
            _require_same_origin(request)
        return await handler(request)

    async def log_in(request: web.Request) -> web.Response:
        password, address = await read_json_field(request, "password", str), request.remote or ""
        # No await follows, so concurrent attempts cannot all pass the check before one is counted.
        if authenticator.is_rate_limited(address):
            log.warning("the web page refuses logins after too many wrong passwords")
            raise web.HTTPTooManyRequests(text="too many failed logins", headers={"Retry-After": f"{FAILURE_WINDOW_S}"})
        if not (token := authenticator.create_session(password, address)):
            raise web.HTTPUnauthorized(text="the password is wrong")
        response = web.json_response({})
        response.set_cookie(cookie_name, token, max_age=SESSION_LIFETIME_S, httponly=True, samesite="Strict")
        return response

    async def log_out(request: web.Request) -> web.Response:
        authenticator.delete_session(request.cookies[cookie_name])
        response = web.json_response({})
        response.del_cookie(cookie_name)
        return response

    application = web.Application(middlewares=[_finalize_response, authorize_request], client_max_size=_MAX_BODY_BYTES)
    application.add_routes([web.post(_LOGIN_PATH, log_in), web.post("/api/logout", log_out), *api.list_routes()])
    application.add_routes(
        _create_file_route(path) for path in _STATIC_DIRECTORY.iterdir() if path.suffix in _CONTENT_TYPES
    )
    return application


def _require_same_origin(request: web.Request) -> None:
    """Another origin can send JSON only after a CORS preflight, which is never granted."""
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != request.host:
        raise web.HTTPForbidden(text="the Origin header must match the Host header")
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="the Content-Type must be application/json")


def _create_file_route(path: Path) -> web.RouteDef:
    """The file is read once, so that the page matches the running daemon during an upgrade."""
    body = path.read_bytes()

    async def send_file(_request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=_CONTENT_TYPES[path.suffix], charset="utf-8")

    return web.get("/" + path.name.removesuffix("index.html"), send_file)


@web.middleware
async def _finalize_response(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        async with asyncio.timeout(_REQUEST_TIMEOUT_S):
            response = await handler(request)
    except web.HTTPException as error:
        response = web.Response(status=error.status, body=error.body, headers=error.headers)
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        response = web.Response(status=408, text="the request was not completed")
    except VishwatchError as error:
        response = web.Response(status=503, text=str(error))
    except Exception:
        log.exception("a request to the web page failed")
        response = web.Response(status=500, text="internal error")
    response.headers.update(_RESPONSE_HEADERS)
    response.force_close()  # Without keep-alive a client cannot fill memory with pipelined requests.
    return response
