"""NVIDIA's driver and GPUs, through NVML."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pynvml

from bench.records.run import Device, Gpu


def ask(query: Callable[..., Any], *arguments: object) -> Any:
    """None for a reading that this GPU or driver cannot give."""
    with suppress(pynvml.NVMLError):
        return query(*arguments)
    return None


def _pci_numbers(address: str | None) -> list[int]:
    """NVML pads the domain to eight digits. ggml pads it to four, and numbers virtual devices."""
    return [int(part, 16) for part in re.findall(r"[0-9a-fA-F]+", address or "")[:4]]


def _permitted_handles() -> list[Any]:
    """NVML also counts the GPUs that a container or a batch job is denied."""
    handles, count = [], pynvml.nvmlDeviceGetCount()
    for index in range(count):
        try:
            handles.append(pynvml.nvmlDeviceGetHandleByIndex(index))
        except pynvml.NVMLError as error:
            has_others = handles or index < count - 1
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION or not has_others:
                raise
    return handles


def memory_of(handle: Any) -> Any:
    """`used` leaves out the driver's own reserve, where the driver can tell them apart."""
    newer = ask(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
    return newer or pynvml.nvmlDeviceGetMemoryInfo(handle)


def processes_on(handle: Any) -> dict[int, int | None]:
    """Bytes by process id. Windows gives no sizes, and a container no processes."""
    drawing = ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle) or []
    computing = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
    return {process.pid: process.usedGpuMemory for process in [*drawing, *computing]}


class Nvidia:
    def __init__(self) -> None:
        self.fault: str | None = None
        """Why a driver that is installed does not answer."""
        self.handles: list[Any] = []
        try:
            pynvml.nvmlInit()
            self.handles = _permitted_handles()
        except pynvml.NVMLError as error:
            absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
            self.fault = None if error.value in absent else str(error)

    def handles_of(self, devices: Sequence[Device] | None) -> list[Any]:
        """Those of the engine's `devices`, whose order is not NVML's. None means all."""

        def is_same(handle: Any, device: Device) -> bool:
            theirs = getattr(ask(pynvml.nvmlDeviceGetPciInfo, handle), "busId", None)
            if device.pci_address and theirs:
                return _pci_numbers(theirs) == _pci_numbers(device.pci_address)
            return bool(ask(pynvml.nvmlDeviceGetName, handle) == device.description)

        if devices is None:
            return self.handles
        local = [device for device in devices if device.kind != "rpc"]
        return [h for h in self.handles if any(is_same(h, device) for device in local)]

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        # GB10 shares one pool with the host, so NVML reports no device total.
        return tuple(
            Gpu(
                name=ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
                memory_bytes=getattr(ask(memory_of, handle), "total", None),
            )
            for handle in self.handles
        )

    def driver(self) -> str | None:
        return ask(pynvml.nvmlSystemGetDriverVersion) if self.handles else None

    def cuda_version(self) -> str | None:
        """The newest that the driver can run."""
        number = ask(pynvml.nvmlSystemGetCudaDriverVersion) if self.handles else None
        return f"{number // 1000}.{number % 1000 // 10}" if number else None

    def power_limits_w(self) -> tuple[float, ...]:
        limits = (ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle) for handle in self.handles)
        return tuple(milliwatts / 1000 for milliwatts in limits if milliwatts)

    def top_clocks_mhz(self) -> tuple[int, ...]:
        """Each GPU's core clock, then its memory clock."""
        kinds = (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
        tops = (ask(pynvml.nvmlDeviceGetMaxClockInfo, h, k) for h in self.handles for k in kinds)
        return tuple(filter(None, tops))

    def cuda_architectures(self) -> list[str]:
        """As CMake names them: 120 for compute capability 12.0."""
        found = (ask(pynvml.nvmlDeviceGetCudaComputeCapability, h) for h in self.handles)
        return sorted({f"{major}{minor}" for major, minor in filter(None, found)})
