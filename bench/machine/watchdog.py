"""End the worker before the host runs out of memory, which can freeze a GB10."""

import platform
from collections.abc import Callable, Sequence

from bench.engine.messages import EngineError
from bench.records.telemetry import Reading
from bench.records.units import format_bytes

FLOOR_SHARE = 0.02
# One GB10 is reported to have hung with 8.7 of its 120 GiB free.
INTEGRATED_CUDA_FLOOR_SHARE = 0.075


def host_floor_bytes(total_bytes: int, unified_devices: Sequence[str]) -> int:
    is_gb10_like = any(name.startswith("CUDA") for name in unified_devices)
    return round(total_bytes * (INTEGRATED_CUDA_FLOOR_SHARE if is_gb10_like else FLOOR_SHARE))


def watchdog(floor_bytes: int, end: Callable[[EngineError], None]) -> Callable[[Reading], None]:
    """A guard for the sampler."""

    def guard(reading: Reading) -> None:
        # Windows counts a mapped file's pages as used, so a large model would look like the end.
        # It refuses an allocation that it cannot back, and needs no guard.
        if reading.available_bytes is None or platform.system() == "Windows":
            return
        if reading.available_bytes < floor_bytes:
            left = format_bytes(reading.available_bytes)
            cause = f"the watchdog ended it, with only {left} of RAM left"
            end(EngineError("out_of_memory", cause, certain=True))

    return guard
