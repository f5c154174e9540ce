"""Decode speed from the bytes that one token reads. No constant belongs to any one model."""

from bench.engine.buffers import HOST
from bench.planning.footprint import Footprint
from bench.records.plan import Hardware
from bench.records.point import Point

# Starting a layer's kernels, which no bandwidth makes faster.
LAYER_S = 50e-6
IMPLAUSIBLE_SHARE = 1 / 3
# Faster than this, latencies that the estimate leaves out decide the speed.
LEAST_JUDGED_TOKEN_S = 0.005


def token_seconds(
    footprint: Footprint, hardware: Hardware, depth: int = 0, streamed_bytes: int = 0
) -> float:
    weights = footprint.weights
    seconds = LAYER_S * len(weights.layer_devices)
    for pool in hardware.pools:
        held = footprint.buffers[pool.name]
        state = held.kv_bytes * depth / footprint.launch.ctx + 2 * held.recurrent_bytes
        seconds += (weights.read_bytes.get(pool.name, 0) + state) / pool.bandwidth_bytes_per_s
    if streamed_bytes:
        missing_share = streamed_bytes / weights.mapped_bytes
        seconds += missing_share * weights.read_bytes.get(HOST, 0) / hardware.disk_bytes_per_s
    return seconds


def expected_decode_tps(footprint: Footprint, hardware: Hardware, depth: int) -> float | None:
    """None where the estimate is too rough to judge a measurement by."""
    # A CPU's attention is bound by arithmetic, not memory, and a remote device may be a CPU.
    gpus = {pool.name for pool in hardware.devices if pool.overhead_bytes}
    cache_on_gpus = all(name in gpus for name, held in footprint.buffers.items() if held.kv_bytes)
    is_known = all(pool.bandwidth_source != "assumed" for pool in hardware.pools)
    if footprint.launch.streaming or not is_known or (depth and not cache_on_gpus):
        return None
    return 1 / token_seconds(footprint, hardware, depth)


def is_implausible(measured_tps: float, expected_tps: float) -> bool:
    return measured_tps < min(IMPLAUSIBLE_SHARE * expected_tps, 1 / LEAST_JUDGED_TOKEN_S)


def judged(point: Point, footprint: Footprint, hardware: Hardware) -> Point:
    """With the estimate, and a flag if it falls far short."""
    expected = expected_decode_tps(footprint, hardware, point.depth)
    if point.decode_tps and expected and is_implausible(point.decode_tps, expected):
        point = point.but(flags=(*point.flags, "implausible"))
    return point.but(estimated_decode_tps=expected)
