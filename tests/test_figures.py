"""What the figures show, read back from matplotlib's own objects."""

import io
from itertools import combinations
from pathlib import Path

import matplotlib
import pytest
from matplotlib.image import imread

import bench
from bench.records.point import Rate
from bench.records.run import MachineState
from bench.reporting.figures.chart import styled
from bench.reporting.gathering import gather
from bench.reporting.placements import offload_map
from bench.reporting.sweep_plot import sweep_png
from made_reports import NAMES, conversation, failed, many_runs, offloaded, swept, write_telemetry
from made_runs import model, point, stored

REFERENCE = Path(__file__).parents[1] / "results" / "reference"


def key_of(chart):
    [legend] = chart.legends
    return dict(zip((t.get_text() for t in legend.texts), legend.legend_handles, strict=True))


def tops(layer):
    return [path.vertices[:, 1].max() for path in layer.get_paths()]


def test_reserving_is_drawn_apart_from_filling_on_axes_with_units(results):
    points = [
        point("a", ctx, depth=depth, decode=40 if not depth else 2**18 / ctx)
        for ctx in (8192, 16384, 32768)
        for depth in (0, ctx - 512)
    ]
    stored(results, [model("a")], [*points, failed("a", 65536)])
    [axes] = bench.figures()["decode"].axes
    filled, reserved, cross = axes.lines
    assert (list(filled.get_ydata()), filled.get_linestyle()) == ([32, 16, 8], "-")
    assert (list(reserved.get_ydata()), reserved.get_linestyle()) == ([40] * 3, "--")
    assert list(cross.get_xdata()) == [axes.get_xticks()[-1]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["8k", "16k", "32k", "64k"]
    assert "tokens per second" in axes.get_ylabel()


def test_the_band_is_the_samples_deviation(results):
    noisy = {"decode": Rate(tokens=100, samples_s=[0.9, 1, 1.1])}
    stored(results, [model("a")], [point("a", ctx).but(**noisy) for ctx in (8192, 16384)])
    [band] = bench.figures()["decode"].axes[0].collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((90, 110))


def test_a_flagged_point_is_ringed_and_displaces_no_clean_one(results):
    stored(results, [model("a")], [point("a", 8192, decode=50)])
    later = [point("a", ctx, decode=10, flags=["contended"]) for ctx in (8192, 16384)]
    stored(results, [model("a")], later)
    line, rings = bench.figures()["decode"].axes[0].lines
    assert (list(line.get_ydata()), list(rings.get_ydata())) == ([50, 10], [10])


def test_figures_of_two_drivers_never_share_a_line(results):
    stored(results, [model("a")], [point("a", 8192), point("a", 16384)])
    stored(results, [model("a")], [point("a", 8192, decode=20)], state=MachineState(gpu_driver="9"))
    figures = bench.figures()
    assert list(figures["decode"].axes[0].lines[0].get_ydata()) == [20]
    track, update = figures["decode-history"].axes[0].lines
    assert list(track.get_ydata()) == [50, 20]
    assert 0 < update.get_xdata()[0] < 1
    assert "driver changed" in key_of(figures["decode-history"])


def test_memory_is_stacked_under_the_limit_with_swap(results):
    stored(results, [model("a")], [point("a", vram=5, swap_bytes=2**31)])
    card, host = bench.figures()["memory"].axes
    assert [tops(layer) for layer in card.collections] == [[4], [5]]
    assert card.lines[-1].get_ydata()[0] == 12
    assert [tops(layer) for layer in host.collections] == [[1], [3]]


def test_the_offload_map_keeps_auto_s_failures_and_cliffs(results):
    stored(results, [model("a")], list(offloaded("a", 60)))
    tiles = [tile for tile in offload_map(gather([], results).series[0]) if tile.window == 8192]
    assert [(t.placement, t.point.status, t.is_cliff, t.is_best) for t in tiles] == [
        ("cpu-moe 8", "out_of_memory", False, False),
        ("cpu-moe 12", "does_not_fit", True, False),
        ("cpu-moe 16", "ok", False, True),
        ("cpu-moe 20", "ok", False, False),
    ]


def test_a_list_of_placements_gives_a_map_and_its_best_gives_the_speed(results):
    speeds = {0: 10, 8: 60, 16: 55}
    stored(results, [model("a")], [point("a", cpu_moe=n, decode=tps) for n, tps in speeds.items()])
    figures = bench.figures()
    words = [text.get_text() for text in figures["offload"].axes[0].texts]
    assert words == ["~31 s\n10 tok/s", "★ ~6.0 s\n60 tok/s", "~6.5 s\n55 tok/s"]
    assert any(name.startswith("cliff") for name in key_of(figures["offload"]))
    assert list(figures["decode"].axes[0].lines[0].get_ydata()) == [60]


def test_a_turn_is_split_into_cached_recomputed_and_new(results):
    stored(results, [model("a")], list(conversation("a", 4)), kind="replay")
    chart = bench.figures()["conversation"]
    assert [tops(layer)[-1] for layer in chart.axes[0].collections] == [10_500, 16_500, 18_000]
    assert "edit mid-history: 6.7 s lost" in key_of(chart)


def test_a_long_log_is_thinned_without_losing_a_spike(results):
    write_telemetry(results / stored(results, [model("a")], []), 5000)
    [line] = next(a for a in bench.figures()["telemetry"].axes if "°C" in a.get_ylabel()).lines
    assert (max(line.get_ydata()), len(line.get_ydata()) < 500) == (95, True)


def test_a_model_keeps_its_colour(results):
    stored(results, [model("a"), model("b")], [*swept("a", 10), *swept("b", 20)])
    figures, rgb = bench.figures(), matplotlib.colors.to_rgb
    first, second = (rgb(key_of(figures["prefill"])[name].get_color()) for name in "ab")
    assert first != second
    assert rgb(key_of(figures["memory-2"])["weights"].get_facecolor()) == second
    assert rgb(figures["decode-side-by-side"].axes[0].patches[0].get_facecolor()) == second


def test_the_sweep_s_picture_ignores_the_user_s_own_style():
    [run] = bench.runs(min(REFERENCE.iterdir()))
    usual = sweep_png(run)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        assert sweep_png(run) == usual
    assert imread(io.BytesIO(usual)).std() > 0.05


def words_of(chart):
    """Every label that is drawn."""
    words = [*chart.texts, *(text for legend in chart.legends for text in legend.texts)]
    for axes in chart.axes:
        words += [*axes.texts, axes._left_title, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            words += [tick.label1 for tick in axis._update_ticks()]
    return [text for text in words if text.get_visible() and text.get_text()]


@pytest.mark.parametrize("names", [NAMES[:1], (*NAMES[:11], "W-long-" * 30)], ids=["1", "12"])
def test_no_label_is_cut_off_or_overlaps_another(results, names):
    many_runs(results, names, sweeps=2, telemetry_s=30)
    sweeps = [run.run_id for run in bench.runs()[:2]]
    figures = bench.figures(*sweeps)
    assert {"comparison", "offload", "decode-history", "conversation"} <= figures.keys()
    for name, chart in figures.items():
        with styled():
            chart.draw_without_rendering()
            boxes = [(t.get_text(), t.get_window_extent().padded(-1)) for t in words_of(chart)]
        cut = [text for text, box in boxes if chart.bbox.count_contains(box.corners()) < 4]
        overlaps = [
            (a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)
        ]
        assert (name, cut, overlaps) == (name, [], [])
