"""Run the decision code of `bench check` on simulated machines, with a fixed seed.

uv run scripts/gate_simulation.py [CHECKS]
"""

import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from bench.comparing.confirming import PROCESSES, screen_and_confirm
from bench.comparing.runs import compare_runs
from bench.records.comparison import Criteria
from bench.records.point import Point, Rate
from bench.records.run import Run
from verdicts import Verdict, report

POINTS, SAMPLES = 20, 3
BETWEEN, WITHIN, DRIFT = 0.02, 0.035, 0.02
CURVE = (0.05, 0.10, 0.15, 0.20, 0.25, 0.30)
TARGETS = [Point(model="m", ctx=1024 * (n + 1), depth=0, status="ok") for n in range(POINTS)]
EMPTY = Run(
    run_id="simulated", started=datetime.fromtimestamp(0, UTC), bench_version="", machine={},
    state={}, engine={}, devices=(), models=(), workload={"name": ""}, folder=Path(), points=(),
)  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    verdicts: dict[str, float]
    found: float
    """The share of checks that named the very figure that was slowed."""
    sweeps: float
    """Points measured in a check, over those of one sweep."""


def simulate(checks: int, slowdown: float, shared: bool, seed: int = 1) -> Outcome:
    """One point's decode takes `slowdown` longer. Noise is log-normal.

    With `shared`, a process's luck and a day's drift move all figures together. Without, each
    figure has its own.
    """
    noise = random.Random(seed)

    def luck(size: float) -> dict[object, float]:
        common = noise.gauss(0, size)
        return defaultdict(lambda: common if shared else noise.gauss(0, size))

    def process(day: dict[object, float], targets: Sequence[Point]) -> Iterator[Point]:
        own = luck(BETWEEN)
        for target in targets:
            rates = {}
            for metric in ("prefill", "decode"):
                level = day[target.ctx, metric] + own[target.ctx, metric]
                times = tuple(math.exp(noise.gauss(level, WITHIN)) for _ in range(SAMPLES))
                rates[metric] = Rate(tokens=512, samples_s=times)
            tally["points"] += 1
            yield target.but(**rates)

    tally, verdicts = Counter(), Counter()
    for _ in range(checks):
        baseline = [p for _ in range(PROCESSES) for p in process(defaultdict(float), TARGETS)]
        today = luck(DRIFT)
        today[TARGETS[0].ctx, "decode"] += math.log1p(slowdown)
        after, confirmation = screen_and_confirm(baseline, partial(process, today), Criteria())
        runs = EMPTY.but(points=tuple(baseline)), EMPTY.but(points=tuple(after))
        comparison = compare_runs(*runs, Criteria(), confirmation)
        verdicts[comparison.verdict] += 1 / checks
        tally["found"] += comparison.points[0].figures[1].verdict == "regressed"
    return Outcome(verdicts, tally["found"] / checks, tally["points"] / checks / POINTS - PROCESSES)


def figures(checks: int) -> Iterator[Verdict]:
    for shared, luck in ((False, "own luck"), (True, "shared luck")):
        clean = simulate(checks, 0, shared)
        for name, verdict, most in (
            ("false alarms", "regressed", 0.02),
            ("inconclusive", "inconclusive", 0.05),
        ):
            share = clean.verdicts[verdict]
            yield Verdict(f"{luck}: {name}", f"{share:.1%}", f"at most {most:.0%}", share <= most)
        yield Verdict(f"{luck}: points measured", f"{clean.sweeps:.2f} sweeps' worth")
        for slowdown in CURVE:
            found = simulate(checks, slowdown, shared).found
            target = ("at least 95%", found >= 0.95) if slowdown == 0.15 else ()
            yield Verdict(f"{luck}: finds {slowdown:.0%}", f"{found:.1%}", *target)


if __name__ == "__main__":
    raise SystemExit(report(figures(int(sys.argv[1]) if sys.argv[1:] else 1000)))
