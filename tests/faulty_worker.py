"""The real worker, with one fault at one step, optionally only at a given `ctx` and `depth`."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from bench.engine import state_layout
from bench.engine.messages import EngineError
from bench.engine.native import __main__ as worker
from bench.engine.native import devices
from bench.engine.native.context import WHOLE, Context
from bench.engine.native.session import Session

fault, step, where = json.loads(sys.argv[1])


def abort():
    os.write(2, f"{Path.home()}/ggml-cuda.cu:97: CUDA error: an illegal memory access\n".encode())
    os.abort()


def device_out_of_memory():
    os.write(2, b"CUDA error: out of memory\n")
    os.abort()


def limit_memory():
    import resource

    import psutil

    limit = psutil.Process().memory_info().vms + 16 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def spin():
    while True:
        pass


def unknown_layout():
    save = Context.save
    Context.save = lambda self, part: (
        memoryview(bytearray(save(self, part)) + b"another cache")
        if part == WHOLE
        else save(self, part)
    )


def lose_cells():
    restore_file = Context.restore_file

    def restore_and_forget(self, path):
        accepted = restore_file(self, path)
        self.clear()
        return accepted

    Context.restore_file = restore_and_forget


def refuse():
    raise EngineError("crashed", "invalid input batch", certain=True)


def zero_the_copies():
    repeated = state_layout._repeated
    state_layout._repeated = lambda pattern, size: repeated(memoryview(bytes(len(pattern))), size)


def crawl():
    evaluate = Context.evaluate
    Context.evaluate = lambda self, tokens, at: evaluate(self, tokens, at) + len(tokens) / 2


def fade():
    started = time.monotonic()
    evaluate = Context.evaluate
    Context.evaluate = lambda *a: evaluate(*a) * (1 + 3 * (time.monotonic() - started) ** 2)


def pose_as(name, description, kind, pci_address, size):
    """The RPC device becomes a local GPU, of which the model's weights take a GiB."""
    make = devices._handle
    figures = {"memory_bytes": size, "free_bytes": size - int(os.environ.get("HELD_VRAM", 0))}
    fields = {"name": name, "description": description, "kind": kind, "pci_address": pci_address}
    devices.DeviceHandle.free_bytes = lambda _: figures["free_bytes"] - 2**30
    devices._handle = lambda *a: replace(
        handle := make(*a), device=handle.device.but(**fields, **figures)
    )


def hog():
    held = []
    while True:
        held.append(b"x" * 2**24)
        time.sleep(0.02)


FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "rtx5070": lambda: pose_as("CUDA0", "NVIDIA GeForce RTX 5070", "gpu", "0000:01:00.0", 2**33),
    "gb10": lambda: pose_as("CUDA0", "NVIDIA GB10", "integrated", "000f:01:00.0", 2**34),
    "m4pro": lambda: pose_as("MTL0", "Apple M4 Pro", "integrated", None, 2**34),
    "exit": lambda: os._exit(0),
    "sleep": lambda: time.sleep(600),
    **{f.__name__: f for f in (abort, device_out_of_memory, limit_memory, spin, hog, crawl, fade)},
    **{f.__name__: f for f in (unknown_layout, refuse, lose_cells, zero_the_copies)},
}
real_step = getattr(Session, step)


def faulty_step(session, *arguments):
    launch = arguments[0] if step == "open" else session._context and session.context.launch
    now = {"ctx": launch and launch.ctx, "depth": session._depth}
    if all(now[key] == value for key, value in where.items()):
        FAULTS[fault]()
    return real_step(session, *arguments)


setattr(Session, step, faulty_step)
worker.main()
