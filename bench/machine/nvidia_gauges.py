"""Readings of NVIDIA GPUs: cards on Linux, Windows and WSL2, and the GB10."""

from collections.abc import Sequence
from typing import Any

import pynvml

from bench.machine.gauge import SLOW_S, Figures, Gauge, UnreadableError, Watched, unreadable
from bench.machine.nvidia import ask, memory_of, processes_on

CLOCK_EVENTS = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "thermal slowdown",
    0x80: "power brake",
}


def is_integrated(handle: Any) -> bool:
    return "GB10" in (ask(pynvml.nvmlDeviceGetName, handle) or "")


class Cards:
    """Several GPUs read as one: sums, the hottest, and the clock and link of the busiest."""

    def __init__(self, handles: Sequence[Any]) -> None:
        self._handles, self._busiest = handles, handles[0]

    def gauges(self) -> list[Gauge]:
        shared = [
            Gauge("GPU process memory", self._process_memory, SLOW_S),
            Gauge("GPU load", self._load),
            Gauge("GPU clock", self._clock),
            Gauge("throttle reasons", self._clock_events),
            Gauge("temperature", self._temperature, SLOW_S),
            Gauge("power", self._power, SLOW_S),
            Gauge("energy", self._energy, SLOW_S),
        ]
        if any(map(is_integrated, self._handles)):
            # Some drivers give the host's memory as the GPU's, and all give a link of Gen 1 x1.
            reason = "a GB10 shares the host's memory, and has no PCIe link to it"
            return [*shared, unreadable("GPU memory", reason), unreadable("PCIe link", reason)]
        return [*shared, Gauge("GPU memory", self._memory), Gauge("PCIe link", self._link, SLOW_S)]

    def _memory(self, _: Watched) -> Figures:
        memories = [memory_of(handle) for handle in self._handles]
        return {
            "device_vram_bytes": sum(memory.used for memory in memories),
            "free_vram_bytes": min(memory.free for memory in memories),
        }

    def _process_memory(self, watched: Watched) -> Figures:
        held = [processes_on(handle) for handle in self._handles]
        if not any(size for sizes in held for size in sizes.values()):
            raise UnreadableError("the driver lists no process's memory here")
        own = sum(sizes.get(process.pid) or 0 for sizes in held for process in watched)
        return {"process_vram_bytes": own or None}

    def _load(self, _: Watched) -> Figures:
        loads = [(pynvml.nvmlDeviceGetUtilizationRates(h), h) for h in self._handles]
        load, self._busiest = max(loads, key=lambda pair: pair[0].gpu)
        return {"gpu_percent": load.gpu, "gpu_memory_percent": load.memory}

    def _clock(self, _: Watched) -> Figures:
        arguments = (self._busiest, pynvml.NVML_CLOCK_SM)
        return {
            "clock_mhz": pynvml.nvmlDeviceGetClockInfo(*arguments),
            "top_clock_mhz": ask(pynvml.nvmlDeviceGetMaxClockInfo, *arguments),
        }

    def _clock_events(self, _: Watched) -> Figures:
        def bits(handle: Any) -> int:
            found = ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons, handle)
            # Older drivers have only the older name.
            older = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons
            return int(older(handle) if found is None else found)

        found = [bits(handle) for handle in self._handles]
        names = {name for bit, name in CLOCK_EVENTS.items() if any(b & bit for b in found)}
        return {"throttle_reasons": sorted(names)}

    def _temperature(self, _: Watched) -> Figures:
        def degrees(handle: Any) -> int:
            arguments = (handle, pynvml.NVML_TEMPERATURE_GPU)
            newer = ask(pynvml.nvmlDeviceGetTemperatureV, *arguments)
            return int(newer or pynvml.nvmlDeviceGetTemperature(*arguments))

        return {"temperature_c": max(map(degrees, self._handles))}

    def _power(self, _: Watched) -> Figures:
        return {"power_w": sum(map(pynvml.nvmlDeviceGetPowerUsage, self._handles)) / 1000}

    def _energy(self, _: Watched) -> Figures:
        millijoules = sum(map(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._handles))
        return {"energy_j": millijoules / 1000}

    def _link(self, _: Watched) -> Figures:
        def link(generation: Any, width: Any) -> tuple[int, int]:
            return generation(self._busiest), width(self._busiest)

        return {
            "pcie_link": link(
                pynvml.nvmlDeviceGetCurrPcieLinkGeneration, pynvml.nvmlDeviceGetCurrPcieLinkWidth
            ),
            "top_pcie_link": link(
                pynvml.nvmlDeviceGetMaxPcieLinkGeneration, pynvml.nvmlDeviceGetMaxPcieLinkWidth
            ),
        }
