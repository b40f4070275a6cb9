"""Real servers and real programs for the tests, all on loopback and in temporary directories."""

import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the speech corpus in ../shared is not here")


def wait_until(condition, timeout_s=20):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"timed out after {timeout_s} s"
        time.sleep(0.01)
    return result


class MessageLog(list):
    """Pairs of a kind and a payload, in the order of their arrival."""

    def get_payloads(self, kind):
        return [payload for message_kind, payload in self.copy() if message_kind == kind]

    def wait_for(self, kind, timeout_s=20, **fields):
        """Until the latest message of a kind has these fields."""
        return wait_until(
            lambda: (latest := self.get_payloads(kind)[-1:]) and fields.items() <= latest[0].items() and latest,
            timeout_s,
        )[0]
