"""What the machine's sensors say. None means that it could not say, or was not asked."""

from typing import Literal

from pydantic import Field

from bench.records.base import Record

Flag = Literal["swapping", "paging", "throttled", "contended", "implausible"]
VramSource = Literal["process", "rise", "host", "metal"]


class Reading(Record):
    """One look at the machine."""

    time_s: float
    """Seconds since the Unix epoch."""
    ram_bytes: int | None = None
    footprint_bytes: int | None = None
    available_bytes: int | None = None
    swap_used_bytes: int | None = None
    compressor_bytes: int | None = None
    memory_pressure: str | None = None
    process_vram_bytes: int | None = None
    device_vram_bytes: int | None = None
    free_vram_bytes: int | None = None
    gpu_percent: int | None = None
    gpu_memory_percent: int | None = None
    """How busy the GPU's memory is, not how full."""
    clock_mhz: int | None = None
    top_clock_mhz: int | None = None
    throttle_reasons: tuple[str, ...] | None = None
    temperature_c: int | None = None
    thermal_pressure: str | None = None
    power_w: float | None = None
    pcie_link: tuple[int, int] | None = None
    """Generation and lanes."""
    top_pcie_link: tuple[int, int] | None = None
    low_power: bool | None = None
    on_battery: bool | None = None

    # Running totals.
    swap_in_bytes: int | None = None
    swap_out_bytes: int | None = None
    compressed_bytes: int | None = None
    major_faults: int | None = None
    disk_read_bytes: int | None = None
    energy_j: float | None = None
    others_cpu_s: float | None = None
    cpu_throttled_s: float | None = None
    memory_stall_s: float | None = None
    io_stall_s: float | None = None
    cpu_stall_s: float | None = None


class Usage(Record):
    """A point's samples, summed up."""

    vram_bytes: int | None = None
    vram_source: VramSource | None = None
    ram_bytes: int | None = None
    footprint_bytes: int | None = None
    available_bytes: int | None = None
    swap_bytes: int | None = None
    swap_used_bytes: int | None = None
    swap_in_bytes: int | None = None
    swap_out_bytes: int | None = None
    major_faults: int | None = None
    disk_read_bytes: int | None = None
    clock_mhz: float | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    prefill_tokens_per_joule: float | None = None
    decode_tokens_per_joule: float | None = None
    flags: tuple[Flag, ...] = ()
    troubles: tuple[str, ...] = ()
    """The evidence for the flags, in words."""
    unread: dict[str, str] = Field(default_factory=dict)
    """Why each sensor that failed gave nothing."""
