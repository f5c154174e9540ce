"""Speed by placement and window."""

from collections.abc import Sequence
from typing import Any

from matplotlib.collections import PatchCollection
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch, Rectangle

from bench.records.units import format_rate, format_seconds, format_tokens
from bench.reporting.figures.style import FAINT, INK, RULE, Keys, frame, literal
from bench.reporting.placements import Tile
from bench.reporting.ranking import slowness
from bench.reporting.series import Series

MOST_PLACEMENTS, MOST_WINDOWS = 24, 6
FAILURES = {
    "does_not_fit": "does\nnot fit",
    "out_of_memory": "out of\nmemory",
    "timed_out": "timed\nout",
    "unsupported": "not\nsupported",
    "bad_output": "bad\noutput",
}
BEST: dict[str, Any] = {"edgecolor": INK, "linewidth": 1.8}
CLIFF: dict[str, Any] = {"facecolor": "none", "edgecolor": INK, "linestyle": "--", "linewidth": 1}
FAILURE: dict[str, Any] = {"facecolor": "none", "edgecolor": RULE, "hatch": "////", "linewidth": 1}


def draw_offload(canvas: FigureBase, series: Series, tiles: Sequence[Tile], colour: str) -> float:
    axes, every = canvas.subplots(), tiles
    windows = sorted({tile.window for tile in tiles})[-MOST_WINDOWS:]
    tiles = [tile for tile in tiles if tile.window in windows]
    rows = _rows(tiles)
    tiles = [tile for tile in tiles if tile.placement in rows]
    least = {t.window: slowness(t.point) for t in tiles if t.is_best}
    boxes, keys = [], Keys()
    for tile in tiles:
        x, y = windows.index(tile.window), rows.index(tile.placement)
        if tile.is_cliff:
            meaning, look = "cliff: less on the GPU is faster", CLIFF
        elif tile.point.status != "ok":
            meaning, look = "failed", FAILURE
        else:
            share = min(1, least.get(tile.window, 0) / slowness(tile.point))
            look = {"facecolor": (colour, 0.08 + 0.5 * share**2), "linewidth": 0}
            meaning = "best for the window" if tile.is_best else "fainter is slower"
            look |= BEST if tile.is_best else {}
        keys.setdefault(meaning, Patch(**look))
        # A collection has one hatching for all of its patches.
        box = Rectangle((x - 0.47, y - 0.44), 0.94, 0.88, **look)
        boxes.append(box) if look is not FAILURE else axes.add_artist(box)
        axes.text(x, y, _words(tile), ha="center", va="center", fontsize=7.5, in_layout=False)
    axes.add_collection(PatchCollection(boxes, match_original=True), autolim=False)
    if any(tile.point.flags for tile in tiles):
        keys["! flagged: a clean one wins"] = Patch(facecolor="none")
    axes.set_xticks(range(len(windows)), map(format_tokens, windows))
    axes.set_yticks(range(len(rows)), [literal(row, 16) for row in rows], fontsize=8)
    axes.set(xlim=(-0.5, len(windows) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    size = "window" if tiles[0].point.ctx else "depth"
    left_out = f"; {len(every) - len(tiles)} more are in the table" * (len(tiles) < len(every))
    axes.set_xlabel(f"{size} (tokens){left_out}", color=FAINT)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(False)
    title = "Offload: estimated time for a turn, and decode speed"
    return 0.6 + 0.37 * len(rows) + frame(canvas, title, series.label, keys)


def _rows(tiles: Sequence[Tile]) -> list[str]:
    """If there are too many, those nearest to a best one, which is where the cliff is."""
    names = list(dict.fromkeys(tile.placement for tile in tiles))
    bests = [names.index(tile.placement) for tile in tiles if tile.is_best] or [0]
    nearest = sorted(range(len(names)), key=lambda row: min(abs(row - best) for best in bests))
    return [names[row] for row in sorted(nearest[:MOST_PLACEMENTS])]


def _words(tile: Tile) -> str:
    point = tile.point
    if point.status != "ok" and not tile.is_cliff:
        return FAILURES.get(point.status, point.status)
    turn = f"~{format_seconds(point.turn_s)}" if point.turn_s else ""
    speed = f"{format_rate(point.decode_tps)} tok/s" if point.decode_tps else "no decode"
    return f"{'★ ' * tile.is_best}{turn}{' !' * bool(point.flags)}\n{speed}".strip()
