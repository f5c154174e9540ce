"""Time samples on a copied and on a really prefilled cache, turn about, in one context.

Two contexts of one model differ in speed by more than the 3% that is at stake.
"""

import multiprocessing
import os
import random
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from statistics import median

from bench.engine.messages import LoadRequest
from bench.machine.identity import default_threads
from bench.records.folders import cache_folder
from bench.records.launch import Launch, Placement
from bench.records.workload import reference_text

LEAST_TIMED_S = 0.25


def copy_pairs(path: Path, ctx: int, numbers: range) -> dict[str, list[float]]:
    """Copied speed over real speed for each numbered pair, and the loss on each cache."""
    log = cache_folder("engine") / "copy-pairs.log"
    # Only a process's exit gives the model's memory back.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_measure, path, ctx, numbers, log).result()
        except BrokenProcessPool:
            raise SystemExit(f"The engine died:\n{log.read_text()[-2000:]}") from None


def _measure(path: Path, ctx: int, numbers: range, log: Path) -> dict[str, list[float]]:
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    from bench.engine.native.context import WHOLE
    from bench.engine.native.session import Session

    session, launch = Session(), Launch(ctx=ctx, threads=default_threads())
    devices = tuple(device.name for device in session.connect([]).devices)
    session.load(LoadRequest(path, 0, devices, Placement(gpu_layers=-1)), reference_text())
    session.open(launch)
    depth, filled = launch.full_depth, 0
    while filled < depth:
        filled += session.fill_towards(depth).tokens
    real_state = session.context.save(WHOLE)

    def timed(take, number: int) -> float:
        samples_s = [take(number).seconds]
        while sum(samples_s) < LEAST_TIMED_S:
            samples_s.append(take(number).seconds)
        return median(samples_s)

    found: dict[str, list[float]] = {"prefill": [], "decode": [], "loss": [0, 0]}
    shuffler = random.Random(numbers[0])
    for number in numbers:
        seconds = {}
        for copied in shuffler.sample([False, True], 2):
            if copied:
                session.copy_to(depth)
            else:
                session.clear()
                session.context.restore(real_state, WHOLE)
                session.settle(depth)
            if number == numbers[0]:
                found["loss"][copied] = session.decode(0).loss
            seconds[copied] = timed(session.prefill, number), timed(session.decode, number)
        found["prefill"].append(seconds[False][0] / seconds[True][0])
        found["decode"].append(seconds[False][1] / seconds[True][1])
    return found
