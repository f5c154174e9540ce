"""Another tool's results as a terminal table."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from bench.records.point import Point, Rate
from bench.records.run import Run
from bench.records.units import format_tokens
from bench.reporting.labels import engine_label, launch_label, machine_label
from bench.reporting.terminal import table


def imported_report(run: Run) -> RenderableType:
    parts: list[RenderableType] = [
        Text(f"Run {run.run_id}, imported from {engine_label(run)}", "bold"),
        Text(machine_label(run)),
    ]
    varied = _varied(run.points)
    series: dict[tuple[str, str], list[Point]] = {}
    for point in run.points:
        series.setdefault((point.model, launch_label(point)), []).append(point)
    for (model, launch), points in series.items():
        rows = [_cells(point, varied) for point in points]
        parts += [Text(f"\n{model}", "bold"), *[Text(launch, "dim")] * bool(launch), table(rows)]
    legend = f"\nImported, not measured by bench: {run.engine.name}'s mean tok/s ± its deviation."
    if "concurrency" in varied:
        legend += "\nWith concurrency, a speed is the total over the requests."
    return Group(*parts, Text(legend, "dim"))


def _varied(points: Sequence[Point]) -> list[str]:
    names = dict.fromkeys(name for point in points for name in point.other_settings)
    return [n for n in names if len({point.other_settings.get(n) for point in points}) > 1]


def _cells(point: Point, varied: Sequence[str]) -> dict[str, str]:
    tests = [f"{kind}{r.tokens}" for kind, r in (("pp", point.prefill), ("tg", point.decode)) if r]
    return {name: point.other_settings.get(name, "") for name in varied if name != "prompt"} | {
        "depth": format_tokens(point.depth),
        "tests": " ".join(tests),
        "prefill": _rate(point.prefill),
        "decode": _rate(point.decode),
    }


def _rate(rate: Rate | None) -> str:
    if not rate:
        return ""
    return f"{rate.median_tps:,.2f}" + ("" if rate.spread is None else f" ±{rate.spread:.1%}")
