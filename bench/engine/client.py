"""The engine's steps, as the rest of bench calls them. Each may raise EngineError."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from bench.engine.messages import (
    Header,
    Inventory,
    Loaded,
    LoadRequest,
    Opened,
    Sample,
    ScoredSample,
    Timing,
)
from bench.engine.supervisor import Worker
from bench.records.launch import Launch

INSPECTION_TIMEOUT_S = 120


class Engine(Worker):
    def connect(self, rpc: Sequence[str]) -> Inventory:
        """Start the back ends, reach the RPC servers, and list the devices."""
        return cast(Inventory, self.call("connect", rpc))

    def header(self, path: Path) -> Header:
        return cast(Header, self.call("header", path))

    def load(self, request: LoadRequest) -> Loaded:
        """Load the weights. A worker does this once."""
        self.waits_on_device = bool(request.devices)
        return cast(Loaded, self.call("load", request))

    def open(self, launch: Launch) -> Opened:
        """Replace the context with an empty one."""
        return cast(Opened, self.call("open", launch))

    def clear(self) -> None:
        self.call("clear")

    def touch_buffers(self) -> None:
        """A warm-up for an empty context on the CPU, at a fraction of a sample's cost."""
        self.call("touch_buffers")

    def least_copied_depth(self) -> int:
        """Below this, a copy would save nothing."""
        return cast(int, self.call("least_copied_depth"))

    def copy_to(self, depth: int) -> None:
        """Reach `depth` by copying. May raise CopyError or NoScratchSpaceError."""
        self.call("copy_to", depth)

    def fill_towards(self, depth: int) -> Timing:
        """Prefill one more batch of the text that leads up to `depth`."""
        return cast(Timing, self.call("fill_towards", depth))

    def prefill(self, sample: int) -> Sample:
        """Time the numbered prefill sample, then return to the depth."""
        return cast(Sample, self.call("prefill", sample))

    def decode(self, sample: int, reference: bool = False) -> ScoredSample:
        """Time and score the numbered decode sample, then return to the depth."""
        return cast(ScoredSample, self.call("decode", sample, reference))


@contextmanager
def inspecting_engine() -> Iterator[Engine]:
    """A worker for headers and devices, whose log is not kept."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Engine(Path(folder, "worker.log"), INSPECTION_TIMEOUT_S)) as engine,
    ):
        yield engine
