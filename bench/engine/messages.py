"""What passes between the supervisor and its worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.records.launch import Placement
from bench.records.point import DeviceBytes, Status
from bench.records.run import Device, EngineBuild

# The parser refuses counts that the rest of its input cannot hold, so this bounds its memory.
MOST_HEADER_BYTES = 64 * 2**20


class EngineError(Exception):
    """The engine could not do a step. `certain` means that trying again would end the same way."""

    def __init__(self, status: Status, cause: str, certain: bool = False) -> None:
        super().__init__(status, cause, certain)
        self.status, self.cause, self.certain = status, cause, certain

    @property
    def is_passing(self) -> bool:
        """Whether it says more of the machine just now than of the model."""
        return self.status in ("out_of_memory", "timed_out")

    def __str__(self) -> str:
        return self.cause


class CopyError(Exception):
    """This cache cannot be copied, so its depth must be prefilled."""


class NoScratchSpaceError(Exception):
    """The disk has no room for the file that a copy goes through."""


@dataclass(frozen=True)
class Inventory:
    build: EngineBuild
    devices: tuple[Device, ...]


class Tensor(NamedTuple):
    name: str
    elements: int
    size_bytes: int
    end_offset: int
    part: int = 0


@dataclass(frozen=True)
class Header:
    """One GGUF file's table of contents. Arrays are left out of the metadata."""

    metadata: dict[str, int | str]
    tensors: tuple[Tensor, ...]


@dataclass(frozen=True)
class LoadRequest:
    path: Path
    layers: int
    devices: tuple[str, ...]
    placement: Placement


class HostWeight(NamedTuple):
    """A tensor that the engine would load, and whether the CPU would rearrange it in RAM."""

    name: str
    repacked: bool


@dataclass(frozen=True)
class Rehearsal:
    """What a context would allocate."""

    kv_bytes: dict[int, float]
    """By layer."""
    recurrent_bytes: dict[int, float]
    compute_bytes: dict[str, int]
    """By device."""


@dataclass(frozen=True)
class Loaded:
    seconds: float
    vocabulary: int


@dataclass(frozen=True)
class Opened:
    seconds: float
    buffers: dict[str, DeviceBytes]
    flash_attn: bool


@dataclass(frozen=True)
class Timing:
    tokens: int
    seconds: float


@dataclass(frozen=True)
class Answer:
    prompt_tokens: int
    cached_tokens: int
    prefill_s: float
    reply: Timing


@dataclass(frozen=True)
class Sample(Timing):
    kernel_s: float
    """Time in the operating system, such as for touching memory for the first time."""


@dataclass(frozen=True)
class ScoredSample(Sample):
    loss: float
    """Nats per token."""
