"""Bring a context to a depth, and say what a cold prefill to there costs."""

from dataclasses import dataclass

from bench.engine.client import Engine
from bench.engine.messages import CopyError, Timing
from bench.records.launch import Fill
from bench.records.point import Rate


@dataclass(frozen=True)
class Filled:
    depth: int
    how: Fill
    prefilled: Timing
    """What was really computed: the block of a copy, or else the whole depth."""
    note: str | None = None

    def cold_prefill_s(self, at_depth: Rate, when_empty: Rate | None) -> float:
        """From an empty context to the end of one sample at this depth."""
        if self.how == "real":
            return self.prefilled.seconds + at_depth.median_s
        empty_tps = self.prefilled.tokens / self.prefilled.seconds
        if when_empty:
            empty_tps = when_empty.median_tps
        # A token's cost rises in a straight line with its depth, so the mean is that of the ends.
        return (self.depth + at_depth.tokens) * (1 / empty_tps + 1 / at_depth.median_tps) / 2


def fill_to(engine: Engine, depth: int, how: Fill) -> Filled:
    note = None
    if how == "copy" and depth > engine.block_tokens():
        try:
            return Filled(depth, "copy", engine.copy_to(depth))
        except CopyError as error:
            note = f"prefilled for real, because {error}"
    engine.clear()
    tokens, seconds = 0, 0.0
    while tokens < depth:
        batch = engine.fill_towards(depth)
        tokens, seconds = tokens + batch.tokens, seconds + batch.seconds
    return Filled(depth, "real", Timing(tokens, seconds), note)
