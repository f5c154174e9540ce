"""The look that all figures share."""

from collections import Counter
from collections.abc import Sequence
from textwrap import wrap
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from bench.records.point import Point
from bench.reporting.privacy import shareable
from bench.reporting.series import Series

# The page swaps these four for its own, in the dark.
INK, FAINT, RULE, PAPER = "#1f2328", "#59636e", "#d8dce1", "#ffffff"
# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its black.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C8C8C")
MARKERS = "os^DvP*<>hpdH8"
LINE_IN, KEY_LETTERS, TITLE_LETTERS = 0.175, 66, 54

STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": FAINT,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "lines.markersize": 4.5,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "bench",
}
FLAGGED: dict[str, Any] = {"marker": "o", "ms": 11, "mfc": "none", "color": INK, "ls": "none"}
FAILED: dict[str, Any] = {"marker": "x", "ms": 6, "mew": 1.5, "ls": "none"}

Keys = dict[str, Artist]


class Palette:
    """A model keeps its colour in every figure. Lines that share one differ in their marker."""

    def __init__(self, models: Sequence[str], series: Sequence[Series]) -> None:
        self._places = {name: place for place, name in enumerate(dict.fromkeys(models))}
        self._markers: dict[Series, str] = {}
        used: Counter[str] = Counter()
        for line in series:
            colour = self.colour(line.model.name)
            self._markers[line] = MARKERS[used[colour] % len(MARKERS)]
            used[colour] += 1

    def colour(self, model: str) -> str:
        return COLOURS[self._places.setdefault(model, len(self._places)) % len(COLOURS)]

    def line(self, series: Series) -> dict[str, Any]:
        look = {"color": self.colour(series.model.name), "marker": self._markers[series]}
        return look | ({"mfc": PAPER, "ls": ":"} if series.run.kind == "import" else {})


def literal(text: str, letters: int, lines: int = 2) -> str:
    """Wrapped. Too long a name loses its middle, since names differ most at their ends."""
    text, room = shareable(text), letters * lines
    while len(parts := wrap(text, letters)) > lines:
        room -= 4
        text = f"{text[: room // 2]}…{text[-(room // 2) :]}"
    return "\n".join(parts)


def key(**look: Any) -> Line2D:
    look.setdefault("color", FAINT)
    return Line2D([], [], **look)


def ring_flagged(axes: Axes, marks: Sequence[tuple[float, float, Point]]) -> Keys:
    if not (flagged := [(x, y) for x, y, point in marks if point.flags]):
        return {}
    axes.plot(*zip(*flagged, strict=True), **FLAGGED)
    return {"flagged": key(**FLAGGED)}


def frame(canvas: FigureBase, title: str, about: str = "", keys: Keys | None = None) -> float:
    """Put a title above and a key below. Returns the height that they take."""
    heading = "\n".join(filter(None, [title, literal(about, TITLE_LETTERS)]))
    canvas.suptitle(heading, x=0.015, ha="left", fontsize=10)
    lines = heading.count("\n") + 1.5
    if keys:
        # matplotlib hides a label that starts with `_`.
        labels = ["\u200b" * name.startswith("_") + literal(name, KEY_LETTERS) for name in keys]
        columns = max(1, min(4, (KEY_LETTERS + 10) // (max(map(len, labels)) + 9)))
        canvas.legend(list(keys.values()), labels, loc="outside lower left", ncols=columns)
        lines += -(-len(labels) // columns) + sum(label.count("\n") for label in labels) + 0.5
    return LINE_IN * lines
