"""The unit in which decoders return audio."""

from typing import NamedTuple

from vishwatch.core.spectrum import Floats

LIVE_CHUNK_S = 0.5  # Divides every window and hop, so a window is complete when its last chunk arrives.


class Chunk(NamedTuple):
    samples: Floats  # [sample, channel], full scale at 1.
    rate_hz: int
    gap_s: float = 0.0  # Audio that was lost immediately before these samples.

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz
