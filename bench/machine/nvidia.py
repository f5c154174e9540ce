"""NVIDIA GPUs, through NVML."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pynvml

from bench.records.run import Gpu


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    """None for a reading that this GPU or driver cannot give."""
    with suppress(pynvml.NVMLError):
        return query(*arguments)
    return None


class Nvidia:
    def __init__(self) -> None:
        self.fault: str | None = None
        """Why a driver that is installed does not answer."""
        self._handles: list[Any] = []
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
            self._handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(count)]
        except pynvml.NVMLError as error:
            absent = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
            self.fault = None if error.value in absent else str(error)

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        # GB10 shares one pool with the host, so NVML reports no device total.
        return tuple(
            Gpu(
                name=_ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
                memory_bytes=getattr(_ask(pynvml.nvmlDeviceGetMemoryInfo, handle), "total", None),
            )
            for handle in self._handles
        )

    def driver(self) -> str | None:
        return _ask(pynvml.nvmlSystemGetDriverVersion) if self._handles else None

    def cuda_architectures(self) -> list[str]:
        """As CMake names them: 120 for compute capability 12.0."""
        found = (_ask(pynvml.nvmlDeviceGetCudaComputeCapability, h) for h in self._handles)
        return sorted({f"{major}{minor}" for major, minor in filter(None, found)})

    def device_bytes(self) -> int | None:
        """In use on all GPUs, by anything."""
        memories = [_ask(pynvml.nvmlDeviceGetMemoryInfo, handle) for handle in self._handles]
        return sum(memory.used for memory in memories) if memories and all(memories) else None

    def process_bytes(self, pid: int) -> int | None:
        """None on Windows and in most containers, where the driver does not say."""
        sizes = [
            process.usedGpuMemory
            for handle in self._handles
            for process in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
            if process.pid == pid and process.usedGpuMemory
        ]
        return sum(sizes) if sizes else None
