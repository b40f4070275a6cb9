"""HTTP requests to a URL that is a secret: no error message has more of it than the host."""

import base64
import contextlib
import email.utils
import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import quote, unquote, urlsplit

from vishwatch.bundle import VERSION
from vishwatch.errors import UsageError, VishwatchError

TIMEOUT_S = 10.0
_MAX_RETRY_AFTER_S = 3_600.0


class DeliveryError(VishwatchError):
    def __init__(self, message: str, *, is_rejection: bool = False, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.is_rejection, self.retry_after_s = is_rejection, retry_after_s


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would lose its body, and could take the credentials to a host that the user did not name."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class HttpEndpoint:
    def __init__(self, url: str, setting_name: str) -> None:
        try:
            parts = urlsplit(url)
            host = parts.hostname or ""
            if parts.scheme not in ("http", "https") or len(host.split()) != 1 or parts.port == 0:
                raise ValueError
            host.encode("idna")
        except ValueError:
            raise UsageError(f"a URL in {setting_name} is not valid: write https://HOST/PATH") from None
        self._host, self._headers = parts.netloc.rpartition("@")[2], {"User-Agent": f"vishwatch/{VERSION}"}
        path, query = (quote(text, safe="%/:=&?~+!$,;'@()*[]") for text in (parts.path, parts.query))
        self._url = parts._replace(netloc=self._host, path=path, query=query, fragment="").geturl()
        if parts.username or parts.password:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send_request(self, body: bytes | None = None, headers: Mapping[str, str] = {}) -> None:
        """POST `body`, or without one, GET."""
        try:
            self._opener.open(
                urllib.request.Request(self._url, body, {**self._headers, **headers}), None, TIMEOUT_S
            ).close()
        except urllib.error.HTTPError as error:
            error.close()
            is_rate_limit = error.code == HTTPStatus.TOO_MANY_REQUESTS or "Retry-After" in error.headers
            retry_after_s = _parse_retry_after(error.headers.get("Retry-After", "")) if is_rate_limit else None
            message = f"{self._host} answered {error.code} {http.client.responses.get(error.code, '')}".strip()
            raise DeliveryError(message, is_rejection=not is_rate_limit, retry_after_s=retry_after_s) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            text = (cause.strerror or str(cause)) if isinstance(cause, OSError) else "its answer is not HTTP"
            raise DeliveryError(f"{self._host} cannot be reached ({text})") from None


def _parse_retry_after(text: str) -> float:
    delay_s = 0.0
    with contextlib.suppress(ValueError, OverflowError):
        delay_s = float(text) if text.isdecimal() else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    return min(delay_s, _MAX_RETRY_AFTER_S)
