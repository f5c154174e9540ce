"""A trial in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from bench.records.run import Run
from bench.records.trial import Attempt, Standing
from bench.records.units import format_bytes, format_seconds
from bench.reporting.labels import machine_label, shown
from bench.reporting.terminal import table


def standing_rows(standing: Standing) -> dict[str, str]:
    return {
        "attempts passed": f"{standing.passed} of {standing.attempts}",
        "not counted": str(standing.not_counted or ""),
        "checks passed": f"{standing.checks_passed} of {standing.checks_total}",
        "wall time": shown(standing.wall_s, format_seconds),
        "responses": shown(standing.responses),
        "tool calls": shown(standing.tool_calls),
        "first response": shown(standing.response.first_s, format_seconds),
        "median response": shown(standing.response.median_s, format_seconds),
        "p90 response": shown(standing.response.p90_s, format_seconds),
        "compactions": shown(standing.compactions),
        "hit rate": shown(standing.hit_rate, "{:.0%}".format),
        "peak VRAM": shown(standing.vram_bytes, format_bytes),
        "peak RAM": shown(standing.ram_bytes, format_bytes),
        "swap": shown(standing.swap_bytes, format_bytes),
    }


def attempt_line(attempt: Attempt) -> Text:
    colour = {"passed": "green", "infrastructure": "yellow"}.get(attempt.outcome, "red")
    line = Text(f"  {attempt.number}. {attempt.contender}: ").append(attempt.outcome, colour)
    checks = f"{attempt.checks_passed} of {attempt.checks_total} checks"
    remarks = [checks, format_seconds(attempt.wall_s), *attempt.flags]
    remarks += [f"{attempt.retries} silent retries"] * bool(attempt.retries)
    remarks += [f"{format_seconds(m.lost_s)} lost to {m.cause}" for m in attempt.misses[:1]]
    return line.append(f", {', '.join(remarks)}" + (f"; {attempt.cause}" if attempt.cause else ""))


def trial_report(run: Run) -> RenderableType:
    assert run.trial
    columns = {standing.contender: standing_rows(standing) for standing in run.standings}
    rows = [
        {" ": figure} | {name: column[figure] for name, column in columns.items()}
        for figure in next(iter(columns.values()))
        if any(column[figure] for column in columns.values())
    ]
    harness = run.trial.settings.harness.split()[0]
    parts: list[RenderableType] = [
        Text(f"Run {run.run_id}: {run.trial.task_name} with {harness}", "bold"),
        Text(machine_label(run)),
        *map(attempt_line, run.attempts),
        "",
        table(rows, left=[" "]),
        Text("\nMemory is the server's peak. Other figures are medians over attempts.", "dim"),
    ]
    if any(standing.attempts < run.trial.settings.repeats for standing in run.standings):
        parts.append(
            Text(f"`bench trial --resume {run.run_id}` makes the attempts that are missing.")
        )
    return Group(*parts)
