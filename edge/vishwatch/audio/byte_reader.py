"""Sequential reads with lookahead, for input that cannot seek."""

import os
from collections.abc import Iterator
from typing import Self

READ_BYTES = 1 << 16


class ByteReader:
    """A read-only file object over an iterator of non-empty blocks."""

    def __init__(self, blocks: Iterator[bytes], descriptor: int | None = None) -> None:
        self.descriptor = descriptor
        self._blocks, self._buffer = blocks, bytearray()

    @classmethod
    def from_descriptor(cls, descriptor: int) -> Self:
        return cls(iter(lambda: os.read(descriptor, READ_BYTES), b""), descriptor)

    def peek(self, size: int, start: int = 0) -> bytes:
        """Wait for `size` bytes or EOF, and return those from `start` on without consuming any."""
        while len(self._buffer) < size and (block := next(self._blocks, b"")):
            self._buffer += block
        return bytes(self._buffer[start:size])

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes as soon as one is available, or none at EOF."""
        self.peek(min(size, 1))
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_exactly(self, size: int) -> bytes:
        """Return `size` bytes, or fewer at EOF."""
        self.peek(size)
        return self.read(size)
