"""The TLS context for a server that the user runs."""

import ssl
from pathlib import Path


def create_client_context(ca_path: Path | None) -> ssl.SSLContext:
    """Trust `ca_path`, or with None the system's authorities. The chain and the name are verified."""
    context = ssl.create_default_context(cafile=ca_path)
    # Python 3.13 added this flag. It rejects a CA without key usage, as mosquitto-tls(7) and ast_tls_cert make.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
