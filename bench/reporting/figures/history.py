"""Speed from run to run."""

from matplotlib.figure import FigureBase

from bench.records.units import format_tokens
from bench.reporting.figures.axes import counted_axis, speed_axis
from bench.reporting.figures.speed import TITLES, Metric
from bench.reporting.figures.style import INK, Keys, Palette, frame, key, ring_flagged
from bench.reporting.history import History, Track
from bench.reporting.ranking import context_of
from bench.reporting.series_labels import short_machine

MOST_TRACKS, MOST_MARKED = 14, 30
DASHES = {"driver": "--", "engine": ":"}


def draw_history(canvas: FigureBase, history: History, palette: Palette, metric: Metric) -> float:
    axes, keys, marks = canvas.subplots(), Keys(), []
    for track in history.tracks[:MOST_TRACKS]:
        found = [(x, r.median_tps, p) for x, p in track.points.items() if (r := getattr(p, metric))]
        look = palette.line(track.series)
        # The markers still tell apart lines of one colour.
        every = -(-len(found) // 8) if len(history.runs) > MOST_MARKED else 1
        places, speeds = [x for x, _, _ in found], [speed for _, speed, _ in found]
        axes.plot(places, speeds, linewidth=1.2, markevery=every or 1, **look)
        keys[_label(track)] = key(**look)
        marks += found
    keys |= ring_flagged(axes, marks)
    for place, kind in dict.fromkeys((update.place, update.kind) for update in history.updates):
        look = {"color": INK, "ls": DASHES[kind], "lw": 1.1}
        axes.axvline(place - (0.55 if kind == "driver" else 0.45), **look)
        keys[f"{kind} changed"] = key(**look)
    speed_axis(axes, [speed for _, speed, _ in marks])
    counted_axis(axes, [run.started.strftime("%d %b\n%H:%M") for run in history.runs], 6)
    axes.set_xlabel("runs in order (date and time)")
    about = short_machine(history.runs[-1])
    if len(history.tracks) > MOST_TRACKS:
        about += f"; {MOST_TRACKS} of {len(history.tracks)} lines"
    return 3 + frame(canvas, f"{TITLES[metric]}, run by run", about, keys)


def _label(track: Track) -> str:
    size = context_of(next(iter(track.points.values())))
    return f"{track.series.label}, " + (f"at {format_tokens(size)}" if size else "empty")
