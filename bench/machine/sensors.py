"""This platform's gauges, read together. One that fails costs only its own reading."""

import platform
import time
from collections.abc import Sequence

from bench.machine.apple import apple_gauges
from bench.machine.gauge import Gauge, Watched, unreadable
from bench.machine.host import host_gauges
from bench.machine.linux import linux_gauges
from bench.machine.nvidia import Nvidia
from bench.machine.nvidia_gauges import Cards, is_integrated
from bench.records.run import Device
from bench.records.telemetry import Reading


def _platform_gauges() -> list[Gauge]:
    if platform.system() == "Darwin":
        return apple_gauges()
    if platform.system() == "Linux":
        return linux_gauges()
    return [unreadable(name, "Windows has no such counter") for name in ("swap traffic", "paging")]


class Sensors:
    def __init__(self, nvidia: Nvidia, devices: Sequence[Device] | None = None) -> None:
        """Of the GPUs that are among the engine's `devices`. None means all."""
        self.handles = nvidia.handles_of(devices)
        self.gpu_shares_ram = any(map(is_integrated, self.handles))
        self.unread: dict[str, str] = {}
        """Why each gauge failed when it was last read."""
        cards = Cards(self.handles).gauges() if self.handles else []
        self._gauges = [*host_gauges(), *_platform_gauges(), *cards]
        self._due: dict[str, float] = {}

    def skip(self, name: str, reason: str) -> None:
        self._gauges = [unreadable(name, reason) if g.name == name else g for g in self._gauges]

    def read(self, watched: Watched, every_gauge: bool = True) -> Reading:
        """Without `every_gauge`, the costly ones are read only when they are due."""
        figures: dict[str, object] = {"time_s": round(time.time(), 3)}
        for gauge in self._gauges:
            if every_gauge or time.monotonic() >= self._due.get(gauge.name, 0):
                self._due[gauge.name] = time.monotonic() + gauge.every_s
                try:
                    figures |= gauge.read(watched)
                    self.unread.pop(gauge.name, None)
                except Exception as error:  # No sensor may end a run.
                    reason = getattr(error, "strerror", None) or str(error)
                    self.unread[gauge.name] = reason or type(error).__name__
        return Reading.model_validate(figures)
