"""Check `bench plan` against measured peaks of RAM, and against published decode speeds.

uv run scripts/plan_accuracy.py [--published FOLDER] [MODEL...]
"""

import argparse
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import bench
from bench.records.units import format_bytes, format_tokens
from contenders import sweep_points
from prepare_models import prepare
from verdicts import Verdict, report

LLMFIT_FILES = {
    "rtx5070": "rtx5070_40-models.llmfit.json",
    "gb10": "gb10_61-models.llmfit.json",
    "m4pro": "m4pro_40-models.llmfit.json",
}
# Published names of the shapes that have a stand-in.
SHAPES = {
    "Meta-Llama-3.1-8B-Instruct": "llama-3.1-8b",
    "gemma-3-12b-it": "gemma-3-12b",
    "Qwen3.5-9B": "qwen3.5-9b",
    "gpt-oss-20b": "gpt-oss-20b",
    "Qwen3-30B-A3B": "qwen3-coder-30b",
    "Qwen3-Coder-Next": "qwen3-coder-next",
}


@dataclass(frozen=True)
class SpeedError:
    machine: str
    standin: str
    published_tps: float
    estimated_tps: float
    offloaded: bool

    @property
    def error(self) -> float:
        return self.estimated_tps / self.published_tps - 1


def _published(folder: Path) -> Iterator[tuple[str, str, float]]:
    for machine, name in LLMFIT_FILES.items():
        for row in json.loads((folder / name).read_bytes())["results"]:
            for published, standin in SHAPES.items():
                if published in row["model"]:
                    yield machine, standin, row["avgTps"]
    log = (folder / "gb10_decode-at-depth.llama-bench.log").read_text(encoding="utf-8")
    row = re.search(r"qwen3moe 30B.A3B.*tg64 @ d512 \| +([\d.]+)", log)
    yield "gb10", "qwen3-coder-30b", float(row[1])


def speed_errors(folder: Path) -> list[SpeedError]:
    errors = []
    for machine, standin, published in _published(folder):
        [plan] = bench.plan(f"standin:{standin}", machine=machine, ctx="4k", kv="f16").plans
        errors.append(SpeedError(machine, standin, published, plan.decode_tps, plan.cpu_moe > 0))
    return errors


def check_speeds(folder: Path) -> Iterator[Verdict]:
    errors = speed_errors(folder)
    for e in errors:
        name = f"{e.machine}, {e.standin}" + ", experts on the CPU" * e.offloaded
        yield Verdict(name, f"{e.estimated_tps:.1f} for {e.published_tps:.1f}: {e.error:+.0%}")
    yield _check_stated_offload(folder)
    groups = {
        "all": errors,
        "wholly on the GPU": [e for e in errors if not e.offloaded],
        "experts on the CPU": [e for e in errors if e.offloaded],
    }
    for name, group in groups.items():
        middle = median(abs(e.error) for e in group)
        target = "within 25%" if name == "all" else ""
        yield Verdict(
            f"median error, {name}", f"{middle:.0%}", target, not target or middle <= 0.25
        )


def _check_stated_offload(folder: Path) -> Verdict:
    """Another card, but the one known shape whose placement and RAM were published."""
    table = (folder / "rtx4070_qwen3-coder-next_offload.author-table.md").read_text("utf-8")
    published = float(re.search(r"N_CPU_MOE=40.*\*\*([\d.]+)", table)[1])
    machine = {"machine": "rtx5070", "ram": "64GiB", "vram_bandwidth": 504, "ram_bandwidth": 96}
    [plan] = bench.plan("standin:qwen3-coder-next", ctx="4k", cpu_moe=40, **machine).plans
    measured = f"{plan.decode_tps:.1f} for {published}: {plan.decode_tps / published - 1:+.0%}"
    return Verdict("RTX 4070, qwen3-coder-next, --cpu-moe 40 (in no median)", measured)


def check_ram(model: str, windows: str) -> Iterator[Verdict]:
    plans = bench.plan(model, ctx=windows, device="none").plans
    options = ["--ctx", windows, "--depth", "full", "--samples", 1, "--device", "none"]
    for plan, point in zip(plans, sweep_points(model, *options)[1]["points"], strict=True):
        ratio = plan.ram_bytes / point["ram_bytes"]
        name = f"peak RAM, {plan.model} at {format_tokens(plan.ctx)}"
        sizes = (
            f"{format_bytes(plan.ram_bytes)} planned, {format_bytes(point['ram_bytes'])} measured"
        )
        yield Verdict(name, f"{ratio:.3f} ({sizes})", "within 5%", abs(ratio - 1) <= 0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", help="default: Granite and standin:gpt-oss-20b")
    parser.add_argument("--ctx", default="2k,16k")
    parser.add_argument("--published", type=Path, help="the folder of published results")
    given = parser.parse_args()
    models = given.models or [str(prepare("granite")), "standin:gpt-oss-20b"]
    verdicts = [verdict for model in models for verdict in check_ram(model, given.ctx)]
    raise SystemExit(
        report([*verdicts, *(check_speeds(given.published) if given.published else ())])
    )
