"""Which figures a report's runs give."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

from bench.reporting.figures.chart import Drawing
from bench.reporting.figures.conversation import draw_conversation
from bench.reporting.figures.history import draw_history
from bench.reporting.figures.memory import by_window, draw_memory
from bench.reporting.figures.offload import draw_offload
from bench.reporting.figures.rows import draw_comparison, draw_side_by_side, speeds_at
from bench.reporting.figures.speed import MEANINGS, METRICS, Part, draw_speed
from bench.reporting.figures.style import Palette
from bench.reporting.figures.telemetry import draw_telemetry, has_curves
from bench.reporting.material import Material
from bench.reporting.placements import offload_map
from bench.reporting.series import Series
from bench.reporting.series_labels import conversation_label

MOST_LINES = 14
# Beyond this many lines, the cost of reserving gets figures of its own.
MOST_OVERLAID = 3
MOST_CONVERSATIONS = 4


class Gallery:
    """Each kind of figure is a list, which is empty if the runs hold nothing for it."""

    def __init__(self, material: Material) -> None:
        self._material = material
        models = [model.name for run in material.runs for model in run.models]
        self._palette = Palette(models, list(dict.fromkeys([*self.lines, *material.series])))

    @cached_property
    def lines(self) -> list[Series]:
        """If one figure cannot hold them all: each model's latest, our own before imports."""
        series = self._material.series
        latest = sorted(series, key=lambda s: (s.run.kind == "import", -s.run.started.timestamp()))
        firsts = {line.model.name: line for line in reversed(latest)}
        kept = sorted(latest, key=lambda line: firsts[line.model.name] is not line)[:MOST_LINES]
        return [line for line in series if line in kept]

    def everything(self) -> list[Drawing]:
        kinds = (self.speed, self.memory, self.offload, self.conversation, self.telemetry)
        return [d for kind in (*kinds, self.comparison, self.history, self.beside) for d in kind()]

    def speed(self) -> list[Drawing]:
        lines = [line for line in self.lines if line.points]
        views: dict[str, Sequence[Part]] = {"": ("filled", "reserved")}
        if len(lines) > MOST_OVERLAID and all(any(getattr(s, p) for s in lines) for p in views[""]):
            views = {"": ("filled",), "-reserved": ("reserved",)}
        return [
            Drawing(
                metric + ending,
                f"{metric.capitalize()} speed: {'; '.join(MEANINGS[part] for part in parts)}",
                partial(
                    draw_speed, series=lines, palette=self._palette, metric=metric, parts=parts
                ),
            )
            for ending, parts in views.items()
            for metric in METRICS
            if any(getattr(p, metric) or p.status != "ok" for s in lines for p in s.points)
        ]

    def memory(self) -> list[Drawing]:
        found = (
            (f"Memory of {line.label}", {"series": line, "colour": self._colour(line)})
            for line in self.lines
            if by_window(line)
        )
        return _numbered("memory", draw_memory, found)

    def offload(self) -> list[Drawing]:
        found = (
            (f"Offload of {s.label}", {"series": s, "tiles": tiles, "colour": self._colour(s)})
            for s in self.lines
            if (tiles := offload_map(s))
        )
        return _numbered("offload", draw_offload, found)

    def conversation(self) -> list[Drawing]:
        """Every replay, and as many of the sweeps' short conversations as there is room for."""
        played = self._material.conversations
        drawn = played[: max(MOST_CONVERSATIONS, sum(run.kind == "replay" for run, _ in played))]
        found = (
            (
                f"A conversation with {(about := conversation_label(run, model))}",
                {
                    "turns": [turn for turn in run.turns if turn.model == model],
                    "about": about,
                    "colour": self._palette.colour(model),
                },
            )
            for run, model in drawn
        )
        return _numbered("conversation", draw_conversation, found)

    def telemetry(self) -> list[Drawing]:
        runs = {run.run_id: run for run in self._material.runs}
        found = (
            (f"Telemetry of {run}", {"readings": readings, "run": runs[run]})
            for run, readings in self._material.telemetry.items()
            if has_curves(readings)
        )
        return _numbered("telemetry", draw_telemetry, found)

    def comparison(self) -> list[Drawing]:
        found = (
            (f"{c.after.name} against {c.before.name}", {"comparison": c, "palette": self._palette})
            for c in self._material.comparisons
            if any(f.change is not None for point in c.points for f in point.figures)
        )
        return _numbered("comparison", draw_comparison, found)

    def history(self) -> list[Drawing]:
        return [
            drawing
            for metric in METRICS
            for drawing in _numbered(
                f"{metric}-history",
                partial(draw_history, palette=self._palette, metric=metric),
                ((f"History of {metric}", {"history": h}) for h in self._material.histories),
            )
        ]

    def beside(self) -> list[Drawing]:
        return [
            Drawing(
                f"{metric}-side-by-side",
                f"{metric.capitalize()} speed, side by side",
                partial(draw_side_by_side, series=self.lines, palette=self._palette, metric=metric),
            )
            for metric in METRICS
            if sum(bool(speeds_at(line, metric)) for line in self.lines) > 1
        ]

    def _colour(self, series: Series) -> str:
        return self._palette.colour(series.model.name)


def _numbered(
    name: str, draw: Callable[..., float], found: Iterator[tuple[str, dict[str, Any]]]
) -> list[Drawing]:
    """`memory`, `memory-2` and so on."""
    return [
        Drawing(name + f"-{number}" * (number > 1), description, partial(draw, **arguments))
        for number, (description, arguments) in enumerate(islice(found, MOST_LINES), 1)
    ]
