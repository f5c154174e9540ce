"""Screen every point once, then give only the suspects more processes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from bench.comparing.evidence import Contrast, contrasts, disturbance
from bench.comparing.noise import Noise
from bench.comparing.verdicts import DOUBTFUL_THRESHOLDS, Confirmation
from bench.records.comparison import Criteria
from bench.records.point import Point

# On each side. With five, one slowdown of 15% in ten goes unseen.
PROCESSES = 7
# A collapse needs few witnesses, and each takes long.
FEWEST_PROCESSES, BLATANT_THRESHOLDS = 2, 4
MOST_SPOILED = 2
"""Failed, flagged or erratic tries at one point."""

Measure = Callable[[Sequence[Point]], Iterable[Point]]
"""Measures these points again, in fresh processes."""


def repeats(points: Iterable[Point]) -> dict[tuple[object, ...], list[Point]]:
    found = defaultdict(list)
    for point in points:
        found[point.key].append(point)
    return found


@dataclass
class _Case:
    before: list[Point]
    good: list[Point] = field(default_factory=list)
    spoiled: list[Point] = field(default_factory=list)
    figures: list[Contrast] = field(default_factory=list)
    is_tried: bool = False

    @property
    def evidence(self) -> list[Point]:
        """The process that raised the suspicion is no witness at the trial."""
        return (self.good[1:] if self.is_tried else self.good) + self.spoiled


def screen_and_confirm(
    baseline: Sequence[Point], measure: Measure, criteria: Criteria
) -> tuple[list[Point], Confirmation]:
    """The points to judge."""
    cases = {key: _Case(before) for key, before in repeats(baseline).items()}
    pending, suspects = list(cases.values()), 0
    while pending:
        for point in measure([case.before[0] for case in pending]):
            case = cases[point.key]
            is_good = point.status == "ok" and not disturbance(point, criteria.allow_flag)
            (case.good if is_good else case.spoiled).append(point)
            case.figures = list(contrasts(case.before, case.good, criteria.allow_flag))
        noise = Noise(figure for case in cases.values() for figure in case.figures)
        bar, unsettled, count = _Bar(criteria.threshold, noise, max(1, suspects)), [], 0
        for case in pending:
            suspected = list(filter(bar.is_suspect, case.figures))
            count += len(suspected)
            case.is_tried = len(case.good) > PROCESSES or any(map(bar.is_blatant, suspected))
            is_open = not case.is_tried and len(case.spoiled) < MOST_SPOILED
            unsettled += [case] if is_open and (suspected or not case.good) else []
        pending, suspects = unsettled, suspects or count
    judged = [point for case in cases.values() for point in case.evidence]
    return judged, Confirmation(suspects, PROCESSES)


@dataclass(frozen=True)
class _Bar:
    threshold: float
    noise: Noise
    suspects: int

    def is_suspect(self, figure: Contrast) -> bool:
        """The bar rises with each process, towards what a verdict will need."""
        if figure.obstacle and len(figure.after) < MOST_SPOILED:
            return True
        loss, limit = figure.loss_and_limit(self.threshold)
        progress = max(0, len(figure.after) - 2) / PROCESSES
        bar = limit + progress * self.noise.margin(figure, self.suspects, PROCESSES)
        return loss > min(bar, DOUBTFUL_THRESHOLDS * limit)

    def is_blatant(self, figure: Contrast) -> bool:
        if len(figure.after) <= FEWEST_PROCESSES:
            return False
        confirmed = replace(figure, after=figure.after[1:])
        loss, limit = confirmed.loss_and_limit(self.threshold)
        return loss - self.noise.margin(confirmed, self.suspects) > BLATANT_THRESHOLDS * limit
