"""The broker's address, and the credentials for it."""

import ssl
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from vishwatch.credentials import find_credential, read_secret
from vishwatch.errors import UsageError
from vishwatch.settings import Settings, expand_user
from vishwatch.tls import create_client_context

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    user: str = ""
    password: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """No message repeats the URL, in case it contains a secret."""
        try:
            url = urlsplit(settings.mqtt)
            if url.password is not None:
                raise UsageError(
                    "the broker's URL holds a password, which other users could see:"
                    " move it to --mqtt-password-file or VISHWATCH_MQTT_PASSWORD"
                )
            default_port = _DEFAULT_PORTS[url.scheme]
            host, port = url.hostname or "", default_port if url.port is None else url.port
            if not port or len(host.split()) != 1 or url.path.strip("/") or url.query:
                raise ValueError
            host.encode("idna")
        except (ValueError, KeyError):
            raise UsageError("the broker's URL is not valid: write mqtt://[user@]host[:port], or mqtts://") from None
        user, password = unquote(url.username or ""), settings.mqtt_password
        if (password or settings.mqtt_password_file) and not user:
            raise UsageError("a password is set, but the broker's URL has no user: write mqtt://user@host")
        if url.scheme == "mqtt" and (settings.mqtt_ca_file or settings.mqtt_cert_file or settings.mqtt_key_file):
            raise UsageError("a certificate is set, but mqtt:// is not encrypted: write mqtts://")
        if user and not password:
            password = read_secret(find_credential(settings, settings.mqtt_password_file, "mqtt-password"))
        return cls(host, port, user, password, _create_tls_context(settings) if url.scheme == "mqtts" else None)


def _create_tls_context(settings: Settings) -> ssl.SSLContext:
    if settings.mqtt_key_file and not settings.mqtt_cert_file:
        raise UsageError("a private key is set without its certificate: set --mqtt-cert-file too")
    subject = settings.mqtt_ca_file
    try:
        context = create_client_context(expand_user(subject) if subject else None)
        if settings.mqtt_cert_file:
            subject = f"{settings.mqtt_cert_file} or its key"
            key_path = find_credential(settings, settings.mqtt_key_file, "mqtt-key.pem")
            # With a password given, an encrypted key is an error and not a prompt.
            context.load_cert_chain(expand_user(settings.mqtt_cert_file), key_path, password="")
    except OSError as error:
        raise UsageError(f"{subject} cannot be used for TLS ({error.strerror}): give readable, plain PEM") from None
    return context
