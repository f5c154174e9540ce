"""The measuring half of gpu_check.py, which starts it on the engine that it built."""

import argparse
import subprocess
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import fidelity
from bench.catalog.random_weights import random_tensors
from bench.catalog.shapes import find_shape
from contenders import sweep_points
from gpu_check import RUN_AGAIN
from head_to_head import head_to_head
from journal import Journal, OutOfTimeError
from rpc_server import loopback_rpc_server
from verdicts import Verdict, report


@dataclass(frozen=True)
class Plan:
    windows: str
    pairs: int
    rounds: int
    models: dict[str, tuple[str, list[int]]]
    """For each kind of cache: a stand-in, and the windows at which its copy is checked."""


# Everything fits in 12 GB, which is what holds two of the models to 32k.
ON_GPU = Plan(
    windows="8k..128k",
    pairs=20,
    rounds=3,
    models={
        "dense": ("standin:llama-3.1-8b", [8192, 32768]),
        "MoE": ("standin:granite-3.1-1b", [8192, 131072]),
        "sliding window": ("standin:gemma-3-12b", [8192, 32768]),
        "hybrid": ("standin:qwen3.5-9b", [8192, 131072]),
    },
)
REHEARSAL = Plan(
    windows="8k..32k",
    pairs=6,
    rounds=1,
    models={
        "dense": ("standin:tiny-dense", [8192]),
        "MoE": ("standin:tiny-moe", [8192]),
        "sliding window": ("standin:tiny-gemma3", [8192]),
        "hybrid": ("standin:tiny-qwen35", [8192]),
    },
)


def smi_bytes(query: str) -> int:
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(command, text=True).split())) * 2**20


def vram_both_ways(model: str, ctx: int) -> tuple[int | None, int]:
    """bench's peak, and the rise that nvidia-smi shows over the same sweep."""
    try:
        seen = [smi_bytes(query := "--query-gpu=memory.used")]
    except ValueError:  # A GB10 answers [N/A].
        seen = [smi_bytes(query := "--query-compute-apps=used_memory")]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            seen.append(smi_bytes(query))

    threading.Thread(target=watch).start()
    try:
        _, run = sweep_points(model, "--ctx", ctx, "--depth", "full", "--samples", 10)
    finally:
        done.set()
    return run["points"][0]["vram_bytes"], max(seen) - seen[0]


def check_vram(journal: Journal, model: str, windows: list[int]) -> Iterator[Verdict]:
    for ctx in windows:
        name = f"VRAM at {ctx // 1024}k, bench against nvidia-smi"
        ours, theirs = journal.step(name, vram_both_ways, model, ctx)
        measured = f"{(ours or 0) / 2**20:.0f} against {theirs / 2**20:.0f} MiB"
        close = bool(ours) and abs(ours - theirs) <= 0.05 * theirs
        yield Verdict(name, measured if ours else "bench read none", "within 5%", close)


def offload_points(model: str, rehearse: bool) -> list[dict]:
    half = find_shape(model).layers // 2
    with loopback_rpc_server() if rehearse else nullcontext([None]) as (endpoint, *_):
        options = ["--ctx", "8k", "--depth", "full", "--cpu-moe", f"0,{half},all"]
        _, run = sweep_points(model, *options, *(["--rpc", endpoint] if endpoint else []))
    return run["points"]


def check_expert_offload(journal: Journal, model: str, rehearse: bool) -> Iterator[Verdict]:
    def on_devices(point: dict) -> int:
        return sum(b["weights_bytes"] for name, b in point["buffers"].items() if name != "CPU")

    points = journal.step("expert offload", offload_points, model, rehearse)
    experts = [tensor for tensor in random_tensors(find_shape(model)) if "_exps" in tensor.name]
    for point in points:
        name = f"--cpu-moe {point['cpu_moe']}"
        speeds = f"prefill {point['prefill_tps']:.0f}, decode {point['decode_tps']:.1f} tok/s"
        yield Verdict(f"{name} at 8k", speeds)
        if due := sum(
            t.size_bytes for t in experts if int(t.name.split(".")[1]) < point["cpu_moe"]
        ):
            share = (on_devices(points[0]) - on_devices(point)) / due
            name += ": bytes that left the device / those layers' experts"
            yield Verdict(name, f"{share:.3f}", "within 2%", abs(share - 1) <= 0.02)


def all_checks(journal: Journal, given: argparse.Namespace) -> Iterator[Verdict]:
    plan = REHEARSAL if given.rehearse else ON_GPU
    program = given.work / "build" / "bin" / "llama-bench"
    dense, moe = plan.models["dense"][0], plan.models["MoE"][0]
    run = journal.step("first sweep", lambda: sweep_points(moe, "--ctx", plan.windows)[1])
    devices = ", ".join(device["description"] for device in run["devices"])
    yield Verdict("hardware", devices or f"no GPU: {run['machine']['cpu']}")
    # The quick checks come first, so that a short loan of a GPU still shows the most.
    yield from check_expert_offload(journal, moe, given.rehearse)
    if given.rehearse:
        yield Verdict("VRAM against nvidia-smi", "not run: a rehearsal has no GPU")
    else:
        yield from check_vram(journal, *plan.models["MoE"])
    yield from fidelity.check_overhead(journal)
    yield from head_to_head(journal, program, moe, plan.windows, plan.rounds)
    for kind, (model, windows) in plan.models.items():
        for ctx in windows:
            yield from fidelity.check_copy(journal, plan.pairs, kind, model, ctx, pairs_per_step=5)
    yield from fidelity.check_peer(
        journal, plan.pairs, program, dense, "8k,32k" if not given.rehearse else "8k"
    )
    yield from fidelity.check_cold(journal, plan.pairs, dense)
    if given.granite:
        yield from fidelity.check_standin(journal, plan.pairs, given.granite, "8k")
    else:
        yield Verdict("stand-in / Granite", "not run: name the real file with --granite")


def main(given: argparse.Namespace) -> int:
    journal, verdicts = Journal(given.work / "journal.json", given.start_steps_for_s), []
    try:
        for verdict in all_checks(journal, given):
            verdicts.append(verdict)
    except OutOfTimeError:
        report(verdicts)
        return RUN_AGAIN
    print(f"Every sample is in {given.work / 'journal.json'}.")
    return report(verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("start_steps_for_s", type=float)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--granite")
    raise SystemExit(main(parser.parse_args()))
