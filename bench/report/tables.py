"""Runs as terminal tables. All text goes in as Text, so that no name is read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from bench.records.point import DeviceBytes, Point, Rate
from bench.records.run import Run
from bench.records.units import format_bytes, format_rate, format_seconds, format_tokens
from bench.report.labels import launch_label, machine_label, position_label


def point_line(point: Point) -> Text:
    line = Text(f"  {position_label(point)}: ")
    if point.status != "ok":
        return line.append(f"{point.status}: {point.cause}", "red")
    line.append(f"prefill {_rate(point.prefill)}, decode {_rate(point.decode)} tok/s")
    return line.append("".join(f"  {note}" for note in _remarks(point)), "yellow")


def run_report(run: Run) -> RenderableType:
    parts: list[RenderableType] = [
        Text(f"Run {run.run_id}, llama.cpp {run.engine.commit}", "bold"),
        Text(machine_label(run)),
    ]
    standins = {model.name for model in run.models if model.standin}
    series: dict[tuple[str, str], list[Point]] = {}
    for point in run.points:
        series.setdefault((point.model, launch_label(point)), []).append(point)
    for (model, launch), points in series.items():
        points.sort(key=lambda point: (point.ctx, point.depth))
        title = f"{model} (random weights)" if model in standins else model
        parts += [Text(f"\n{title}", "bold"), Text(launch, "dim")]
        parts += [_points_table(points, model in standins), *_footnotes(points)]
    legend = "\nSpeeds are median tok/s ± the samples' standard deviation."
    legend += "\ncold is the time to prefill from an empty context to this depth."
    legend += "\n~ marks an estimate: a lone sample's spread, or a copied depth's cold time."
    parts.append(Text(legend, "dim"))
    if not run.complete:
        progress = f"{len(run.points)} of {run.planned_points} points are measured."
        parts.append(Text(f"{progress} `bench sweep --resume {run.run_id}` does the rest."))
    return Group(*parts)


def runs_table(runs: Sequence[Run]) -> Table:
    def row(run: Run) -> list[str]:
        good = sum(point.status == "ok" for point in run.points)
        windows = sorted({min(run.settings.ctx), max(run.settings.ctx)})
        return [
            run.run_id,
            "\n".join(model.name for model in run.models),
            "..".join(map(format_tokens, windows)),
            f"{good} of {run.planned_points}" + ("" if run.complete else ", unfinished"),
        ]

    table = _table(["run", "models", "windows", "points ok"], map(row, runs), left=True)
    table.columns[0].no_wrap = True
    return table


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, justify="left" if left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _points_table(points: Sequence[Point], standin: bool) -> Table:
    rows = [_cells(point, standin) for point in points]
    # A column with nothing to say, such as VRAM on a CPU, would only crowd the others.
    headers = [name for name in rows[0] if any(row[name] for row in rows)]
    return _table(headers, ([row[name] for name in headers] for row in rows))


def _cells(point: Point, standin: bool) -> dict[str, str]:
    def size(value: int | None) -> str:
        return "" if value is None else format_bytes(value)

    cold = format_seconds(point.cold_prefill_s) if point.cold_prefill_s and point.depth else ""
    return {
        "window": format_tokens(point.ctx),
        "depth": format_tokens(point.depth),
        "prefill": _rate(point.prefill) or point.status,
        "decode": _rate(point.decode),
        "cold": f"~{cold}" if cold and point.cold_prefill_estimated else cold,
        "VRAM": size(point.vram_bytes),
        "RAM": size(point.ram_bytes),
        "swap": "0" if point.swap_bytes == 0 else size(point.swap_bytes),
        "loss": "" if point.loss is None or standin else f"{point.loss:.2f}",
    }


def _rate(rate: Rate | None) -> str:
    if not rate:
        return ""
    if rate.spread is None:
        return format_rate(rate.median_tps)
    return f"{format_rate(rate.median_tps)} ±{'~' * (len(rate.samples_s) == 1)}{rate.spread:.1%}"


def _remarks(point: Point) -> list[str]:
    return [*point.flags, *filter(None, [point.fill_note])]


def _footnotes(points: Sequence[Point]) -> Iterator[Text]:
    if loaded := [point for point in points if point.buffers]:
        last = loaded[-1]
        yield Text(f"At {format_tokens(last.ctx)}, loaded in {format_seconds(last.load_s or 0)}:")
        for device, buffers in last.buffers.items():
            yield Text(f"  {device} holds {_contents(buffers)}")

    def note(point: Point) -> str:
        log = f" (see {point.log})" if point.log else ""
        return f"{point.status}: {point.cause}{log}" if point.cause else ", ".join(_remarks(point))

    for text, alike in groupby(points, note):
        first, *others = alike
        if text:
            more = f", and {len(others)} more" if others else ""
            yield Text(f"{position_label(first)}{more}: {text}", "red" if first.cause else "yellow")


def _contents(buffers: DeviceBytes) -> str:
    sizes = {
        "weights": buffers.weights_bytes,
        "cache": buffers.kv_bytes + buffers.recurrent_bytes,
        "compute": buffers.compute_bytes,
    }
    return ", ".join(f"{name} {format_bytes(size)}" for name, size in sizes.items())
