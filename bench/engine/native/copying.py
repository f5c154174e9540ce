"""Reach a depth by prefilling one block and repeating its cache entries."""

import numpy as np

from bench.engine.messages import CopyError, Timing
from bench.engine.native.context import PARTIAL, WHOLE, Context
from bench.engine.native.model import Tokens
from bench.engine.scratch import scratch_file
from bench.engine.state_layout import FILE_HEADER, HEADER_BYTES, parse_block


def copy_to_depth(context: Context, block: Tokens, depth: int) -> Timing:
    """Fill `context` to `depth`. Returns the block's own prefill time."""
    context.clear()
    # At the last positions, the sliding-window and recurrent state come out right as they are.
    start, step = depth - len(block), context.launch.batch_tokens
    seconds = sum(
        context.evaluate(block[done : done + step], start + done)
        for done in range(0, len(block), step)
    )
    partial = context.save(PARTIAL)
    parsed = parse_block(context.save(WHOLE), partial, len(block), depth)
    size = parsed.stretched_bytes
    with scratch_file(parsed.stretch(), size) as path:
        context.clear()
        accepted = context.restore_file(path)

    first, last = context.positions()
    if accepted != len(FILE_HEADER) + size or context.state_bytes(WHOLE) != HEADER_BYTES + size:
        raise CopyError("the engine did not take the whole copied cache")
    # With a tail, the engine reports the first position of the sliding or recurrent part.
    if last != depth - 1 or (first != 0 and not parsed.tail):
        raise CopyError(f"the copied cache holds positions {first} to {last}")
    if not np.array_equal(context.save(PARTIAL), partial):
        raise CopyError("the sliding-window or recurrent state changed in the copy")
    return Timing(len(block), seconds)
