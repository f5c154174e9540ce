"""What cannot fit is never loaded, and what outgrows its plan is ended."""

from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from bench.catalog.shapes import MINIATURES
from bench.catalog.standins import write_standin
from bench.machine.host import host_memory
from bench.planning import hardware
from bench.planning.speed import is_implausible
from bench.records.folders import cache_folder

MIB, GIB = 2**20, 2**30


def test_a_window_too_large_for_the_host_is_refused_without_a_load(sweep, ram):
    ram(300 * MIB)
    run = sweep("standin:tiny-deepseek2", ctx="2k,128k", kv="f32")
    assert [(p.ctx, p.status, bool(p.log)) for p in run.points] == [
        *[(131072, "does_not_fit", False)] * 2,
        *[(2048, "ok", True)] * 2,
    ]
    assert "of RAM" in run.points[0].cause


def test_a_stand_in_that_fits_nowhere_is_not_even_written(sweep, ram):
    ram(8 * GIB)
    run = sweep("standin:qwen3-coder-30b", ctx="256k")
    assert {point.status for point in run.points} == {"does_not_fit"}
    assert not list(cache_folder("standins").glob("qwen3-coder-30b*"))


def test_a_placement_by_hand_past_the_cap_is_refused(sweep, rpc):
    run = sweep("standin:tiny-moe", gpu_layers="all", vram="2MiB", rpc=rpc[0], device="RPC0")
    assert {(point.status, point.log) for point in run.points} == {("does_not_fit", None)}
    assert "on RPC0" in run.points[0].cause


def test_a_model_larger_than_memory_streams_from_its_file_and_is_labelled(sweep, cli, ram):
    write_standin(replace(MINIATURES["tiny-moe"], experts=512, ffn=768), path := Path("big.gguf"))
    ram(path.stat().st_size)
    [point] = sweep(path, depth=0).points
    assert (point.status, point.streaming) == ("ok", True)
    assert "REPACK model buffer" not in next(Path("runs").glob("*/logs/*")).read_text()
    assert "streams from disk" in cli("runs", "latest").stdout


def test_the_watchdog_ends_a_worker_that_eats_into_the_floor(sweep, inject, monkeypatch):
    floor = psutil.virtual_memory().available - 700 * MIB
    monkeypatch.setattr(hardware, "host_floor_bytes", lambda total, devices: floor)
    inject("hog", "prefill", depth=1536)
    empty, full = sweep("standin:tiny-dense", timeout=10).points
    assert (empty.status, full.status) == ("ok", "out_of_memory")
    assert "watchdog" in full.cause


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app\n",
            {
                "pod/app/memory.max": "max",
                "pod/memory.max": GIB,
                "pod/memory.current": 900 * MIB,
                "pod/memory.stat": f"active_file {100 * MIB}\ninactive_file {500 * MIB}",
            },
        ),
        (
            "3:cpu,cpuacct:/\n4:memory:/docker/abc\n",
            {
                "memory/memory.limit_in_bytes": GIB,
                "memory/memory.usage_in_bytes": 900 * MIB,
                "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {600 * MIB}",
            },
        ),
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_container_s_limit_counts_less_its_page_cache(cgroup, membership, files):
    cgroup(membership, files)
    assert host_memory() == (GIB, GIB - 300 * MIB)


def test_a_speed_under_a_third_of_the_estimate_is_called_out(sweep, cli, inject):
    inject("crawl", "load")
    [point] = sweep("standin:tiny-dense", depth=0).points
    assert (point.status, point.flags) == ("ok", ("implausible",))
    assert "hidden CPU fallback" in cli("runs", "latest").stdout
    assert not is_implausible(40, 115)


def test_a_real_model_s_own_speed_is_plausible(sweep, smollm2):
    [point] = sweep(smollm2, depth=0, samples=3).points
    assert "implausible" not in point.flags
    assert point.estimated_decode_tps > 0
