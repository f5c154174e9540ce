"""Checks of the driver, and of the engine's hold on the GPU."""

from bench.engine.inspector import Inspector
from bench.machine.apple import is_apple_silicon
from bench.machine.devices import GpuError, choose_devices, driver_fault
from bench.machine.nvidia import Nvidia
from bench.records.errors import InfrastructureError
from bench.records.health import Check
from bench.records.settings import CPU_ONLY, LaunchSettings
from bench.records.units import format_bytes


def driver_check(nvidia: Nvidia, settings: LaunchSettings) -> Check:
    if fault := driver_fault(nvidia):
        on_cpu = [name.lower() for name in settings.device] == [CPU_ONLY]
        return Check(name="driver", verdict="warn" if on_cpu else "fail", **fault._asdict())
    if nvidia.gpus:
        names = ", ".join(gpu.name for gpu in nvidia.gpus)
        detail = f"NVIDIA {nvidia.driver()} (CUDA {nvidia.cuda_version()}) answers for {names}"
        return Check(name="driver", verdict="pass", detail=detail)
    detail = "Metal is part of macOS" if is_apple_silicon() else "this machine has no NVIDIA GPU"
    return Check(name="driver", verdict="not_checked", detail=detail)


def engine_check(inspector: Inspector, nvidia: Nvidia, settings: LaunchSettings) -> Check:
    try:
        devices = choose_devices(inspector.inventory, settings, nvidia)
    except GpuError as error:
        return Check(name="engine", verdict="fail", **error.fault._asdict())
    except InfrastructureError as error:
        detail, _, remedy = str(error).rpartition(". ")
        return Check(name="engine", verdict="fail", detail=detail, remedy=remedy)
    used = (f"{d.name} ({d.description}, {format_bytes(d.memory_bytes)})" for d in devices)
    detail = f"llama.cpp {inspector.inventory.build.commit} uses {', '.join(used) or 'the CPU'}"
    return Check(name="engine", verdict="pass", detail=detail)
