"""Take samples until a figure is precise enough, or more would cost more than they tell."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from statistics import fmean, stdev
from typing import TypeVar

from bench.engine.messages import Timing
from bench.records.point import Rate

TARGET_ERROR = 0.01
LEAST_QUICK_SAMPLES = 3
MOST_SAMPLES = 20
BUDGET_S = 1.5
LONG_SAMPLE_S = 30.0
# The one-off costs of a new context or depth are milliseconds, and show only in short samples.
WARM_UP_BELOW_S = 0.25

T = TypeVar("T", bound=Timing)


def is_enough(samples_s: Sequence[float], wanted: int | None) -> bool:
    taken, spent_s = len(samples_s), sum(samples_s)
    if wanted:
        return taken >= wanted
    if taken < 2:
        return spent_s >= LONG_SAMPLE_S
    if spent_s >= BUDGET_S or taken >= MOST_SAMPLES:
        return True
    error = stdev(samples_s) / fmean(samples_s) / math.sqrt(taken)
    return taken >= LEAST_QUICK_SAMPLES and error <= TARGET_ERROR


def sample(take: Callable[[int], T], wanted: int | None) -> tuple[Rate, T]:
    """The rate from `take(0)`, `take(1)` and so on, and the first timing, even if only a warm-up."""
    first = take(0)
    samples_s = [first.seconds] if first.seconds >= WARM_UP_BELOW_S else []
    numbers = count(1)
    while not is_enough(samples_s, wanted):
        samples_s.append(take(next(numbers)).seconds)
    return Rate(tokens=first.tokens, samples_s=tuple(round(s, 7) for s in samples_s)), first


def expected_seconds(sample_s: float, wanted: int | None) -> float:
    """How long `sample` takes on a steady machine."""
    samples_s: list[float] = []
    while not is_enough(samples_s, wanted):
        samples_s.append(sample_s)
    return sum(samples_s) + (sample_s if sample_s < WARM_UP_BELOW_S else 0)
