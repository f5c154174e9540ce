"""Stored runs with made-up figures, for the commands that only read runs."""

import hashlib
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from bench.records import store
from bench.records.point import DeviceBytes, Point, Rate
from bench.records.run import (
    Device,
    EngineBuild,
    Gpu,
    Machine,
    MachineState,
    Manifest,
    Model,
    WorkloadId,
)
from bench.records.settings import SweepSettings

GIB = 2**30
CARD = Device(name="CUDA0", description="RTX", kind="gpu", memory_bytes=12 * GIB)
MACHINE = Machine(
    system="Linux",
    cpu="Some CPU",
    ram_bytes=32 * GIB,
    gpus=[Gpu(name="RTX", memory_bytes=12 * GIB)],
)
ENGINE = EngineBuild(version="0.3.38", commit="abc1234", features="CUDA")
_minutes = count()


def model(name, billions=8, **fields):
    known = {
        "source": f"/models/{name}.gguf",
        "identity": hashlib.sha256(name.encode()).hexdigest(),
    }
    sizes = {"parameters": int(billions * 1e9), "size_bytes": int(billions * 6e8), "layers": 48}
    return Model(name=name, **known | sizes | fields)


def point(name, ctx=65536, prefill=1000, decode=50, vram=5, **fields):
    depth = fields.pop("depth", ctx - 512)
    held = DeviceBytes(weights_bytes=int((vram - 1) * GIB), kv_bytes=GIB)
    measured = {
        "status": "ok",
        "prefill": Rate(tokens=512, samples_s=[512 / prefill]),
        "decode": Rate(tokens=32, samples_s=[32 / decode]),
        "cold_prefill_s": (depth + 512) / prefill / 2,
        "load_s": 4,
        "gpu_layers": 49,
        "threads": 8,
        "vram_bytes": int(vram * GIB),
        "buffers": {"CUDA0": held, "CPU": DeviceBytes(weights_bytes=GIB)},
    }
    return Point(model=name, ctx=ctx, depth=depth, **measured | fields)


def stored(results, models, records, settings=None, **fields):
    """Each is a minute later than the one before."""
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes))
    usual = {
        "machine": MACHINE,
        "state": MachineState(kernel="6.1", gpu_driver="580.65"),
        "engine": ENGINE,
        "devices": [CARD],
    }
    manifest = Manifest(
        run_id=store.new_run_id(started),
        started=started,
        bench_version="0",
        settings=SweepSettings(**settings or {}),
        models=models,
        workload=WorkloadId(name="reference", sha256="0"),
        **usual | fields,
    )
    folder = store.create_run(Path(results), manifest)
    for kind, name in store.LOGS.items():
        if lines := [r.model_dump_json() + "\n" for r in records if type(r) is kind]:
            (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    return manifest.run_id
