"""Check that bench's short cuts give true numbers, and that it stays out of the way.

    uv run scripts/fidelity.py [CHECK...] [--pairs 20] [--journal FILE]

The checks are copy, peer, standin, cold and overhead. All five take 35 minutes on two cores.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from bench.machine.nvidia import Nvidia
from bench.machine.sampler import Sampler
from bench.machine.sensors import Sensors
from bench.records.folders import cache_folder
from bench.records.launch import DECODE_TOKENS
from bench.records.point import spread_of
from bench.records.units import format_tokens
from contenders import FIGURES, model_file, run_bench, run_llama_bench
from copy_pairs import copy_pairs
from engine_source import llama_bench
from journal import Journal
from prepare_models import prepare
from verdicts import Verdict, ratio_verdict, report

Pair = tuple[dict, dict]


def check_copy(
    journal: Journal, pairs: int, kind: str, model: str, ctx: int, pairs_per_step: int = 20
) -> Iterator[Verdict]:
    name = f"copied / real, {kind} ({Path(model).stem}) at {format_tokens(ctx)}"
    steps = [range(n, min(pairs, n + pairs_per_step)) for n in range(0, pairs, pairs_per_step)]
    found = [
        journal.step(
            f"{name}: pairs {step[0] + 1} to {step[-1] + 1}",
            copy_pairs,
            model_file(model),
            ctx,
            step,
        )
        for step in steps
    ]
    for figure in FIGURES:
        yield ratio_verdict(f"{name}: {figure}", [r for part in found for r in part[figure]], 0.03)
    if not model.startswith("standin:"):
        yield Verdict(f"{name}: loss", "{1:.2f} copied, {0:.2f} real".format(*found[0]["loss"]))


def check_peer(
    journal: Journal, pairs: int, program: Path, model: str, ctx: str
) -> Iterator[Verdict]:
    name, ours = "bench / llama-bench, dense", partial(run_bench, model, "--ctx", ctx)
    like = journal.step(f"{name}: depths", ours)
    theirs = partial(run_llama_bench, program, model, like, "-r", 2, "-n", DECODE_TOKENS)
    results = _interleave(journal, pairs, name, ours, theirs)
    yield from _speed_verdicts(name, results, 0.05)
    for tool, runs in zip(("bench", "llama-bench"), zip(*results, strict=True), strict=True):
        columns = ([run["tps"][key] for run in runs] for key in like["tps"])
        spreads = [spread_of(speeds) for speeds in columns]
        yield Verdict(
            f"{tool}, dense: spread from run to run", f"{min(spreads):.1%} to {max(spreads):.1%}"
        )


def check_standin(journal: Journal, pairs: int, granite: str, ctx: str) -> Iterator[Verdict]:
    name = "stand-in / Granite"
    sides = (partial(run_bench, m, "--ctx", ctx) for m in ("standin:granite-3.1-1b", granite))
    yield from _speed_verdicts(name, _interleave(journal, pairs, name, *sides), 0.10)


def check_cold(journal: Journal, pairs: int, model: str) -> Iterator[Verdict]:
    name = f"cold prefill at 8k, estimated / real ({Path(model).stem})"
    copied = partial(run_bench, model, "--ctx", "8k")
    real = partial(copied, "--fill", "real", "--depth", "full", "--samples", 1)
    results = _interleave(journal, pairs, name, copied, real)
    yield ratio_verdict(name, [a["cold_prefill_s"] / b["cold_prefill_s"] for a, b in results], 0.10)


def check_overhead(journal: Journal) -> Iterator[Verdict]:
    share = journal.step("sampler", _sampler_share)
    yield Verdict("the sampler's share of a core", f"{share:.2%}", "under 1%", share < 0.01)
    seconds = journal.step("help", lambda: median(_help_seconds() for _ in range(20)))
    yield Verdict("`bench --help`", f"{seconds:.3f} s", "under 0.2 s", seconds < 0.2)


def _interleave(
    journal: Journal, pairs: int, name: str, first: Callable[[], dict], second: Callable[[], dict]
) -> list[Pair]:
    def pair(swapped: int) -> Pair:
        return (second(), first())[::-1] if swapped else (first(), second())

    return [journal.step(f"{name}: pair {n + 1}", pair, n % 2) for n in range(pairs)]


def _speed_verdicts(name: str, results: list[Pair], tolerance: float) -> Iterator[Verdict]:
    for key in sorted(results[0][0]["tps"]):
        ratios = [a["tps"][key] / b["tps"][key] for a, b in results]
        yield ratio_verdict(f"{name}: {key}", ratios, tolerance)


def _sampler_share(seconds: float = 15) -> float:
    with closing(Sampler(os.getpid(), Sensors(Nvidia()))):
        started = time.process_time()
        time.sleep(seconds)
        return (time.process_time() - started) / seconds


def _help_seconds() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "bench", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def cpu_checks(journal: Journal, pairs: int, wanted: list[str]) -> Iterator[Verdict]:
    dense, moe = str(prepare("smollm2")), str(prepare("granite"))
    if "copy" in wanted:
        yield from check_copy(journal, pairs, "dense", dense, 8192)
        yield from check_copy(journal, pairs, "MoE", moe, 8192)
        yield from check_copy(journal, pairs, "sliding window", "standin:tiny-gpt-oss", 8192)
        yield from check_copy(journal, pairs, "hybrid", "standin:tiny-qwen3next", 8192)
    if "peer" in wanted:
        yield from check_peer(journal, pairs, llama_bench(cache_folder("engine")), dense, "2k")
    if "standin" in wanted:
        yield from check_standin(journal, pairs, moe, "2k")
    if "cold" in wanted:
        yield from check_cold(journal, pairs, dense)
    if "overhead" in wanted:
        yield from check_overhead(journal)


if __name__ == "__main__":
    checks = ["copy", "peer", "standin", "cold", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(checks)}; default all")
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--journal", type=Path, help="keeps finished pairs, to go on after a stop")
    given = parser.parse_args()
    if unknown := set(given.checks) - set(checks):
        parser.error(f"unknown check {unknown.pop()}")
    raise SystemExit(
        report(cpu_checks(Journal(given.journal), given.pairs, given.checks or checks))
    )
