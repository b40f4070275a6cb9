"""The services that a `notify` URL can name."""

import json
from collections.abc import Sequence
from typing import Protocol
from urllib.parse import urlsplit

from vishwatch.errors import UsageError
from vishwatch.notify.http import DeliveryError, HttpEndpoint
from vishwatch.notify.messages import compose_notification
from vishwatch.store.outbox import StoredEvent


class Notifier(Protocol):
    merges_events: bool  # Otherwise `send_events` takes one event.

    def send_events(self, events: Sequence[StoredEvent]) -> None:
        """Raises DeliveryError."""


class _Webhook:
    merges_events = False

    def __init__(self, url: str) -> None:
        self._endpoint = HttpEndpoint(url, "notify")

    def send_events(self, events: Sequence[StoredEvent]) -> None:
        (event,) = events
        body = json.dumps({"type": event.kind, **event.payload}).encode()
        self._endpoint.send_request(body, {"Content-Type": "application/json"})


class _Ntfy:
    merges_events = True

    def __init__(self, url: str) -> None:
        self._endpoint = HttpEndpoint(http_url := "http" + url[len("ntfy") :], "notify")
        if not urlsplit(http_url).path.strip("/"):
            raise UsageError("an ntfy URL in notify has no topic: write ntfys://HOST/TOPIC")

    def send_events(self, events: Sequence[StoredEvent]) -> None:
        title, body, is_urgent = compose_notification(events)
        headers = {"Title": title, "Priority": "5" if is_urgent else "3", "Content-Type": "text/plain; charset=utf-8"}
        self._endpoint.send_request(body.encode(), headers)


class _Apprise:
    merges_events = True

    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError as error:
            raise UsageError("a URL in notify needs Apprise: install vishwatch with the extra [apprise]") from error
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise UsageError("a URL in notify is not http(s)://, ntfy(s):// or one that Apprise accepts")
        self._scheme = url.partition("://")[0]

    def send_events(self, events: Sequence[StoredEvent]) -> None:
        title, body, is_urgent = compose_notification(events)
        if not self._apprise.notify(body, title, notify_type="failure" if is_urgent else "info", body_format="text"):
            raise DeliveryError(f"Apprise could not deliver to {self._scheme}://")


def create_notifier(url: str) -> Notifier:
    scheme, separator, _ = url.lower().partition("://")
    if not separator:
        raise UsageError("a value of notify is not a URL: write ntfys://HOST/TOPIC or https://HOST/PATH")
    if scheme in ("http", "https"):
        return _Webhook(url)
    return _Ntfy(url) if scheme in ("ntfy", "ntfys") else _Apprise(url)
