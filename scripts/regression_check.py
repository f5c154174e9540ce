"""On a real machine, `bench check` must not cry wolf, must catch a slower engine, and be quick.

uv run scripts/regression_check.py [--checks 20] [--slow-checks 2] [--build-only]
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from bench.records.folders import cache_folder
from engine_source import build_commands, full_source, trim
from prepare_models import prepare
from verdicts import Verdict, report

VECTOR_OPTIONS = ("NATIVE", "SSE42", "AVX", "AVX2", "BMI2", "FMA", "F16C", "LLAMAFILE")
CHECKS_PER_SWEEP = 5
MOST_INCONCLUSIVE_SHARE, MOST_SWEEPS = 8 / 20, 2.5


def scalar_engine() -> Path:
    """The pinned engine without x86's optional vector instructions, built once."""
    cache = cache_folder("engine")
    build = cache / "scalar"
    if not any(build.glob("bin/libllama.*")):
        if not (cache / "trimmed" / "COMMIT").exists():
            trim(full_source(cache), cache / "trimmed")
        configure, make = build_commands(cache / "trimmed", build, None)
        configure += [f"-DGGML_{option}=OFF" for option in VECTOR_OPTIONS]
        for command in (configure, ["llama" if word == "llama-bench" else word for word in make]):
            subprocess.run(command, check=True, stdout=2)
    return build / "bin"


def run(results: str, *words: str, **environment: str) -> tuple[dict[str, Any], float]:
    """As a user runs it, start-up included."""
    line = [sys.executable, "-m", "bench", *words, "--results", results, "--json"]
    started = perf_counter()
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment)
    seconds = perf_counter() - started
    if done.returncode not in (0, 1, 3) or not done.stdout:
        raise SystemExit(done.stderr)
    found = json.loads(done.stdout)
    outcome = " ".join([found.get("verdict", ""), *found.get("reasons", ())])
    print(f"{words[0]}, {seconds:.1f} s {outcome}", file=sys.stderr)
    return found, seconds


def figures(results: str, options: argparse.Namespace, slow: Path | None) -> Iterator[Verdict]:
    model = options.model or str(prepare("smollm2"))
    sweep = ("sweep", model, "--ctx", options.ctx, "--device", "none")
    sweep += () if options.replay else ("--no-replay",)
    run(results, *sweep)  # The first also hashes the model and measures the memory's speed.
    sweeps_s, checks = [run(results, *sweep)[1]], []
    run(results, "baseline", "save", "before", *options.save)
    for number in range(1, options.checks + 1):
        checks.append(run(results, "check"))
        if number % CHECKS_PER_SWEEP == 0:
            sweeps_s.append(run(results, *sweep)[1])

    tally = Counter(found["verdict"] for found, _ in checks)
    most = int(MOST_INCONCLUSIVE_SHARE * len(checks))
    clean = f"{len(checks)} checks with nothing changed"
    yield Verdict(f"{clean}: regressed", str(tally["regressed"]), "0", not tally["regressed"])
    doubts = tally["inconclusive"]
    yield Verdict(f"{clean}: inconclusive", str(doubts), f"at most {most}", doubts <= most)
    sweep_s = median(sweeps_s)
    ratios = [s / sweep_s for found, s in checks if found["verdict"] in ("unchanged", "improved")]
    name, target = f"a check that finds nothing, over a sweep of {sweep_s:.1f} s", "at most 2.5"
    if ratios:
        over = sum(ratio > MOST_SWEEPS for ratio in ratios)
        measured = (
            f"mean {fmean(ratios):.2f}, worst {max(ratios):.2f}; {over} of {len(ratios)} over"
        )
        yield Verdict(name, measured, target, fmean(ratios) <= MOST_SWEEPS)
    else:
        yield Verdict(name, "there was none", target, met=False)
    if slow:
        yield from _with_a_slower_engine(results, slow, options.slow_checks)


def _with_a_slower_engine(results: str, slow: Path, count: int) -> Iterator[Verdict]:
    checks = [run(results, "check", LLAMA_CPP_LIB_PATH=str(slow))[0] for _ in range(count)]
    caught = sum(found["verdict"] == "regressed" for found in checks)
    yield Verdict("a slower engine: caught", f"{caught} of {count}", "all", caught == count)
    names = [{change["name"] for change in found["changes"]} for found in checks]
    named = sum(bool(each) and all(n.startswith("engine") for n in each) for each in names)
    yield Verdict("a slower engine: named alone", f"{named} of {count}", "all", named == count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", type=int, default=20)
    parser.add_argument("--slow-checks", type=int, default=2, help="0 needs no build")
    parser.add_argument("--model", help="default: SmolLM2")
    parser.add_argument("--ctx", default="1k")
    parser.add_argument("--replay", action="store_true", help="gate the hit rate too")
    parser.add_argument("--build-only", action="store_true")
    parser.add_argument("save", nargs="*", help="after --, options for `bench baseline save`")
    arguments = parser.parse_args()
    engine = scalar_engine() if arguments.slow_checks else None
    if not arguments.build_only:
        with TemporaryDirectory() as folder:
            raise SystemExit(report(figures(folder, arguments, engine)))
