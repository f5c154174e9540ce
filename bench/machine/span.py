"""The readings of a stretch of time, and questions about them."""

from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import Any

from bench.records.telemetry import Reading

LEAST_SUSTAINED_S = 0.5


class Span(list[Reading]):
    def known(self, field: str) -> list[Any]:
        return [value for reading in self if (value := getattr(reading, field)) is not None]

    def peak(self, field: str) -> Any:
        return max(self.known(field), default=None)

    def least(self, field: str) -> Any:
        return min(self.known(field), default=None)

    def median(self, field: str) -> float | None:
        return median(values) if (values := self.known(field)) else None

    def growth(self, field: str) -> Any:
        """Of a running total. One over processes falls when a process ends."""
        totals = self.known(field)
        return sum(max(0, after - before) for before, after in pairwise(totals)) if totals else None

    def _totals(self, *counters: str) -> list[tuple[float, float]]:
        return [
            (reading.time_s, sum(values))
            for reading in self
            if None not in (values := [getattr(reading, counter) for counter in counters])
        ]

    def rate(self, *counters: str) -> float | None:
        """For each second, of running totals added up."""
        totals = self._totals(*counters)
        if len(totals) < 2 or totals[-1][0] <= totals[0][0]:
            return None
        return max(0, totals[-1][1] - totals[0][1]) / (totals[-1][0] - totals[0][0])

    def runs_above(self, per_second: float, *counters: str) -> bool:
        """Whether the totals grew that fast for most of the span. One burst is no trouble."""
        totals = self._totals(*counters)
        busy_s = sum(
            end - start
            for (start, before), (end, after) in pairwise(totals)
            if after - before > per_second * (end - start)
        )
        return busy_s >= LEAST_SUSTAINED_S and 2 * busy_s >= totals[-1][0] - totals[0][0]

    def mostly(self, field: str, test: Callable[[Any], object] = bool) -> bool:
        """Whether it holds of at least two readings, and of half of those that have the field."""
        having = self.where(lambda reading: getattr(reading, field) is not None)
        return having.mostly_is(lambda reading: test(getattr(reading, field)))

    def mostly_is(self, test: Callable[[Reading], object]) -> bool:
        hits = len(self.where(test))
        return hits >= 2 and 2 * hits >= len(self)

    def where(self, test: Callable[[Reading], object]) -> "Span":
        return Span(filter(test, self))
