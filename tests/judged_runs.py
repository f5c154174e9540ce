"""Runs with chosen figures, for the code that judges them."""

from datetime import datetime
from pathlib import Path

from bench.records import store
from bench.records.point import Point, Rate
from bench.records.run import Run


def point(prefill=1000, decode=70, samples=(1, 1, 1), **fields):
    rates = {
        "prefill": Rate(tokens=512, samples_s=(512 / prefill,) * 3),
        "decode": Rate(tokens=32, samples_s=[share * 32 / decode for share in samples]),
    }
    usual = {"model": "coder", "ctx": 8192, "depth": 0, "gpu_layers": 49, "status": "ok"}
    return Point(**usual | (rates if fields.get("status", "ok") == "ok" else {}) | fields)


def run(*points, results=None, **fields):
    """It is stored if `results` is given."""
    started = datetime.now().astimezone()
    usual = {
        "run_id": store.new_run_id(started),
        "started": started,
        "bench_version": "0",
        "settings": {},
        "machine": {"cpu": "Core i5", "gpus": [{"name": "RTX 5060", "memory_bytes": None}]},
        "state": {"gpu_driver": "576.33", "cuda": "12.9", "kernel": "6.8"},
        "engine": {"commit": "f5e6915", "features": "CPU : AVX2 = 1 | FMA = 1 |"},
        "devices": [gpu("RTX 5060")],
        "models": [{"name": "coder", "source": "coder.gguf", "identity": "a" * 64, "layers": 48}],
        "workload": {"name": "reference", "sha256": "0" * 64},
    }
    state = usual["state"] | fields.pop("state", {})
    made = Run(**usual | fields | {"state": state}, folder=Path("made"), points=points)
    if results:
        made = made.but(folder=store.create_run(Path(results), made.manifest))
        store.write_points(made.folder, points)
    return made


def gpu(description):
    return {"name": "GPU0", "description": description, "kind": "gpu", "memory_bytes": 2**33}


def verdicts(comparison):
    """By metric, for a comparison with one of each."""
    return {f.metric: f.verdict for point in comparison.points for f in point.figures}


def changes(comparison):
    return {change.name: (change.before, change.after) for change in comparison.changes}
