"""The figures that are gated, and the scale on which each is judged."""

import math
from dataclasses import dataclass

from bench.records.comparison import MetricName
from bench.records.units import MIB


@dataclass(frozen=True, eq=False)
class Metric:
    name: MetricName
    worse: int
    """The sign of a change for the worse."""
    assumed_noise: float
    """Between processes, where there are too few to measure it."""
    least_change: float = 0
    """In its own unit. Less never matters, however small the figure is."""
    timed: bool = False
    is_share: bool = False
    """A share may be 0, so it is judged by differences. The rest are judged by ratios."""

    def level(self, value: float) -> float:
        return value if self.is_share else math.log(value)

    def value(self, level: float) -> float:
        return level if self.is_share else math.exp(level)

    def change(self, shift: float) -> float:
        return shift if self.is_share else math.expm1(shift)

    def limit(self, threshold: float, before: float) -> float:
        """How far the level must move to matter."""
        if self.is_share:
            return threshold
        return abs(math.log1p(self.worse * max(threshold, self.least_change / before)))


PREFILL = Metric("prefill", -1, 0.05, timed=True)
DECODE = Metric("decode", -1, 0.05, timed=True)
VRAM = Metric("vram", 1, 0.01, 64 * MIB)
RAM = Metric("ram", 1, 0.01, 64 * MIB)
# The same arithmetic gives the same loss, and other kernels round differently.
LOSS = Metric("loss", 1, 0, 0.1)
# Each conversation has fresh text, so its token counts vary a little.
HIT_RATE = Metric("hit_rate", -1, 0.005, is_share=True)
INFERRED_HIT_RATE = Metric("hit_rate", -1, 0.025, is_share=True)
