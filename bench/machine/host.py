"""What psutil can say of any host."""

import os
import platform
import time
import warnings
from pathlib import Path

import psutil

from bench.machine import apple
from bench.machine.container import memory_limit
from bench.machine.gauge import RARE_S, Figures, Gauge, UnreadableError, Watched, total

POWER_SUPPLIES = Path("/sys/class/power_supply")
# Linux counts guests under user as well, and Windows counts interrupts under system.
NOT_BUSY = ("idle", "iowait", "guest", "guest_nice", "interrupt", "dpc")


def host_memory() -> tuple[int, int]:
    """Total and available bytes, within any container's limit."""
    memory = psutil.virtual_memory()
    if platform.system() == "Darwin":
        return memory.total, apple.virtual_memory()["available_bytes"]
    size, available = memory_limit() or (memory.total, memory.available)
    return min(size, memory.total), min(available, memory.available)


def usable_cpus() -> list[int]:
    affinity = getattr(psutil.Process(), "cpu_affinity", None)  # macOS has none.
    return affinity() if affinity else list(range(os.cpu_count() or 1))


def host_gauges() -> list[Gauge]:
    cpus = usable_cpus()

    def load(watched: Watched) -> Figures:
        cores = psutil.cpu_times(percpu=True) if len(cpus) < (os.cpu_count() or 1) else None
        times = [cores[n] for n in cpus if n < len(cores)] if cores else [psutil.cpu_times()]
        busy = sum(
            s for each in times for kind, s in each._asdict().items() if kind not in NOT_BUSY
        )
        own = total(watched, lambda process: sum(process.cpu_times()[:2])) or 0
        return {"others_cpu_s": round(busy - own - time.process_time(), 2)}

    gauges = [
        Gauge("process memory", _resident),
        Gauge("CPU load", load),
        Gauge("power source", _power_source, RARE_S),
    ]
    # On a Mac, psutil takes the file cache for used memory.
    if platform.system() == "Darwin":
        return gauges
    available = Gauge("memory", lambda _: {"available_bytes": host_memory()[1]})
    return [*gauges, available, Gauge("swap", _swap)]


def _swap(_: Watched) -> Figures:
    with warnings.catch_warnings(action="ignore"):
        return {"swap_used_bytes": psutil.swap_memory().used}


def _resident(watched: Watched) -> Figures:
    # A process that has died, and is not yet reaped, has 0.
    return {"ram_bytes": total(watched, lambda process: process.memory_info().rss) or None}


def _power_source(_: Watched) -> Figures:
    if not (battery := psutil.sensors_battery()) or _has_only_accessory_batteries():
        return {"on_battery": False}
    if battery.power_plugged is None:
        raise UnreadableError("the battery does not say whether it is plugged in")
    return {"on_battery": not battery.power_plugged}


def _has_only_accessory_batteries() -> bool:
    """On Linux, psutil takes a wireless mouse's for the machine's."""
    batteries = [path for path in POWER_SUPPLIES.glob("*") if "bat" in path.name.lower()]
    scopes = [path / "scope" for path in batteries]
    return bool(scopes) and all(s.exists() and b"Device" in s.read_bytes() for s in scopes)
