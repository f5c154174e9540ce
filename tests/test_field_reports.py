"""Faults that users of other tools have reported, where no other file's test shows them."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pynvml
import pytest

import bench
from bench.engine import supervisor
from bench.engine.client import Engine
from bench.measure.forecast import Forecast
from bench.records.settings import SweepSettings
from fake_nvml import failing
from made_runs import model, point, stored

TINY = "standin:tiny-dense"


def test_after_a_driver_update_with_no_reboot_nothing_is_measured(cli, results, monkeypatch):
    Path("bench.toml").write_text('results = "runs"\n')
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH))
    monkeypatch.setattr(Engine, "load", lambda *_: pytest.fail("a model was loaded"))
    result = cli("sweep", TINY)
    assert (result.exit_code, "reboot" in result.stderr, results.exists()) == (4, True, False)


def test_layers_that_silently_stay_on_the_cpu_stop_the_sweep(sweep, rpc, monkeypatch):
    load = Engine.load

    def load_none(engine, request, workload):
        placement = request.placement._replace(gpu_layers=0)
        return load(engine, replace(request, placement=placement), workload)

    monkeypatch.setattr(Engine, "load", load_none)
    with pytest.raises(bench.InfrastructureError, match="put every weight on the CPU"):
        sweep(TINY, rpc=rpc[0], device="RPC0", gpu_layers="all")
    assert not bench.runs("latest")[0].points


def test_a_profile_claims_no_window_that_died_when_full(results):
    died = point("coder", 131072).but(status="out_of_memory", prefill=None, decode=None)
    points = [point("coder", ctx, depth=0) for ctx in (32768, 65536, 131072)]
    stored(results, [model("coder")], [*points, point("coder"), died])
    with Path("bench.toml").open("a") as config:
        config.write('[roles.coder]\nctx = "128k"\n')
    roles = bench.build_profile().profile.roles
    assert "coder" not in roles
    assert max(route.ctx for route in roles.values()) == 65536


def test_an_abort_at_the_last_depth_is_a_crash_that_keeps_the_rest_and_can_be_resumed(
    sweep, inject
):
    inject("abort", "prefill", ctx=2048, depth=1536)
    run = sweep(TINY, ctx="1k,2k")
    assert [each.status for each in run.points] == ["ok", "ok", "ok", "crashed"]
    assert sweep(resume=True).points == run.points


def test_a_worker_that_exits_0_with_nothing_measured_is_an_error(cli, inject):
    inject("exit", "load")
    result = cli("sweep", TINY, "--ctx", "1k", "--depth", 0, "--json")
    [only] = json.loads(result.stdout)["points"]
    assert (result.exit_code, only["status"], only["decode_tps"]) == (1, "crashed", None)


def test_a_sweep_rejects_the_rows_of_a_server_that_halves_its_prompts(fake_server):
    server = fake_server("mlx_lm", fault="halve")
    points = bench.sweep(server=server.url, ctx="4k", samples=1, replay=False).points
    assert {(each.status, each.prefill_tps) for each in points} == {("bad_output", None)}
    assert "truncated" in points[-1].cause


@pytest.mark.parametrize(("fill", "ctx", "least"), [("copy", 65536, 0), ("real", 8192, 7680)])
def test_a_deep_point_is_filled_at_most_once_and_its_warm_up_is_small(
    sweep, monkeypatch, fill, ctx, least
):
    script = Path(__file__).with_name("counting_worker.py")
    monkeypatch.setattr(supervisor, "WORKER_COMMAND", [sys.executable, str(script)])
    run = sweep(TINY, ctx=ctx, depth="full", fill=fill)
    [only] = run.points
    counts = re.findall(r"evaluated (\d+)", (run.folder / only.log).read_text())
    assert (only.status, only.depth) == ("ok", ctx - 512)
    assert least + 512 < sum(map(int, counts)) < least + 2560


def test_the_time_estimate_covers_a_real_fill_and_the_samples_thrown_away():
    def measured(depth):
        return point("coder", depth=depth, prefill=400, decode=25, fill="real")

    forecast = Forecast(SweepSettings(fill="real", samples=1), {"coder": 1})
    for depth in (0, 7680):
        forecast.learn(measured(depth))
    # A GPU's first sample is a warm-up if it takes under two seconds, as both of these do.
    spent_s = 65024 / 400 + 2 * (512 / 400 + 32 / 25)
    assert forecast.seconds([measured(65024)]) == pytest.approx(spent_s, rel=0.001)


@pytest.mark.parametrize(("typed", "shown"), [("12GB", "11.18 GiB"), ("12GiB", "12.00 GiB")])
def test_a_budget_is_read_and_shown_in_the_unit_that_it_names(cli, typed, shown):
    result = cli("plan", TINY, "--ctx", "1k", "--machine", "rtx5070", "--vram", typed)
    assert shown in result.stdout
