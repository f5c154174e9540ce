"""Take samples until a figure is precise enough, or more would cost more than they tell."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from statistics import median
from typing import TypeVar

from bench.engine.messages import Sample
from bench.records.point import Rate, spread_of

TARGET_ERROR = 0.02
LEAST_SPENT_S = 0.5
NOISY_BUDGET_S = 5.0
LONG_S = 30.0
MOST_SAMPLES = 10
# A first sample pays for first use of a depth. On the CPU, that shows as time in the kernel, once
# the sample outlasts that clock's tick. A device's share cannot be seen, so it gets a wide berth.
MOST_KERNEL_SHARE = 0.05
CPU_WARM_UP_S = 0.1
DEVICE_WARM_UP_S = 2.0

S = TypeVar("S", bound=Sample)


def is_enough(samples_s: Sequence[float], wanted: int | None, noise: float | None) -> bool:
    """`noise` is the spread expected of one-second samples. Longer ones average more of it out."""
    taken, spent_s = len(samples_s), sum(samples_s)
    if wanted:
        return taken >= wanted
    # Three samples let the median throw one out.
    if spent_s >= LONG_S or taken >= MOST_SAMPLES or (taken >= 3 and spent_s >= NOISY_BUDGET_S):
        return True
    if spent_s < LEAST_SPENT_S:
        return False
    if taken == 1:
        return noise is not None and noise / math.sqrt(spent_s) <= TARGET_ERROR
    return spread_of(samples_s) / math.sqrt(taken) <= TARGET_ERROR


class Noise:
    """What one process's repeated figures say of how far a lone sample can be trusted."""

    def __init__(self) -> None:
        self._spreads: list[float] = []
        self._noises: list[float] = []

    @property
    def in_one_second(self) -> float | None:
        return median(self._noises) if self._noises else None

    def weigh(self, rate: Rate, sample_s: float) -> Rate:
        """Learn from a repeated figure, or give a lone one its estimated spread."""
        if rate.spread is None:
            return rate.but(estimated_spread=median(self._spreads)) if self._spreads else rate
        self._spreads.append(rate.spread)
        self._noises.append(rate.spread * math.sqrt(sample_s))
        return rate


class Sampling:
    """One worker's sampling."""

    def __init__(self, wanted: int | None, on_device: bool) -> None:
        self._wanted = wanted
        self._warm_up_s = DEVICE_WARM_UP_S if on_device else CPU_WARM_UP_S
        self._noise = Noise()

    def rate(self, take: Callable[[int], S]) -> tuple[Rate, S]:
        """The rate from `take(0)`, `take(1)` and so on, and that first sample, kept or not."""
        first, numbers = take(0), count(1)
        samples_s = [] if self._was_warm_up(first) else [first.seconds]
        while not is_enough(samples_s, self._wanted, self._noise.in_one_second):
            samples_s.append(take(next(numbers)).seconds)
        rate = Rate(tokens=first.tokens, samples_s=tuple(round(s, 7) for s in samples_s))
        return self._noise.weigh(rate, rate.median_s), first

    def _was_warm_up(self, first: Sample) -> bool:
        in_kernel = first.kernel_s > MOST_KERNEL_SHARE * first.seconds
        return first.seconds < self._warm_up_s or (in_kernel and first.seconds < LONG_S)


def expected_seconds(sample_s: float, wanted: int | None, on_device: bool) -> float:
    """How long one figure takes on a steady machine, with a first sample that is thrown away."""
    samples_s: list[float] = []
    while not is_enough(samples_s, wanted, noise=0):
        samples_s.append(sample_s)
    warms_up = sample_s < (DEVICE_WARM_UP_S if on_device else LEAST_SPENT_S)
    return sum(samples_s) + (sample_s if warms_up else 0)
