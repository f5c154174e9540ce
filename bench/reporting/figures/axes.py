"""Scales and bars that several figures use."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from bench.records.units import format_rate, format_tokens

MOST_TICKS = 8
ROUND_STEPS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def context_axis(axes: Axes, sizes: Collection[int], name: str) -> Callable[[int], float]:
    """Doublings are evenly spaced, with 0 a step to the left. Returns where a size lies."""
    zero = math.log2(min(filter(None, sizes), default=2)) - 1

    def place(size: int) -> float:
        return math.log2(size) if size else zero

    low, high = place(min(sizes, default=0)), place(max(sizes, default=0))
    ticks: list[int] = []
    # Round sizes have the first claim to the room.
    for size in sorted(sizes, key=lambda size: (size.bit_count() > 1, size)):
        if all(abs(place(size) - place(t)) >= (high - low) / (MOST_TICKS + 1) for t in ticks):
            ticks.append(size)
    axes.set_xticks([place(size) for size in ticks], map(format_tokens, ticks))
    axes.set(xlim=(low - 0.35, high + 0.35), xlabel=f"{name} (tokens)")
    return place


def speed_axis(axes: Axes, speeds: Collection[float], spare_below: float = 0) -> None:
    """Logarithmic, so that equal slopes are equal slowdowns. `spare_below` is a share of it."""
    low, high = min(speeds, default=1) / 1.3, max(speeds, default=10) * 1.3
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ROUND_STEPS:
        ticks = [tick for n in powers for step in steps if low <= (tick := step * 10**n) <= high]
        if len(ticks) <= MOST_TICKS:
            break
    low /= (high / low) ** (spare_below / (1 - spare_below))
    axes.set(yscale="log", ylim=(low, high), ylabel="tokens per second (log scale)")
    axes.set_yticks(ticks if speeds else [], map(format_rate, ticks if speeds else []))
    axes.yaxis.set_minor_locator(NullLocator())


def counted_axis(axes: Axes, labels: Sequence[str], most: int) -> None:
    """One place for each label, of which at most `most` are written."""
    shown = range(0, len(labels), max(1, math.ceil(len(labels) / most)))
    axes.set_xticks(shown, [labels[place] for place in shown])
    axes.set_xlim(-0.6, len(labels) - 0.4)


def stack(axes: Axes, tops: list[float], heights: Sequence[float], **look: Any) -> Patch:
    """Add a layer of bars on `tops`, and raise those. One artist draws far faster than many."""
    boxes = [
        [(x - 0.35, y), (x + 0.35, y), (x + 0.35, y + height), (x - 0.35, y + height)]
        for x, (y, height) in enumerate(zip(tops, heights, strict=True))
        if height
    ]
    look = {"linewidth": 0} | look
    axes.add_collection(PolyCollection(boxes, **look), autolim=False)
    tops[:] = [y + height for y, height in zip(tops, heights, strict=True)]
    return Patch(**look)
