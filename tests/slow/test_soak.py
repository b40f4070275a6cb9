import numpy as np
import pytest

from support.speech import CALL, HUMAN, RATE_HZ, encode_pcm

pytestmark = pytest.mark.slow


def test_memory_stays_level_through_24_hours_of_audio(broker, start):
    """Each of four rounds: two hours of unbroken talk, a scam call, and four hours of a quiet room."""
    minutes = {
        "talk": encode_pcm(np.resize(HUMAN, 60 * RATE_HZ + 123)),
        "scam": encode_pcm(np.resize(CALL, 60 * RATE_HZ + 45)),
        "room": encode_pcm(np.random.default_rng(0).normal(0, 0.002, 60 * RATE_HZ)),
    }
    daemon = start("run", "--input", "-", "--json", "--mqtt", broker.url)
    sizes_mb = []
    for kind in (["talk"] * 110 + ["scam"] * 10 + ["room"] * 240) * 4:
        daemon.write_stdin(minutes[kind])
        sizes_mb.append(daemon.read_status("VmRSS") / 1e3)
    daemon.process.stdin.close()
    assert daemon.wait_for_exit() == 0
    growth_mb = max(sizes_mb[5:]) - sizes_mb[5]
    print(f"resident after 5 minutes: {sizes_mb[5]:.1f} MB; growth in 24 hours: {growth_mb:.2f} MB")
    assert len(daemon.messages.get_payloads("alert")) >= 4
    assert growth_mb < 5
