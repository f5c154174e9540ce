"""Name the other processes that hold the memory or the cores."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import psutil

from bench.machine.nvidia import ask, processes_on

MOST_NAMED = 3
# Windows lists its own desktop programs as GPU processes, and gives no sizes to tell them by.
WINDOWS_FOLDER = ":\\windows\\"


def _each(figure: Callable[[psutil.Process], float]) -> dict[int, float]:
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found[process.pid] = figure(process)
    found.pop(os.getpid(), None)
    found.pop(0, None)  # On Windows, idle time.
    return found


def resident_bytes() -> dict[int, float]:
    return _each(lambda process: process.memory_info().rss)


def cpu_seconds() -> Counter[int]:
    """In hundredths, so that two readings can be subtracted."""
    return Counter(
        {pid: round(100 * s) for pid, s in _each(lambda p: sum(p.cpu_times()[:2])).items()}
    )


def gpu_bytes(handles: Iterable[Any]) -> dict[int, float]:
    """0 where the driver gives no size."""
    held: Counter[int] = Counter()
    for handle in handles:
        for pid, size in (ask(processes_on, handle) or {}).items():
            if size or not _is_part_of_windows(pid):
                held[pid] += size or 0
    return dict(held)


def _is_part_of_windows(pid: int) -> bool:
    with suppress(psutil.Error):
        return WINDOWS_FOLDER in psutil.Process(pid).exe().lower()
    return False


def largest(amounts: Mapping[int, float], describe: Callable[[float], str]) -> str:
    """Such as `ollama (pid 412, 9.1 GiB), firefox (pid 77, 1.2 GiB)`."""

    def one(pid: int) -> str:
        name = "a process"
        with suppress(psutil.Error):
            name = psutil.Process(pid).name()
        return f"{name} (pid {pid}" + (f", {describe(amounts[pid])})" if amounts[pid] else ")")

    ranked = sorted(amounts, key=lambda pid: -amounts[pid])[:MOST_NAMED]
    return ", ".join(one(pid) for pid in ranked if amounts[pid] >= amounts[ranked[0]] / 10)
