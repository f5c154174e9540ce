"""A worker that fails costs one point, and those that its failure rules out."""

import sys
from pathlib import Path

import psutil
import pytest

from bench.engine import supervisor
from bench.engine.diagnosis import explain_death


def statuses(run):
    return [p.status for p in sorted(run.points, key=lambda p: (p.kv_type, p.ctx, p.depth))]


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("abort", "crashed", ": ggml-cuda.cu:97: CUDA error: an illegal memory access"),
        ("kill", "crashed", "signal 9"),
        ("exit", "crashed", "exited with code 0"),
        ("sleep", "timed_out", "hung in prefill"),
        ("spin", "timed_out", "--timeout"),
    ],
)
def test_a_death_or_hang_costs_one_point(sweep, inject, monkeypatch, fault, status, cause):
    monkeypatch.setattr(supervisor, "IDLE_LIMIT_S", 2)
    inject(fault, "prefill", ctx=2048, depth=1536)
    before = psutil.Process().children()
    run = sweep("standin:tiny-dense", ctx="1k..4k", timeout=6)
    assert statuses(run) == ["ok", "ok", "ok", status, "ok", "ok"]
    lost = run.points[3]
    assert cause in lost.cause
    log = (run.folder / lost.log).read_text()
    assert "buffer size" in log
    assert str(Path.home()) not in log
    assert psutil.Process().children() == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the address-space limit")
def test_a_cache_that_cannot_be_allocated_rules_out_larger_windows(sweep, inject):
    inject("limit_memory", "open", ctx=65536)
    run = sweep("standin:tiny-dense", ctx="1k,64k,128k", kv="f32")
    assert statuses(run) == ["ok", "ok", "out_of_memory", *["does_not_fit"] * 3]
    assert "insufficient memory" in run.points[2].cause
    assert "not tried" in run.points[-1].cause
    assert len(list((run.folder / "logs").iterdir())) == 1


def test_running_out_at_depth_rules_out_only_deeper_points_of_the_same_settings(sweep, inject):
    inject("device_out_of_memory", "prefill", ctx=2048, depth=1536)
    run = sweep("standin:tiny-dense", ctx="2k,4k", kv="f16,q8_0")
    assert statuses(run) == ["ok", "out_of_memory", "ok", "does_not_fit"] * 2


def test_a_kill_during_loading_proves_nothing_about_other_points(sweep, inject):
    inject("kill", "load")
    run = sweep("standin:tiny-dense")
    assert statuses(run) == ["crashed", "crashed"]
    assert run.points[0].log != run.points[1].log


def test_a_kill_by_the_kernel_is_out_of_memory(sweep, inject, monkeypatch):
    counts = iter(range(1000))
    monkeypatch.setattr(supervisor, "_oom_kills", lambda: next(counts))
    inject("kill", "load")
    assert statuses(sweep("standin:tiny-dense")) == ["out_of_memory", "does_not_fit"]


def test_a_harmless_allocation_warning_does_not_turn_a_crash_into_out_of_memory():
    lines = ["warning: failed to allocate 512 MiB of pinned memory"]
    assert explain_death("signal 11", lines, killed_for_memory=False).status == "crashed"
