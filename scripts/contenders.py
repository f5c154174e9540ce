"""Run bench and llama-bench as a user would, and read their speeds in one form."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

from bench.catalog.shapes import is_standin
from bench.catalog.standins import ensure_standin

FIGURES = ("prefill", "decode")


def model_file(model: str) -> Path:
    return ensure_standin(model, print) if is_standin(model) else Path(model).absolute()


def _timed_json(command: Sequence[object]) -> tuple[float, object]:
    started = perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
    return perf_counter() - started, json.loads(done.stdout)


def sweep_points(model: str, *options: object) -> tuple[float, dict]:
    """The wall time and the JSON of a sweep in which every point must succeed."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-m", "bench", "sweep", model, "--json", "--results", results]
        wall_s, run = _timed_json([*command, "--no-replay", *options])
    if failed := [point for point in run["points"] if point["status"] != "ok"]:
        raise SystemExit(f"{model} failed at {failed[0]['ctx']}: {failed[0]['cause']}")
    return wall_s, run


def run_bench(model: str, *options: object) -> dict:
    wall_s, run = sweep_points(model, *options)
    points = run["points"]
    return {
        "wall_s": wall_s,
        "commit": run["engine"]["commit"],
        "threads": points[0]["threads"],
        "depths": sorted({point["depth"] for point in points}),
        "fewest_samples": min(len(p[figure]["samples_s"]) for p in points for figure in FIGURES),
        "cold_prefill_s": points[-1]["cold_prefill_s"],
        # Of the windows' empty points, the smallest window's is the one that llama-bench has.
        "tps": {f"{f} at {p['depth']}": p[f"{f}_tps"] for p in reversed(points) for f in FIGURES},
    }


def run_llama_bench(program: Path, model: str, like: dict, *options: object) -> dict:
    """At the depths and threads of `like`, a result of run_bench."""
    depths = ",".join(map(str, like["depths"]))
    command = [program, "-m", model_file(model), "-t", like["threads"], "-d", depths, "-o", "json"]
    wall_s, rows = _timed_json([*command, *options])
    if rows[0]["build_commit"][:7] != like["commit"][:7]:
        raise SystemExit(f"llama-bench is {rows[0]['build_commit']}, and bench {like['commit']}.")
    speeds = {
        f"{'prefill' if row['n_prompt'] else 'decode'} at {row['n_depth']}": row["avg_ts"]
        for row in rows
    }
    return {"wall_s": wall_s, "tps": speeds}
