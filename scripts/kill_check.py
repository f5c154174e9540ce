"""Kill real sweeps at 50 random moments and resume them: no point may be lost or doubled.

uv run scripts/kill_check.py
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import bench
from bench.records import store
from verdicts import Verdict, report

KILLS, SEED = 50, 0
WORKER_EXIT_S = 5
SWEEP = [sys.executable, "-m", "bench", "sweep"]
GRID = ["standin:tiny-dense", "standin:tiny-moe", "standin:tiny-qwen3next", "--ctx", "1k..4k"]
GRID += ["--kv", "f16,q8_0", "--samples", "1", "--threads", "1", "--device", "none"]


def start(results: Path) -> psutil.Popen:
    """As a user would: a sweep that was killed before it had a run is started again."""
    words = ["--resume"] if store.run_folders(results) else GRID
    command = [*SWEEP, *words, "--results", str(results)]
    # A killed sweep cannot remove its temporary folder.
    environment = os.environ | {"TMPDIR": str(results.parent)}
    quiet = subprocess.DEVNULL
    return psutil.Popen(command, env=environment, stdout=quiet, stderr=quiet)


def stored(results: Path) -> list[bench.Point]:
    return [point for run in store.run_folders(results) for point in store.read_run(run).points]


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(sweep: psutil.Popen) -> int:
    """Returns how many workers outlived it."""
    workers = sweep.children()
    sweep.kill()
    sweep.wait()
    deadline = time.monotonic() + WORKER_EXIT_S
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return sum(map(is_alive, workers))


def complete(results: Path, moments: random.Random, within_s: float, tally: Counter[str]) -> None:
    """Kill and resume one sweep until it ends by itself."""
    while True:
        before, sweep = stored(results), start(results)
        try:
            code = sweep.wait(moments.uniform(0, within_s) if tally["kills"] < KILLS else None)
        except psutil.TimeoutExpired:
            code = None
            tally.update(kills=1, workers=kill(sweep))
        after = stored(results)
        tally["lost"] += sum(point not in after for point in before)
        if code is not None:
            tally["errors"] += code != 0
            return
        tally["kills while measuring"] += len(before) < len(after) < tally["planned"]


def checks(folder: Path) -> Iterator[Verdict]:
    for name in ("warm-up", "undisturbed"):
        started = time.monotonic()
        if start(folder / name).wait():
            raise SystemExit(f"This fails even undisturbed: bench sweep {' '.join(GRID)}")
    whole_s = time.monotonic() - started
    wanted = Counter(point.key for point in stored(folder / "undisturbed"))
    moments, tally = random.Random(SEED), Counter(planned=wanted.total())
    while tally["kills"] < KILLS:
        tally["sweeps"] += 1
        complete(results := folder / str(tally["sweeps"]), moments, 0.6 * whole_s, tally)
        found = Counter(point.key for point in stored(results))
        tally.update(lost=(wanted - found).total(), doubled=(found - wanted).total())
        tally["failed"] += sum(point.status != "ok" for point in stored(results))
    yield Verdict("kills", f"{tally['kills']}, in {tally['sweeps']} sweeps of {len(wanted)} points")
    amid = tally["kills while measuring"]
    yield Verdict("kills between two new points", str(amid), "10 or more", amid >= 10)
    for name, key in (
        ("points lost", "lost"),
        ("points doubled", "doubled"),
        ("points that failed", "failed"),
        ("resumes that ended in an error", "errors"),
        ("workers left running", "workers"),
    ):
        yield Verdict(name, str(tally[key]), "0", not tally[key])


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        raise SystemExit(report(checks(Path(temporary))))
