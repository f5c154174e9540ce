"""A measured figure beside its target."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Verdict:
    name: str
    measured: str
    target: str = ""
    met: bool = True


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """At least 95% sure to hold the median, whatever the noise. It takes six values."""
    count, tail, outside = len(values), 0.0, -1
    while (tail := tail + math.comb(count, outside + 1) / 2**count) <= 0.025:
        outside += 1
    return None if outside < 0 else (sorted(values)[outside], sorted(values)[-1 - outside])


def ratio_verdict(name: str, ratios: Sequence[float], tolerance: float) -> Verdict:
    middle, interval = median(ratios), median_interval(ratios)
    bounds = f"{interval[0]:.3f} to {interval[1]:.3f}" if interval else "too few for an interval"
    measured = f"{middle:.3f} ({bounds}; {len(ratios)} pairs)"
    return Verdict(name, measured, f"within {tolerance:.0%}", abs(middle - 1) <= tolerance)


def report(verdicts: Iterable[Verdict]) -> int:
    """Print a Markdown table. Returns the exit code: 1 if a target was missed."""
    verdicts = list(verdicts)
    print("| Figure | Measured | Target | Met |\n|---|---|---|---|")
    for verdict in verdicts:
        met = "" if not verdict.target else "yes" if verdict.met else "NO"
        print(f"| {verdict.name} | {verdict.measured} | {verdict.target} | {met} |")
    return int(not all(verdict.met for verdict in verdicts))
