"""When two figures with the same settings still measure different things."""

from collections.abc import Iterator

from bench.comparing.metrics import PREFILL, Metric
from bench.records.point import Point
from bench.records.run import Run

WHOLE_DEPTH = "not comparable: llama-benchy's prefill at depth averages over the whole depth"


def _offloads_experts(point: Point) -> bool:
    return bool(point.cpu_moe) or point.other_settings.get("ot", "none") != "none"


def _other_experts(before: Run, after: Run) -> str:
    old, new = before.workload.name, after.workload.name
    texts = "two different texts" if old == new else f"{old} and {new}"
    texts = texts.replace("reference", "real text")
    return f"not comparable: {texts} pick different experts, which sets the speed under offload"


def why_incomparable(metric: Metric, old: Point, new: Point, before: Run, after: Run) -> str | None:
    """For runs with different workloads."""
    if metric.timed and (_offloads_experts(old) or _offloads_experts(new)):
        return _other_experts(before, after)
    if metric is PREFILL and old.depth and "llama-benchy" in (old.imported, new.imported):
        return WHOLE_DEPTH
    return None


def caveats(before: Run, after: Run) -> Iterator[str]:
    if before.workload != after.workload and any(
        map(_offloads_experts, before.points + after.points)
    ):
        yield f"Speeds with experts on the CPU are {_other_experts(before, after)}."
    if "import" in (before.kind, after.kind):
        yield "An imported file records no driver, toolkit or clocks, which may differ too."
    for run in (before, after):
        if not run.complete:
            yield f"Run {run.run_id} is unfinished."
        builds = dict.fromkeys(point.other_settings.get("build") for point in run.points)
        if len(builds) > 1:
            listed = ", ".join(build or "one unnamed" for build in builds)
            yield f"One side holds several builds: {listed}. FILE@BUILD picks one."
