"""What a server is to serve. One translation for each server covers start-up and export."""

from dataclasses import dataclass
from pathlib import Path

from bench.records.launch import Launch
from bench.records.units import GIB

MOST_PARKED_BYTES = 8 * GIB


@dataclass(frozen=True)
class Serving:
    name: str
    """What clients call it."""
    launch: Launch
    path: Path
    layers: int | None = None
    """None for a model that only Ollama can load, and so must place."""
    identity: str | None = None
    ollama_tag: str | None = None
    devices: tuple[str, ...] = ()
    """Named by the user. Empty leaves the choice to the server."""
    rpc: tuple[str, ...] = ()
    slots: int = 1
    parked_bytes: int = 0
    """RAM for the prompts that a side request displaces."""


def parking_bytes(free_ram_bytes: int) -> int:
    """llama-server's default is 8 GiB, whether or not the host has that to spare."""
    return max(0, min(MOST_PARKED_BYTES, free_ram_bytes // 2))
