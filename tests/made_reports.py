"""Made-up runs that between them hold something for every part of a report."""

import json
import math
from pathlib import Path

from bench.records.health import Check
from bench.records.point import Choice, DeviceBytes, Point, Rate
from bench.records.replay import Miss, Turn
from bench.records.run import MachineState
from bench.records.settings import ConversationSettings
from bench.records.trial import Attempt, TrialFacts, TrialSettings
from made_runs import ENGINE, GIB, model, point, stored

WINDOWS = (8192, 16384, 32768, 65536, 131072)
NAMES = (
    "Qwen3-Coder-30B-A3B-Instruct-UD-Q4_K_XL",
    "gpt-oss-20b-MXFP4",
    "Devstral-Small-2-24B-Instruct-2512-Q4_K_M",
    "gemma-3-12b-it-Q4_K_M",
    "Meta-Llama-3.1-8B-Instruct-Q8_0",
    "Qwen3.5-9B-Q5_K_M",
    "GLM-4.7-Flash-Q4_K_M",
    "granite-4.0-h-small-Q4_K_M",
    "DeepSeek-Coder-V2-Lite-Instruct-Q6_K",
    "phi-4-Q4_K_M",
    "Seed-OSS-36B-Instruct-IQ4_XS",
    "SmolLM3-3B-Q8_0",
)


def failed(name, ctx, status="out_of_memory", **fields):
    known = {"gpu_layers": 49, "threads": 8, "depth": ctx - 512, "log": "logs/worker-001.log"}
    return Point(model=name, ctx=ctx, status=status, **known | {"cause": "no room"} | fields)


def sampled(name, ctx, depth, speed, **fields):
    """It slows with depth, and its cache grows with the window."""
    decode = speed / (1 + depth / 60_000)
    held = DeviceBytes(weights_bytes=5 * GIB, kv_bytes=ctx * 40_000, compute_bytes=GIB // 2)
    return point(name, ctx, 20 * decode, depth=depth).but(
        **{
            "prefill": Rate(tokens=512, samples_s=[512 / 20 / decode * n for n in (0.95, 1, 1.04)]),
            "decode": Rate(tokens=32, samples_s=[32 / decode * n for n in (0.97, 1, 1.05)]),
            "buffers": {"CUDA0": held, "CPU": DeviceBytes(weights_bytes=9 * GIB)},
            "vram_bytes": held.total_bytes + GIB // 3,
            "ram_bytes": 10 * GIB,
            "swap_bytes": 0,
        }
        | fields
    )


def swept(name, speed):
    return [sampled(name, ctx, depth, speed) for ctx in WINDOWS for depth in (0, ctx - 512)]


def offloaded(name, speed):
    """`auto` meets a failure and then a cliff at each window. The largest swaps."""
    for step, ctx in enumerate(WINDOWS):
        best, depth = 16 + 4 * step, ctx - 512
        chosen = {"cpu_moe": best, "auto": True, "log": "logs/worker-001.log"}
        if ctx == WINDOWS[-1]:
            chosen |= {"flags": ("swapping",), "swap_bytes": 3 * GIB}
        cliff = {"status": "does_not_fit", "cause": "a speed cliff: 4.0 times slower"}
        points = [sampled(name, ctx, at, speed - 4 * step, **chosen) for at in (0, depth)]
        probes = [
            failed(name, ctx, cpu_moe=best - 8, auto=True),
            sampled(name, ctx, depth, speed / 4, **chosen | cliff | {"cpu_moe": best - 4}),
            points[1],
            sampled(name, ctx, depth, speed - 4 * step - 9, **chosen | {"cpu_moe": best + 4}),
        ]
        yield from points
        launch = points[0].launch
        yield Choice(model=name, asked=launch.but(cpu_moe=0), chosen=launch, probes=probes)


def conversation(name, turns=10):
    for number in range(1, turns + 1):
        prompt = 12_000 + 1500 * number
        cause = {4: "edit mid-history", 7: "changing header"}.get(number)
        lost = {4: 6000, 7: prompt - 1500}.get(number, 0)
        cached = 0 if number == 1 else prompt - 1500 - lost
        yield Turn(
            model=name,
            number=number,
            status="ok",
            prompt_tokens=prompt,
            cached_tokens=cached,
            cached_source="server",
            ideal_cached_tokens=cached,
            first_token_s=(prompt - cached) / 900,
            total_s=(prompt - cached) / 900 + 7,
            misses=[Miss(cause=cause, fix="Keep it.", tokens=lost, lost_s=lost / 900)]
            if cause
            else [],
        )


def write_telemetry(folder, seconds):
    """With one spike of 95 °C that lasts a second."""
    with (Path(folder) / "telemetry.jsonl").open("w") as log:
        for second in range(seconds):
            wave = math.sin(20 * second / seconds) + math.sin(second) / 5
            reading = {
                "time_s": 1.8e9 + second,
                "ram_bytes": int((10 + wave) * GIB),
                "available_bytes": 9 * GIB,
                "process_vram_bytes": int((6 + 4 * second / seconds) * GIB),
                "swap_used_bytes": GIB * (second > 0.8 * seconds),
                "temperature_c": 95 if second == seconds // 3 else int(70 + 5 * wave),
                "clock_mhz": int(2700 - 100 * wave),
                "power_w": 200 + 20 * wave,
                "throttle_reasons": [],
                "pcie_link": [5, 16],
                "energy_j": 200.0 * second,
                "major_faults": second,
            }
            log.write(json.dumps(reading) + "\n")


def trial(results, names, **fields):
    facts = TrialFacts(
        settings=TrialSettings(
            task="/home/alice/tasks/todo", harness_arguments=("--key", "s3cret")
        ),
        task_name="todo",
        task_id="0",
        contenders=names,
    )
    attempts = [
        Attempt(
            number=number,
            contender=name,
            model=name,
            model_key=name,
            outcome="passed" if number > place else "timed_out",
            wall_s=200 * number,
            checks_passed=4 * (number > place),
            checks_total=4,
            responses=12,
            hit_rate=0.8,
            folder="attempts",
        )
        for place, name in enumerate(names)
        for number in (1, 2)
    ]
    return stored(results, list(map(model, names)), attempts, kind="trial", trial=facts, **fields)


def many_runs(results, names=NAMES, sweeps=4, telemetry_s=600):
    """Each sweep has every model. Half-way the driver changes, and later the engine."""
    models = [model(name, billions=30 - 2 * place) for place, name in enumerate(names)]
    for number in range(sweeps):
        is_updated = number >= sweeps / 2
        records = [*offloaded(names[0], 60 - 8 * is_updated)]
        for place, name in enumerate(names[1:]):
            points = swept(name, (25 + 14 * place) * (1 - is_updated / 8 + math.sin(number) / 50))
            records += points if place % 4 else [*points[:-2], failed(name, WINDOWS[-1])]
        records += [turn for name in names for turn in conversation(name, 4)]
        state = MachineState(gpu_driver="590.44" if is_updated else "580.65")
        engine = ENGINE.but(commit="def5678") if number >= 0.75 * sweeps else ENGINE
        last = stored(results, models, records, state=state, engine=engine)
        write_telemetry(Path(results, last), telemetry_s)
    now = {"state": state, "engine": engine}
    played = ConversationSettings(events="edit,header")
    stored(
        results, models[:1], [*conversation(names[0])], kind="replay", conversation=played, **now
    )
    check = Check(name="swap", verdict="warn", detail="2 GiB is in use", remedy="Close a program.")
    stored(results, [], [check], kind="qualify", **now)
    trial(results, names[:3], **now)
    return last
