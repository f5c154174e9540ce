"""What went wrong, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bench.records.comparison import read_comparison
from bench.records.point import Point
from bench.records.run import Run
from bench.records.units import format_tokens
from bench.reporting.comparison_words import comparison_words
from bench.reporting.material import Material
from bench.reporting.page.blocks import at_most, counted
from bench.reporting.ranking import window_of
from bench.reporting.series import Series

MOST_OF_A_KIND = 4
UNFINISHED = "was interrupted or is still going"
FAULTS = ("crashed", "timed_out", "bad_output")
FAILURES = {
    "does_not_fit": "did not fit",
    "out_of_memory": "ran out of memory",
    "crashed": "crashed",
    "timed_out": "timed out",
    "unsupported": "is not supported",
    "bad_output": "gave bad output",
}


def troubles(material: Material) -> list[str]:
    """Each kind has its own share of the room, so that none crowds out another."""
    runs, series = material.runs[::-1], material.series
    kinds = (
        (list(_verdicts(material)), "Baseline against now"),
        (list(material.skipped), "How it was measured"),
        ([line for each in series for line in _failures(each)], "Every point"),
        ([line for each in series for line in _flags(each)], "Every point"),
        ([line for run in runs for line in _unfinished(run)], "How it was measured"),
        (list(_checks(runs)), "Health"),
        ([line for pair in material.conversations for line in _turns(*pair)], "turns.csv"),
        ([line for run in runs for line in _attempts(run)], "Trials"),
    )
    return [line for lines, where in kinds for line in at_most(MOST_OF_A_KIND, lines, where)]


def _sentence(text: str) -> str:
    return text.rstrip(". ") + "."


def _verdicts(material: Material) -> Iterator[str]:
    for comparison in material.comparisons:
        if comparison.verdict in ("regressed", "inconclusive"):
            words = comparison_words(comparison)
            sides = f"{comparison.after.name} against {comparison.before.name}"
            parts = [f"{comparison.verdict.capitalize()}: {sides}", *words.worst[:1]]
            if words.changes:
                parts.append(f"What differs: {', '.join(c.name for c in comparison.changes)}")
            yield " ".join(map(_sentence, parts))


def _windows(points: Sequence[Point]) -> str:
    sizes = [format_tokens(size) for size in sorted(set(map(window_of, points)))]
    return ", ".join(sizes) if len(sizes) < 4 else f"{sizes[0]} to {sizes[-1]}"


def _failures(series: Series) -> Iterator[str]:
    """A losing placement that ran out of room is expected, and left to the offload map."""
    by_status: dict[str, list[Point]] = defaultdict(list)
    faults = (point for point in series.asked if point.status in FAULTS)
    for point in (*series.points, *faults):
        by_status[point.status].append(point)
    for status, points in by_status.items():
        if status != "ok":
            cause = f": {points[0].cause}" if points[0].cause else ""
            yield _sentence(f"{series.label} {FAILURES[status]} at {_windows(points)}{cause}")


def _flags(series: Series) -> Iterator[str]:
    if flagged := [point for point in series.asked if point.flags]:
        flags = ", ".join(dict.fromkeys(flag for point in flagged for flag in point.flags))
        evidence = "".join(f": {text}" for text in flagged[0].troubles[:1])
        yield _sentence(f"{series.label} is flagged {flags} at {_windows(flagged)}{evidence}")


def _unfinished(run: Run) -> Iterator[str]:
    if run.kind == "check":  # It measures only as much as its verdict needs.
        if not read_comparison(run.folder):
            yield f"Run {run.run_id} {UNFINISHED}: it has no verdict."
    elif run.trial and len(run.attempts) < run.trial.settings.repeats * len(run.trial.contenders):
        yield f"Run {run.run_id} {UNFINISHED}: it has {counted(len(run.attempts), 'attempt')}."
    elif not run.complete:
        onward = f" `bench sweep --resume {run.run_id}` does the rest." * (run.kind == "sweep")
        yield (
            f"Run {run.run_id} {UNFINISHED}: it has {len(run.points)} of "
            f"{counted(run.planned_points, 'point')}.{onward}"
        )
    elif not (run.points or run.turns or run.checks or run.attempts or run.smokes):
        yield f"Run {run.run_id} holds no measurements."


def _checks(runs: Sequence[Run]) -> Iterator[str]:
    """Of the latest run that has any: an older warning may have been mended."""
    for check in next((run.checks for run in runs if run.checks), ()):
        if check.verdict in ("warn", "fail"):
            outcome = "failed" if check.verdict == "fail" else "warns"
            parts = [f"The {check.name} check {outcome}: {check.detail}", check.remedy]
            yield " ".join(_sentence(part) for part in parts if part)


def _turns(run: Run, model: str) -> Iterator[str]:
    for turn in [turn for turn in run.turns if turn.model == model and turn.status != "ok"][:1]:
        yield _sentence(f"{model} {FAILURES[turn.status]} in turn {turn.number}: {turn.cause}")


def _attempts(run: Run) -> Iterator[str]:
    for attempt in run.attempts:
        if attempt.outcome != "passed":
            outcome = ": ".join(filter(None, [attempt.outcome.replace("_", " "), attempt.cause]))
            yield _sentence(f"Attempt {attempt.number} of {attempt.contender}: {outcome}")
