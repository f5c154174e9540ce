"""Time `bench sweep` against llama-bench, built from the same commit, at the same depths.

    uv run scripts/head_to_head.py [MODEL] [--ctx 2k..16k] [--rounds 3] [--journal FILE]

The default model is Granite. A round takes about a quarter of an hour on two cores.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median

from bench.records.folders import cache_folder
from bench.records.launch import DECODE_TOKENS
from bench.records.point import spread_of
from contenders import FIGURES, model_file, run_bench, run_llama_bench
from engine_source import llama_bench
from journal import Journal
from prepare_models import prepare
from verdicts import Verdict, report

LEAST_RATIOS = {"llama-bench, defaults": 10, "llama-bench, cut down": 5}


def head_to_head(
    journal: Journal, program: Path, model: str, ctx: str, rounds: int
) -> Iterator[Verdict]:
    # Whichever tool runs first must not pay for writing the model, or for fetching it from disk.
    with model_file(model).open("rb") as file:
        while file.read(2**24):
            pass
    title = f"{Path(model).stem} at {ctx}"
    runs: dict[str, list[dict]] = {"bench": [], **{name: [] for name in LEAST_RATIOS}}
    ratios: dict[str, list[float]] = {name: [] for name in LEAST_RATIOS}

    def ours() -> dict:
        name = f"{title}: bench, run {len(runs['bench']) + 1}"
        runs["bench"].append(journal.step(name, run_bench, model, "--ctx", ctx))
        return runs["bench"][-1]

    # Each llama-bench run lies between two of ours, so that the machine's drift cancels.
    before = ours()
    for number in range(1, rounds + 1):
        for name in LEAST_RATIOS:
            cut = ["-r", before["fewest_samples"], "-n", DECODE_TOKENS] if "cut" in name else []
            step = f"{title}: {name}, run {number}"
            runs[name].append(journal.step(step, run_llama_bench, program, model, before, *cut))
            after = ours()
            ratios[name].append(
                runs[name][-1]["wall_s"] / fmean([before["wall_s"], after["wall_s"]])
            )
            before = after

    for name, least in LEAST_RATIOS.items():
        each = ", ".join(f"{ratio:.1f}" for ratio in ratios[name])
        middle = median(ratios[name])
        yield Verdict(f"{name} / bench", f"{middle:.1f}x ({each})", f"{least}x", middle >= least)
    for name, results in runs.items():
        yield Verdict(f"{name}: wall time", ", ".join(f"{r['wall_s']:.0f} s" for r in results))
    for name, results in runs.items():
        if len(results) > 1:
            yield Verdict(f"{name}: spread from run to run", _spreads(results))


def _spreads(results: Sequence[dict]) -> str:
    """Standard deviation over mean for each speed: the median and the worst over the depths."""
    parts = []
    for figure in FIGURES:
        columns = ([r["tps"][key] for r in results] for key in results[0]["tps"] if figure in key)
        spreads = [spread_of(speeds) for speeds in columns]
        parts.append(f"{figure} {median(spreads):.1%} (worst {max(spreads):.1%})")
    return ", ".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?")
    parser.add_argument("--ctx", default="2k..16k")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--journal", type=Path, help="keeps finished runs, to go on after a stop")
    given = parser.parse_args()
    program, model = llama_bench(cache_folder("engine")), given.model or str(prepare("granite"))
    raise SystemExit(
        report(head_to_head(Journal(given.journal), program, model, given.ctx, given.rounds))
    )
