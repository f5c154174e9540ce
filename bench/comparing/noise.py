"""How far a figure moves from process to process when nothing has changed."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from statistics import NormalDist

from bench.comparing.evidence import Contrast
from bench.comparing.metrics import Metric

ALPHA = 0.05
LEAST_FREEDOM = 4
# Chance gives five processes this many times the true variance about once in 300.
UNUSUAL_VARIANCE = 4


@cache
def _quantile(freedom: float, tests: int) -> float:
    """One-sided, and corrected for the number of tests."""
    if freedom == math.inf:
        return NormalDist().inv_cdf(1 - ALPHA / tests)
    from scipy.special import stdtrit  # It is slow to load, and lone processes need none.

    return float(stdtrit(freedom, 1 - ALPHA / tests))


def _scatter(contrast: Contrast) -> tuple[float, int]:
    """The sum of squares about each side's own mean, and its degrees of freedom."""
    if not (freedom := len(contrast.before) + len(contrast.after) - 2):
        return 0, 0
    sides = zip((contrast.before, contrast.after), contrast.levels, strict=True)
    return sum((level - mean) ** 2 for side, mean in sides for level in side), freedom


class Noise:
    """Pooled over the points, for each metric."""

    def __init__(self, contrasts: Iterable[Contrast]) -> None:
        self._squares: dict[Metric, float] = defaultdict(float)
        self._freedom: dict[Metric, int] = defaultdict(int)
        for contrast in contrasts:
            squares, freedom = _scatter(contrast)
            if freedom and not contrast.obstacle:
                self._squares[contrast.metric] += squares
                self._freedom[contrast.metric] += freedom

    def is_assumed(self, metric: Metric) -> bool:
        return self._freedom[metric] < LEAST_FREEDOM

    def margin(self, contrast: Contrast, tests: int, processes: int | None = None) -> float:
        """Half of the interval's width; with `processes`, had that many been measured after."""
        metric, (squares, own_freedom) = contrast.metric, _scatter(contrast)
        own = squares / own_freedom if own_freedom else 0
        share = 1 / len(contrast.before) + 1 / (processes or len(contrast.after))
        if self.is_assumed(metric):
            variance = max(own, metric.assumed_noise**2) * share + contrast.sample_variance
            return _quantile(math.inf, tests) * math.sqrt(variance)
        freedom = self._freedom[metric]
        pooled = self._squares[metric] / freedom
        if own > UNUSUAL_VARIANCE * pooled:  # Steady points must not vouch for an erratic one.
            pooled, freedom = own, own_freedom
        return _quantile(freedom, tests) * math.sqrt(pooled * share)
