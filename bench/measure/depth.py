"""Bring a context to a depth, and say what a cold prefill to there costs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bench.engine.client import Engine
from bench.engine.messages import CopyError, EngineError
from bench.records.launch import Fill
from bench.records.point import Rate


@dataclass(frozen=True)
class Filled:
    depth: int
    how: Fill
    prefill_s: float = 0
    note: str | None = None

    def cold_prefill_s(self, prefill_at: Mapping[int, Rate]) -> float:
        """From an empty context to the end of one sample here, given the rates by depth."""
        here = prefill_at[self.depth]
        if self.how == "real":
            return self.prefill_s + here.median_s
        # Between measured depths, a batch's cost is taken to rise in a straight line.
        depths = sorted(prefill_at)
        starts = np.arange(0, self.depth, here.tokens)
        token_s = np.interp(starts, depths, [1 / prefill_at[d].median_tps for d in depths])
        return float(token_s @ np.diff(starts, append=self.depth)) + here.median_s


def fill_to(engine: Engine, depth: int, how: Fill) -> Filled:
    note = None
    if how == "copy" and depth >= engine.least_copied_depth():
        try:
            engine.copy_to(depth)
            return Filled(depth, "copy")
        except CopyError as error:
            note = f"prefilled for real, because {error}"
        except EngineError as error:
            if not error.certain or error.status == "out_of_memory":
                raise
            note = f"prefilled for real, because the engine refused the copy ({error})"
    engine.clear()
    tokens, seconds = 0, 0.0
    while tokens < depth:
        batch = engine.fill_towards(depth)
        tokens, seconds = tokens + batch.tokens, seconds + batch.seconds
    return Filled(depth, "real", seconds, note)
