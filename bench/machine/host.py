"""The host's memory, swap and paging, through psutil."""

import mmap
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import psutil

from bench.machine.container import memory_limit

PSUTIL_PAGE_BYTES = 4096


def host_memory() -> tuple[int, int]:
    """Total and available bytes, within any container's limit."""
    memory = psutil.virtual_memory()
    total, available = memory_limit() or (memory.total, memory.available)
    return min(total, memory.total), min(available, memory.available)


def host_figures() -> dict[str, int]:
    """Fields of a Reading. One that this system cannot give is left out."""
    figures = {}
    with suppress(OSError, RuntimeError), warnings.catch_warnings(action="ignore"):
        figures["available_bytes"] = host_memory()[1]
        swap = psutil.swap_memory()
        figures["swap_used_bytes"] = swap.used
        # psutil's counters are page-ins on macOS and always 0 on Windows.
        if sys.platform == "linux":
            figures["swap_in_bytes"] = swap.sin // PSUTIL_PAGE_BYTES * mmap.PAGESIZE
            figures["swap_out_bytes"] = swap.sout // PSUTIL_PAGE_BYTES * mmap.PAGESIZE
    return figures


def process_figures(process: psutil.Process) -> dict[str, int]:
    figures = {}
    with suppress(psutil.Error, OSError):
        memory = process.memory_info()
        if not memory.rss:  # It has died, and is not yet reaped.
            return {}
        figures["ram_bytes"] = memory.rss
        if sys.platform == "darwin":
            figures["major_faults"] = memory.pageins
            figures["disk_read_bytes"] = memory.pageins * mmap.PAGESIZE  # Less any read-ahead.
        elif sys.platform == "linux":
            # psutil lacks this count. On Windows, its read counter misses mapped files.
            after_name = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2]
            figures["major_faults"] = int(after_name.split()[9])
            if hasattr(process, "io_counters"):  # Kernels can be built without it.
                figures["disk_read_bytes"] = process.io_counters().read_bytes
    return figures
