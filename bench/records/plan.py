"""A machine's memory, and what fits in it."""

from typing import Literal

from pydantic import Field

from bench.records.base import Record
from bench.records.launch import Launch
from bench.records.point import DeviceBytes
from bench.records.run import ModelFacts
from bench.records.units import MIB

MARGIN_BYTES = 512 * MIB
MARGIN_SHARE = 0.05

Fit = Literal["gpu", "split", "cpu", "streams", "no", "unsupported"]


class Pool(Record):
    """The memory of the host or of one device."""

    name: str
    description: str
    total_bytes: int
    available_bytes: int
    overhead_bytes: int = 0
    """What each process takes beside the engine's buffers, such as for the GPU's runtime."""
    floor_bytes: int = 0
    """What must never be used."""
    unified: bool = False
    """A device whose memory is the host's."""
    bandwidth_bytes_per_s: float
    """What decoding achieves, which is less than makers state."""
    bandwidth_source: Literal["measured", "stated", "assumed"]

    @property
    def margin_bytes(self) -> int:
        """What a chosen placement leaves free, for what no plan foresees."""
        return min(MARGIN_BYTES, round(MARGIN_SHARE * self.total_bytes))


class Hardware(Record):
    name: str
    host: Pool
    devices: tuple[Pool, ...] = ()
    engine_devices: tuple[str, ...] = ()
    """Those that dry runs use. With fewer than `devices`, compute buffers are estimates."""
    layer_shares: tuple[float, ...] = (1,)
    """The engine deals layers out to devices in these proportions."""
    maps_files: bool = True
    disk_bytes_per_s: float = 2e9

    @property
    def pools(self) -> tuple[Pool, ...]:
        return (*self.devices, self.host)

    @property
    def is_unified(self) -> bool:
        return any(pool.unified for pool in self.devices)

    @property
    def imagined_devices(self) -> bool:
        return len(self.engine_devices) < len(self.devices)


class Plan(Launch):
    """One launch on paper. If nothing fits, it is the one that came nearest."""

    model: str
    fits: bool
    cause: str | None = None
    buffers: dict[str, DeviceBytes] = Field(default_factory=dict)
    kv_bytes: int | None = None
    vram_bytes: int | None = None
    ram_bytes: int | None = None
    """The peak, with the mapped pages that the system takes back when it needs them."""
    ram_needed_bytes: int | None = None
    headroom_bytes: dict[str, int] = Field(default_factory=dict)
    streamed_bytes: int = 0
    """Weights that RAM has no room for."""
    decode_tps: float | None = None
    """An estimate, with an empty context."""
    quantized: "Plan | None" = None
    """The same window with a q8_0 cache."""


class LargestWindow(Record):
    model: str
    kv_type: str
    ctx: int | None
    on_gpu_ctx: int | None
    """With every layer and its cache on the GPU. Experts may be on the CPU."""


class Planning(Record):
    hardware: Hardware
    together: bool
    models: tuple[ModelFacts, ...]
    plans: tuple[Plan, ...]
    largest: tuple[LargestWindow, ...]


class ListedModel(ModelFacts):
    store: str
    ctx: int
    """The window that `fit` is for."""
    fit: Fit
    fits: bool
    cause: str | None = None


class Listing(Record):
    ctx: int
    models: tuple[ListedModel, ...]
    problems: tuple[str, ...]
    """One line for each file or folder that could not be read."""
