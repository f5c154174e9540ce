"""Figures with a labelled row for each thing: a comparison's changes, and models side by side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch

from bench.records.comparison import Comparison
from bench.records.point import Point
from bench.records.units import format_rate, format_tokens
from bench.reporting.comparison_words import comparison_words
from bench.reporting.figures.speed import TITLES, Metric
from bench.reporting.figures.style import FAINT, INK, PAPER, Keys, Palette, frame, key, literal
from bench.reporting.series import Series

MOST_CHANGES = 16
ROW_IN = 0.38
VERDICT_MARKERS = {"regressed": "X", "inconclusive": "s", "improved": "^", "unchanged": "o"}


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Above each row, since a model's name beside it would leave no room."""
    place, backing = axes.get_yaxis_transform(), {"fc": PAPER, "lw": 0, "pad": 0.5}
    for row, name in enumerate(names):
        text = literal(name, 72, 1)
        axes.text(0.005, row - 0.3, text, transform=place, size=8, bbox=backing, in_layout=False)
    axes.set(yticks=[], ylim=(len(names) - 0.6, -0.75))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def draw_comparison(canvas: FigureBase, comparison: Comparison, palette: Palette) -> float:
    axes, words = canvas.subplots(), comparison_words(comparison)
    judged = [
        (r, f) for r, f in zip(words.rows, words.figures, strict=True) if f.change is not None
    ]
    shown, threshold = judged[:MOST_CHANGES], 100 * comparison.threshold
    band = {"facecolor": (FAINT, 0.18), "linewidth": 0}
    axes.axvspan(-threshold, threshold, **band)  # type: ignore[arg-type]
    axes.axvline(0, color=FAINT, linewidth=0.8)
    keys: Keys = {f"within ±{threshold:g}%": Patch(**band), "interval": key(lw=2)}  # type: ignore[arg-type]
    is_imported = comparison.before.imported or comparison.after.imported
    for y, (row, figure) in enumerate(shown):
        colour = palette.colour(row["model"])
        mark = {"marker": VERDICT_MARKERS[figure.verdict], "ms": 7, "ls": "none"}
        mark |= {"mfc": PAPER} if is_imported else {}
        ends = [100 * end for end in figure.interval or ()]
        axes.plot(ends, [y] * len(ends), color=colour, linewidth=2)
        axes.plot(100 * (figure.change or 0), y, color=colour, **mark)  # type: ignore[arg-type]
        keys[figure.verdict] = key(**mark)
    models = {row["model"] for row, _ in shown}
    names = [
        f"{r['model']}, " * (len(models) > 1) + f"{r['figure']}, {r['where']}" for r, _ in shown
    ]
    _name_rows(axes, names)
    more = f"; the {len(shown)} that matter most" * (len(shown) < len(judged))
    axes.set_xlabel(f"change (%){more}")
    about = f"{comparison.after.name} against {comparison.before.name}"
    about += ", imported" * bool(is_imported) + f": {min(models)}" * (len(models) == 1)
    title = f"Baseline against now: {comparison.verdict}"
    return 0.7 + ROW_IN * len(shown) + frame(canvas, title, about, keys)


def speeds_at(series: Series, metric: Metric) -> dict[int, Point]:
    """By the tokens in the context, where 0 is the smallest window with nothing in it."""
    empty = {0: series.reserved[min(series.reserved)]} if series.reserved else {}
    return {size: p for size, p in (empty | series.filled).items() if getattr(p, metric)}


def draw_side_by_side(
    canvas: FigureBase, series: Sequence[Series], palette: Palette, metric: Metric
) -> float:
    axes = canvas.subplots()
    measured = {line: points for line in series if (points := speeds_at(line, metric))}
    counts = Counter(size for points in measured.values() for size in points)
    # An empty context flatters, so it is the last resort.
    shared = max(counts, key=lambda size: (size > 0 and counts[size] > 1, counts[size], size))
    bars = []
    for line, points in measured.items():
        size = min(points, key=lambda size: abs(size - shared))
        bars.append((line, size, points[size], getattr(points[size], metric).median_tps))
    bars.sort(key=lambda bar: (bar[1] != shared, -bar[3]))
    keys: Keys = {}
    # A far faster bar from another context would shrink those that the title is about.
    longest = max(speed for _, size, _, speed in bars if size == shared)
    for y, (line, size, point, speed) in enumerate(bars):
        colour = palette.colour(line.model.name)
        look: dict[str, Any] = {
            "facecolor": (colour, 1 if size == shared else 0.35),
            "edgecolor": colour,
        }
        if point.imported:
            look |= {"facecolor": "none", "hatch": "////"}
            keys["imported"] = Patch(facecolor="none", edgecolor=FAINT, hatch="////")
        length = speed if speed <= longest else 0
        axes.barh(y, length, 0.4, linewidth=0.6, **look)
        notes = [
            format_rate(speed)
            + (f" at {format_tokens(size)}" if size else ", empty") * (size != shared)
        ]
        text = "\N{NO-BREAK SPACE}" + ", ".join(notes + ["flagged"] * bool(point.flags))
        axes.text(length, y, text, va="center", size=8, color=INK, in_layout=False)
    _name_rows(axes, [line.label for line, *_ in bars])
    axes.set(xlim=(0, 1.5 * longest), xlabel="tokens per second")
    context = f"{format_tokens(shared)} of context" if shared else "an empty context"
    return 0.7 + ROW_IN * len(bars) + frame(canvas, f"{TITLES[metric]} with {context}", keys=keys)
