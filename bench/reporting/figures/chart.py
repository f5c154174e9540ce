"""A figure in bench's style, as PNG and as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase

from bench.reporting.figures.style import STYLE

# Narrow enough that the type is still legible across a phone.
WIDTH_IN = 5.0
DPI = 150

# It draws on a figure or a part of one, and returns the height in inches that it needs.
Draw = Callable[[FigureBase], float]


@contextmanager
def styled() -> Iterator[None]:
    """Whatever the user's own matplotlibrc says."""
    own: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(own | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Chart(Figure):
    """A matplotlib figure that shows itself in a notebook, with no need of pyplot."""

    @classmethod
    def of(cls, draw: Draw, width_in: float = WIDTH_IN) -> "Chart":
        with styled():
            chart = cls(layout="constrained", dpi=DPI)
            FigureCanvasAgg(chart)
            chart.set_size_inches(width_in, draw(chart))
            # Laid out once, and not again for each format.
            if engine := chart.get_layout_engine():
                engine.execute(chart)
            chart.set_layout_engine(None)
        return chart

    def png(self) -> bytes:
        return self._saved("png", pil_kwargs={"compress_level": 3})

    def svg(self) -> str:
        return self._saved(
            "svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        ).decode()

    def _saved(self, kind: str, **options: Any) -> bytes:
        picture = io.BytesIO()
        with styled():
            self.savefig(picture, format=kind, **options)
        return picture.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


@dataclass(frozen=True)
class Drawing:
    name: str
    """Its file's, without the ending."""
    description: str
    """For a reader who cannot see it."""
    draw: Draw
