"""The password check, its rate limit, and sessions."""

import hashlib
import secrets
import time
from collections import deque

SESSION_LIFETIME_S = 30 * 86_400
FAILURE_WINDOW_S = 300
MAX_SESSIONS = 32
MAX_FAILURES_PER_ADDRESS = 5
MAX_FAILURES = 30  # From all addresses, since one host can have many.


def _compute_digest(secret: str) -> bytes:
    """Comparing digests reveals nothing of a secret through timing."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).digest()


class Authenticator:
    """The rate limit applies only to logins, so failed attempts never affect an existing session."""

    def __init__(self, password: str) -> None:
        self._password_digest = _compute_digest(password)
        self._failures: deque[tuple[float, str]] = deque(maxlen=MAX_FAILURES)  # Monotonic time and address.
        self._session_expiries_s: dict[bytes, float] = {}  # By the token's digest, oldest first.

    def is_rate_limited(self, address: str) -> bool:
        cutoff_s = time.monotonic() - FAILURE_WINDOW_S
        addresses = [origin for failed_at_s, origin in self._failures if failed_at_s > cutoff_s]
        return len(addresses) >= MAX_FAILURES or addresses.count(address) >= MAX_FAILURES_PER_ADDRESS

    def create_session(self, password: str, address: str) -> str | None:
        """Return its token, or None if `password` is wrong."""
        if not secrets.compare_digest(_compute_digest(password), self._password_digest):
            self._failures.append((time.monotonic(), address))
            return None
        if len(self._session_expiries_s) >= MAX_SESSIONS:
            del self._session_expiries_s[next(iter(self._session_expiries_s))]
        token = secrets.token_urlsafe()
        self._session_expiries_s[_compute_digest(token)] = time.monotonic() + SESSION_LIFETIME_S
        return token

    def has_session(self, token: str) -> bool:
        return self._session_expiries_s.get(_compute_digest(token), 0) > time.monotonic()

    def delete_session(self, token: str) -> None:
        self._session_expiries_s.pop(_compute_digest(token), None)
