"""A sweep's picture: the report's first figures, side by side."""

from matplotlib.figure import FigureBase

from bench.records.run import Run
from bench.reporting.figures.chart import WIDTH_IN, Chart
from bench.reporting.figures.gallery import Gallery
from bench.reporting.figures.style import literal
from bench.reporting.labels import machine_label
from bench.reporting.material import Material

COLUMNS, MOST_PANELS = 3, 6


def sweep_png(run: Run) -> bytes:
    material = Material([run])
    gallery = Gallery(material)
    drawings = [*gallery.speed(), *gallery.offload(), *gallery.memory()]
    title = machine_label(run)
    if any(model.standin for model in run.models):
        title += ". Stand-ins have random weights"
    if len(gallery.lines) < len(material.series):
        title += f". {len(gallery.lines)} of {len(material.series)} settings are drawn"
    if len(drawings) > MOST_PANELS:
        title += f". `bench report {run.run_id}` draws more"
    shown = drawings[:MOST_PANELS]
    columns = 2 if len(shown) in (2, 4) else COLUMNS
    rows = -(-len(shown) // columns) or 1

    def draw(canvas: FigureBase) -> float:
        canvas.suptitle(literal(title, 55 * columns), fontsize=11)
        panels = canvas.subfigures(rows, columns, squeeze=False).flat
        heights = [drawing.draw(panel) for drawing, panel in zip(shown, panels, strict=False)]
        return 0.4 + rows * max(heights, default=0)

    return Chart.of(draw, columns * WIDTH_IN).png()
