"""Swap traffic, paging and stalls on Linux."""

import mmap
import re
from pathlib import Path

import psutil

from bench.machine.container import cpu_limit, throttled_s
from bench.machine.gauge import SLOW_S, Figures, Gauge, Watched, total

PROC = Path("/proc")


def linux_gauges() -> list[Gauge]:
    gauges = [
        Gauge("swap traffic", _swap_traffic),
        Gauge("paging", _paging),
        Gauge("pressure stalls", _stalls, SLOW_S),
    ]
    quota = Gauge("CPU quota", lambda _: {"cpu_throttled_s": throttled_s()}, SLOW_S)
    return [*gauges, quota] if cpu_limit() else gauges


def _swap_traffic(_: Watched) -> Figures:
    # psutil multiplies these by 4,096 whatever the page size, and leaves zswap out.
    pages = re.findall(rb"^[pz]swp(in|out) (\d+)", (PROC / "vmstat").read_bytes(), re.MULTILINE)
    return {
        f"swap_{way}_bytes": mmap.PAGESIZE * sum(int(n) for of, n in pages if of == way.encode())
        for way in ("in", "out")
    }


def _paging(watched: Watched) -> Figures:
    def major_faults(process: psutil.Process) -> int:
        after_name = (PROC / str(process.pid) / "stat").read_bytes().rpartition(b")")[2]
        return int(after_name.split()[9])

    def read_bytes(process: psutil.Process) -> int:
        counters = (PROC / str(process.pid) / "io").read_bytes()
        return int(counters.partition(b"\nread_bytes:")[2].split()[0])

    return {
        "major_faults": total(watched, major_faults),
        "disk_read_bytes": total(watched, read_bytes),
    }


def _stalls(_: Watched) -> Figures:
    def seconds(resource: str) -> float:
        some = (PROC / "pressure" / resource).read_bytes().partition(b"\n")[0]
        return int(some.rpartition(b"total=")[2]) / 1e6

    return {f"{resource}_stall_s": seconds(resource) for resource in ("memory", "io", "cpu")}
