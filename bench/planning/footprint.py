"""The memory that launches take, set against a machine's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bench.engine.buffers import HOST
from bench.planning.weights import Spread
from bench.records.launch import Launch
from bench.records.plan import Hardware, Pool
from bench.records.point import DeviceBytes
from bench.records.units import format_bytes


@dataclass(frozen=True)
class Footprint:
    launch: Launch
    weights: Spread
    buffers: dict[str, DeviceBytes]
    process_bytes: int
    """The RAM that the process takes beside the engine's buffers."""

    def on_device(self, pool: Pool) -> int:
        return self.buffers.get(pool.name, DeviceBytes()).total_bytes + pool.overhead_bytes

    def on_host(self, hardware: Hardware) -> int:
        """With every weight in RAM."""
        shared = sum(self.on_device(pool) for pool in hardware.devices if pool.unified)
        return self.process_bytes + self.buffers[HOST].total_bytes + shared


def needs(hardware: Hardware, residents: Sequence[Footprint]) -> Counter[str]:
    """What each pool must hold. Weights that stream need no room of their own."""
    total: Counter[str] = Counter()
    for resident in residents:
        for pool in hardware.devices:
            total[pool.name] += resident.on_device(pool)
        total[HOST] += resident.on_host(hardware)
        total[HOST] -= resident.weights.mapped_bytes if resident.launch.streaming else 0
    return total


def headroom(hardware: Hardware, residents: Sequence[Footprint]) -> dict[str, int]:
    need = needs(hardware, residents)
    return {p.name: p.available_bytes - p.floor_bytes - need[p.name] for p in hardware.pools}


def short_pools(hardware: Hardware, residents: Sequence[Footprint], margin: bool) -> list[Pool]:
    room = headroom(hardware, residents)
    return [pool for pool in hardware.pools if room[pool.name] < margin * pool.margin_bytes]


def why_not(hardware: Hardware, residents: Sequence[Footprint], margin: bool) -> str | None:
    if not (short := short_pools(hardware, residents, margin)):
        return None
    pool = short[0]
    need = needs(hardware, residents)[pool.name] + margin * pool.margin_bytes
    usable = max(0, pool.available_bytes - pool.floor_bytes)
    where = "of RAM" if pool.name == HOST else f"on {pool.name}"
    return f"needs {format_bytes(need)} {where}, and {format_bytes(usable)} is usable"
