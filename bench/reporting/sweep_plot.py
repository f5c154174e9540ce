"""Speed and memory against context."""

import io
import warnings
from collections.abc import Callable, Sequence
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.records.point import Point, Rate
from bench.records.run import Run
from bench.records.units import format_rate, format_tokens
from bench.reporting.labels import machine_label, series_label

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^"
MOST_SERIES = len(COLOURS) * len(MARKERS)
KEY = "dimgrey"

Style = dict[str, str]


def sweep_png(run: Run) -> bytes:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        sweep_figure(run).savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def sweep_figure(run: Run) -> Figure:
    series: dict[str, list[Point]] = {}
    for point in sorted(run.points, key=lambda point: (point.ctx, point.depth)):
        series.setdefault(series_label(point, run), []).append(point)
    shown = dict(list(series.items())[:MOST_SERIES])
    figure = Figure(figsize=(13, 4.8 + 0.11 * len(shown)), layout="constrained")
    prefill, decode, memory = figure.subplots(1, 3, sharex=True)
    handles = []
    for index, (label, points) in enumerate(shown.items()):
        style = {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index // len(COLOURS)]}
        good = [point for point in points if point.status == "ok"]
        _draw_speed(prefill, good, lambda point: point.prefill, style)
        _draw_speed(decode, good, lambda point: point.decode, style)
        _draw_memory(memory, good, style)
        for axes in (prefill, decode):
            _draw_failures(axes, points, style["color"], index)
        handles.append(Line2D([], [], label=_literal(label), **style))  # type: ignore[arg-type]
    _label_axes(run, prefill, decode, memory)
    _add_keys(run.points, prefill, memory)
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    title = machine_label(run)
    if any(model.standin for model in run.models):
        title += ". Stand-ins have random weights"
    if len(shown) < len(series):
        title += f". The first {len(shown)} of {len(series)} settings are drawn"
    figure.suptitle(_literal(fill(title, 150)), fontsize=10)
    return figure


def _literal(text: str) -> str:
    """matplotlib reads `$` as mathematics, and hides labels that start with `_`."""
    return text.replace("$", r"\$").replace("_", "\u200b_", text.startswith("_"))


def _draw_speed(
    axes: Axes, points: Sequence[Point], rate_of: Callable[[Point], Rate | None], style: Style
) -> None:
    lines: dict[int | None, list[tuple[Point, Rate]]] = {}
    for point in points:
        if rate := rate_of(point):
            full = point.depth == point.full_depth > 0
            lines.setdefault(None if full else point.depth, []).append((point, rate))
    for depth, line in lines.items():
        windows = [point.ctx for point, _ in line]
        speeds = [rate.median_tps for _, rate in line]
        below = [rate.median_tps - rate.tokens / max(rate.samples_s) for _, rate in line]
        above = [rate.tokens / min(rate.samples_s) - rate.median_tps for _, rate in line]
        dashes = "-" if depth is None else ":" if depth else "--"
        axes.errorbar(windows, speeds, [below, above], linestyle=dashes, markersize=4, **style)  # type: ignore[arg-type]
        if depth:
            place = (windows[-1], speeds[-1])
            axes.annotate(f"  {format_tokens(depth)}", place, color=style["color"], fontsize=7)
        for point, rate in line:
            if point.flags:
                axes.plot(point.ctx, rate.median_tps, "o", ms=12, mfc="none", color="black")


def _draw_memory(axes: Axes, points: Sequence[Point], style: Style) -> None:
    for field, dashes in (("vram_bytes", "--"), ("ram_bytes", "-"), ("swap_bytes", ":")):
        peaks: dict[int, float] = {}
        for point in points:
            if (size := getattr(point, field)) is not None:
                peaks[point.ctx] = max(peaks.get(point.ctx, 0), size / 2**30)
        if any(peaks.values()):
            axes.plot(list(peaks), list(peaks.values()), dashes, markersize=4, **style)  # type: ignore[arg-type]


def _draw_failures(axes: Axes, points: Sequence[Point], colour: str, row: int) -> None:
    if windows := [point.ctx for point in points if point.status != "ok"]:
        heights = [0.03 + 0.02 * row] * len(windows)
        axes.plot(windows, heights, "x", color=colour, transform=axes.get_xaxis_transform())


def _label_axes(run: Run, prefill: Axes, decode: Axes, memory: Axes) -> None:
    windows = sorted({point.ctx for point in run.points})
    ticks = windows[:1]
    for window in windows:
        if window / ticks[-1] >= (windows[-1] / windows[0]) ** (1 / 9) and window != ticks[-1]:
            ticks.append(window)
    for axes, title in ((prefill, "Prefill"), (decode, "Decode"), (memory, "Peak memory")):
        axes.set_xscale("log", base=2)
        axes.set_xlim(windows[0] / 1.25, windows[-1] * 1.25)
        axes.set_xticks(ticks, map(format_tokens, ticks))
        axes.set(title=title, xlabel="window (tokens)")
        axes.grid(alpha=0.25)
    for axes in (prefill, decode):
        low, high = axes.dataLim.intervaly if axes.containers else (1, 10)
        axes.set(yscale="log", ylabel="tokens per second", ylim=(low / 1.8, high * 1.8))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: format_rate(value)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    memory.set(ylabel="GiB", ylim=(0, memory.get_ylim()[1] * 1.1))


def _add_keys(points: Sequence[Point], speed: Axes, memory: Axes) -> None:
    keys = [
        (speed, "full context", "-", lambda p: p.depth == p.full_depth > 0),
        (speed, "empty context", "--", lambda p: p.depth == 0),
        (speed, "at the depth marked", ":", lambda p: 0 < p.depth < p.full_depth),
        (speed, "failed or not tried", "x", lambda p: p.status != "ok"),
        (speed, "flagged", "o", lambda p: p.flags),
        (memory, "RAM", "-", lambda p: p.ram_bytes),
        (memory, "VRAM", "--", lambda p: p.vram_bytes),
        (memory, "swap", ":", lambda p: p.swap_bytes),
    ]
    for axes, label, look, applies in keys:
        if any(map(applies, points)):
            axes.plot([], [], look, color=KEY, mfc="none", label=label)
            axes.legend(fontsize=8)
