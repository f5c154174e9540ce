"""Reach a depth by prefilling two short blocks and repeating the cache entries of one."""

import numpy as np

from bench.engine.messages import CopyError
from bench.engine.native.context import PARTIAL, WHOLE, Context
from bench.engine.native.model import Tokens
from bench.engine.scratch import scratch_file
from bench.engine.state_layout import FILE_HEADER, HEADER_BYTES, Block, Stretched, parse_block

BLOCK_TOKENS = 32


def copy_to_depth(context: Context, far: Tokens, near: Tokens, depth: int) -> None:
    """Fill `context` with copies of `far`, followed by `near`. Raises CopyError."""
    # Keys carry their position. Made at position 0, the copies look as distant as old text does;
    # made near the depth, they would compete with the recent tokens and ruin the model's output.
    filler = _prefill_block(context, far, len(far))
    # Made at the last positions, the sliding-window and recurrent state are right as they are.
    state = Stretched(filler, _prefill_block(context, near, depth), depth)
    size = state.size_bytes
    with scratch_file(state.file_pieces(), size) as path:
        context.clear()
        accepted = context.restore_file(path)

    first, last = context.positions()
    if accepted != len(FILE_HEADER) + size or context.state_bytes(WHOLE) != HEADER_BYTES + size:
        raise CopyError("the engine did not take the whole copied cache")
    # With a tail, the engine reports the first position of the sliding or recurrent part.
    if last != depth - 1 or (first != 0 and not state.last.tail):
        raise CopyError(f"the copied cache holds positions {first} to {last}")
    if not np.array_equal(context.save(PARTIAL)[HEADER_BYTES:], state.last.tail):
        raise CopyError("the sliding-window or recurrent state changed in the copy")


def _prefill_block(context: Context, tokens: Tokens, end: int) -> Block:
    context.clear()
    start, step = end - len(tokens), context.launch.batch_tokens
    for done in range(0, len(tokens), step):
        context.evaluate(tokens[done : done + step], start + done)
    return parse_block(context.save(WHOLE), context.save(PARTIAL), len(tokens), end)
