"""NVML at its own boundary. A reading that a card lacks raises NOT_SUPPORTED, as nvml.h says."""

import re
import time
from types import SimpleNamespace

import pynvml

MIB, GIB = 2**20, 2**30
EVENT_BITS = {"Idle": 0x1, "SW Power Cap": 0x4, "HW Slowdown": 0x8, "SW Thermal Slowdown": 0x20}


def rtx5070(**changes):
    """Healthy, and under load."""
    figures = {
        "name": "NVIDIA GeForce RTX 5070", "bus": "00000000:01:00.0", "capability": (12, 0),
        "total": 12227 * MIB, "reserved": 464 * MIB, "used": 600 * MIB, "processes": {},
        "load": 97, "memory_load": 70, "clock": 2800, "top_clock": 3090, "events": 0x4,
        "temperature": 68, "watts": 240, "power_limit": 250, "link": (5, 16), "top_link": (5, 16),
    }  # fmt: skip
    return figures | changes


def gb10(**changes):
    figures = {
        "name": "NVIDIA GB10", "bus": "0000000F:01:00.0", "capability": (12, 1), "processes": {},
        "load": 96, "memory_load": 0, "clock": 2400, "top_clock": 3003, "events": 0,
        "temperature": 60, "watts": 92, "link": (1, 1), "top_link": (5, 16),
    }  # fmt: skip
    return figures | changes


def from_capture(text):
    """A card from the output of `nvidia-smi -q`."""

    def number(pattern):
        return float(match[1]) if (match := re.search(pattern, text, re.DOTALL)) else None

    def memory(name):
        return int(number(rf"FB Memory Usage.*?{name} +: (\d+)")) * MIB

    listed = re.findall(r"Process ID +: (\d+).*?Used GPU Memory +: (\d+)?", text, re.DOTALL)
    figures = {
        "name": "captured card",
        **{name.lower(): memory(name) for name in ("Total", "Reserved", "Used")},
        "processes": {int(pid): int(size) * MIB if size else None for pid, size in listed},
        "load": number(r"Utilization\s+GPU +: (\d+)"),
        "memory_load": number(r"Utilization\s+GPU.*?Memory +: (\d+)"),
        "clock": number(r"\n +Clocks\n.*?SM +: (\d+)"),
        "top_clock": number(r"Max Clocks.*?SM +: (\d+)"),
        "events": sum(b for name, b in EVENT_BITS.items() if re.search(f"{name} +: Active", text)),
        "temperature": number(r"GPU Current Temp +: (\d+)"),
        "watts": number(r"Power Draw +: ([\d.]+)"),
    }
    return {name: value for name, value in figures.items() if value is not None}


def failing(code):
    def call(*arguments):
        raise pynvml.NVMLError(code)

    return call


def install(monkeypatch, *cards):
    """A card's dictionary stays live. Its `error` makes every call fail with that code."""

    def answer(read):
        def call(index, *arguments):
            if error := cards[index].get("error"):
                raise pynvml.NVMLError(error)
            try:
                return read(cards[index], *arguments)
            except KeyError:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED) from None

        return call

    def memory(card, version=None):
        used = card["used"] + (0 if version else card["reserved"])
        free = card["total"] - card["used"] - card["reserved"]
        return SimpleNamespace(total=card["total"], used=used, free=free)

    def processes(card):
        return [SimpleNamespace(pid=p, usedGpuMemory=size) for p, size in card["processes"].items()]

    readings = {
        "Name": lambda card: card["name"],
        "PciInfo": lambda card: SimpleNamespace(busId=card["bus"]),
        "CudaComputeCapability": lambda card: card["capability"],
        "MemoryInfo": memory,
        "ComputeRunningProcesses": processes,
        "GraphicsRunningProcesses": lambda card: [],
        "UtilizationRates": lambda c: SimpleNamespace(gpu=c["load"], memory=c["memory_load"]),
        "ClockInfo": lambda card, kind: card["clock"],
        "MaxClockInfo": lambda card, kind: {pynvml.NVML_CLOCK_SM: card["top_clock"]}[kind],
        "CurrentClocksEventReasons": lambda card: card["events"],
        "CurrentClocksThrottleReasons": lambda card: card["events"],
        "TemperatureV": lambda card, sensor: card["temperature"],
        "Temperature": lambda card, sensor: card["temperature"],
        "PowerUsage": lambda card: card["watts"] * 1000,
        "EnforcedPowerLimit": lambda card: card["power_limit"] * 1000,
        "TotalEnergyConsumption": lambda card: round(card["watts"] * 1000 * time.monotonic()),
        "CurrPcieLinkGeneration": lambda card: card["link"][0],
        "CurrPcieLinkWidth": lambda card: card["link"][1],
        "MaxPcieLinkGeneration": lambda card: card["top_link"][0],
        "MaxPcieLinkWidth": lambda card: card["top_link"][1],
    }
    answers = {f"nvmlDeviceGet{name}": answer(read) for name, read in readings.items()} | {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: len(cards),
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlSystemGetDriverVersion": lambda: "580.65",
        "nvmlSystemGetCudaDriverVersion": lambda: 13000,
    }
    for name, call in answers.items():
        monkeypatch.setattr(pynvml, name, call)
    return cards[0]
