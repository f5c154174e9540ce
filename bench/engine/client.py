"""The engine's steps, as the rest of bench calls them. Each may raise EngineError."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from bench.engine.messages import (
    Answer,
    Header,
    HostWeight,
    Inventory,
    Loaded,
    LoadRequest,
    Opened,
    Rehearsal,
    Sample,
    ScoredSample,
    Timing,
)
from bench.engine.supervisor import Worker
from bench.records.launch import DECODE_TOKENS, Launch


class Engine(Worker):
    def connect(self, rpc: Sequence[str]) -> Inventory:
        """Start the back ends, reach the RPC servers, and list the devices."""
        return cast(Inventory, self.call("connect", rpc))

    def header(self, path: Path) -> Header:
        return cast(Header, self.call("header", path))

    def host_weights(self, request: LoadRequest) -> tuple[HostWeight, ...]:
        """A dry load, with every tensor on the CPU."""
        return cast(tuple[HostWeight, ...], self.call("host_weights", request))

    def rehearse(self, request: LoadRequest, launch: Launch) -> Rehearsal:
        """A dry load and context: no weights are read, and no buffers allocated."""
        return cast(Rehearsal, self.call("rehearse", request, launch))

    def bandwidth(self, device: str, size_bytes: int, threads: int) -> float:
        """Bytes of weights that the device, or `CPU`, gets through in a second of decoding."""
        return cast(float, self.call("bandwidth", device, size_bytes, threads))

    def free_bytes(self) -> dict[str, int]:
        """On each device that the loaded model uses."""
        return cast(dict[str, int], self.call("free_bytes"))

    def load(self, request: LoadRequest, workload: str) -> Loaded:
        """Load the weights. A worker does this once."""
        self.waits_on_device = bool(request.devices)
        return cast(Loaded, self.call("load", request, workload))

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

    def decode(
        self, sample: int, reference: bool = False, count: int = DECODE_TOKENS
    ) -> ScoredSample:
        """Time and score the numbered decode sample, then return to the depth."""
        return cast(ScoredSample, self.call("decode", sample, reference, count))

    def answer(self, messages: Sequence[tuple[str, str]], reply: str) -> Answer:
        """Evaluate what the cache lacks of a conversation, then decode `reply` after it."""
        return cast(Answer, self.call("answer", messages, reply))
