"""Stretch saved blocks of llama.cpp's sequence state (format 4) to any depth.

The layout follows `state_write` in llama-kv-cache.cpp. A state is a header, the full-attention
cache, and then the partial state: sliding-window and recurrent data. That tail does not grow with
depth, so it is kept byte for byte.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bench.engine.messages import CopyError

HEADER_BYTES = 8
FILE_HEADER = struct.pack("=III", 0x67677371, 4, 0)  # "ggsq", the version, no prompt tokens
# Position, sequence count and sequence; M-RoPE puts x, y and the token before the sequence.
CELL_WIDTHS = (3, 6)
CHUNK_BYTES = 4 * 2**20
# A context's first tokens draw much attention. Repeated, they would drown out the real text.
SINK_CELLS = 4


@dataclass(frozen=True)
class Strip:
    """Bytes that stand once, then one equal-sized entry for each cell."""

    prefix: memoryview
    entries: memoryview


@dataclass(frozen=True)
class Block:
    """The state of a context that holds a few neighbouring positions."""

    cells: NDArray[np.int32]
    strips: list[Strip]
    tail: memoryview

    def entry_bytes(self, strip: Strip) -> int:
        return len(strip.entries) // len(self.cells)


@dataclass(frozen=True)
class Stretched:
    """A state of `depth` positions: `filler`'s entries over and over, then `last` as it is."""

    filler: Block
    last: Block
    depth: int

    @property
    def size_bytes(self) -> int:
        """Without any header."""
        last = self.last
        if not last.strips:
            return len(last.tail)
        per_cell = last.cells.strides[0] + sum(map(last.entry_bytes, last.strips))
        once = 8 + sum(len(strip.prefix) for strip in last.strips) + len(last.tail)
        return once + self.depth * per_cell

    def file_pieces(self) -> Iterator[bytes | memoryview]:
        yield FILE_HEADER
        if self.last.strips:
            yield struct.pack("=II", 1, self.depth)
            yield self._renumbered_cells().tobytes()
            for filler, last in zip(self.filler.strips, self.last.strips, strict=True):
                entry_bytes = self.last.entry_bytes(last)
                yield last.prefix
                size = entry_bytes * (self.depth - len(self.last.cells))
                yield from _repeated(filler.entries[entry_bytes * SINK_CELLS :], size)
                yield last.entries
        yield self.last.tail

    def _renumbered_cells(self) -> NDArray[np.int32]:
        known, positions = self.last.cells, np.arange(self.depth, dtype=np.int32)
        cells = known[(positions - self.depth) % len(known)]
        for column in (0, 2, 3) if known.shape[1] == 6 else (0,):
            if np.array_equal(known[:, column], known[:, 0]):
                cells[:, column] = positions
        return cells


def _repeated(pattern: memoryview, size: int) -> Iterator[memoryview]:
    if size:
        chunk = memoryview(bytes(pattern) * (1 + min(size, CHUNK_BYTES) // len(pattern)))
        for done in range(0, size, len(chunk)):
            yield chunk[: size - done]


def parse_block(full: memoryview, partial: memoryview, tokens: int, depth: int) -> Block:
    """Take apart the state of the last `tokens` positions before `depth`, or raise CopyError."""
    tail = partial[HEADER_BYTES:]
    split = len(full) - len(tail)
    if split < HEADER_BYTES or not np.array_equal(full[split:], tail):
        raise CopyError("the partial state is not the end of the full state")
    if split == HEADER_BYTES:
        return Block(np.empty((0, 3), np.int32), [], tail)
    reader = _Reader(full[HEADER_BYTES:split])
    if reader.unpack("=II") != (1, tokens):
        raise CopyError("the cache does not hold one cell for each token")
    cells = _read_cells(reader, np.arange(depth - tokens, depth))
    strips = list(_read_strips(reader, tokens))
    if reader.rest:
        raise CopyError("the state holds more than one attention cache")
    return Block(cells, strips, tail)


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise CopyError("the state ends before its layout does")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))


def _read_cells(reader: _Reader, positions: NDArray[np.int_]) -> NDArray[np.int32]:
    for width in CELL_WIDTHS:
        if (size := 4 * width * len(positions)) <= len(reader.rest):
            cells = np.frombuffer(reader.rest[:size], np.int32).reshape(-1, width)
            if np.array_equal(cells[:, 0], positions) and (cells[:, 1] == 1).all():
                reader.take(size)
                return cells
    raise CopyError("the cache's cell records have an unknown form")


def _read_strips(reader: _Reader, tokens: int) -> Iterator[Strip]:
    nothing = reader.take(0)

    def row_per_cell() -> Strip:
        prefix = reader.take(12)
        _, row_bytes = struct.unpack("=iQ", prefix)
        return Strip(prefix, reader.take(row_bytes * tokens))

    prefix = reader.take(16)
    values_transposed, layers, _, _ = struct.unpack("=IIII", prefix)
    yield Strip(prefix, nothing)
    for _ in range(layers):
        yield row_per_cell()
    for _ in range(layers if reader.rest else 0):  # MLA stores no values.
        if values_transposed:
            prefix = reader.take(12)
            _, element_bytes, rows = struct.unpack("=iII", prefix)
            if not element_bytes:
                raise CopyError("the cache's values have an unknown form")
            yield Strip(prefix, nothing)
            for _ in range(rows):
                yield Strip(nothing, reader.take(element_bytes * tokens))
        else:
            yield row_per_cell()
