"""Which device each of a model's tensors lands on, for any placement."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from bench.catalog.describe import Described
from bench.engine.buffers import EXPERTS, HOST
from bench.engine.messages import HostWeight, Tensor
from bench.records.launch import Placement
from bench.records.plan import Hardware

INPUT_LAYER = -1


@dataclass(frozen=True)
class Weight:
    tensor: Tensor
    layer: int
    """The output layer is numbered after the blocks."""
    expert: bool
    repacked: bool
    read_bytes: float
    """For one token."""


@dataclass(frozen=True)
class Spread:
    """A model's weights at one placement."""

    layer_devices: tuple[str, ...]
    size_bytes: Counter[str]
    read_bytes: dict[str, float]
    mapped_bytes: int
    """The CPU's weights that stay in the file's own pages."""
    mapping_bytes: int
    """The stretch of file that holds them, which the engine reads in whole."""


def model_weights(model: Described, loaded: Sequence[HostWeight]) -> list[Weight]:
    """`loaded` is in the engine's order, and leaves out the tensors that it ignores."""
    facts, tensors = model.facts, {tensor.name: tensor for tensor in model.header.tensors}
    used_share = (facts.experts_used or 1) / facts.experts if facts.experts else 1
    weights, seen = [], set()
    for name, repacked in loaded:
        if block := re.match(r"blk\.(\d+)\.", name):
            layer = int(block[1])
        else:  # A table that is loaded again serves as the output too.
            layer = INPUT_LAYER if "embd" in name and name not in seen else facts.layers
        seen.add(name)
        expert = bool(re.search(EXPERTS, name))
        # Of an input table, a token reads one row.
        share = 0 if layer == INPUT_LAYER else used_share if expert else 1
        tensor = tensors[name]
        weights.append(Weight(tensor, layer, expert, repacked, share * tensor.size_bytes))
    return weights


def spread(
    weights: Sequence[Weight], layers: int, placement: Placement, hardware: Hardware
) -> Spread:
    layer_devices = _layer_devices(layers, placement.gpu_layers, hardware)
    cpu_experts = placement.cpu_expert_layers(layers)
    is_mapped = hardware.maps_files or placement.streaming
    # The engine repacks nothing for a CPU that has CUDA beside it.
    may_repack = not placement.streaming and not hardware.imagined_devices
    copies: set[tuple[str, bool, Tensor]] = set()
    read_bytes: defaultdict[str, float] = defaultdict(float)
    for weight in weights:
        stays = weight.layer == INPUT_LAYER or (weight.expert and weight.layer in cpu_experts)
        device = HOST if stays else layer_devices[weight.layer]
        mapped = device == HOST and is_mapped and not (weight.repacked and may_repack)
        copies.add((device, mapped, weight.tensor))
        read_bytes[device] += weight.read_bytes
    size_bytes: Counter[str] = Counter()
    mapped_by_part = defaultdict(list)
    for device, mapped, tensor in copies:
        size_bytes[device] += tensor.size_bytes
        if mapped:
            mapped_by_part[tensor.part].append(tensor)
    return Spread(
        layer_devices,
        size_bytes,
        dict(read_bytes),
        mapped_bytes=sum(tensor.size_bytes for part in mapped_by_part.values() for tensor in part),
        mapping_bytes=sum(
            max(t.end_offset for t in part) - min(t.end_offset - t.size_bytes for t in part)
            for part in mapped_by_part.values()
        ),
    )


def _layer_devices(layers: int, gpu_layers: int, hardware: Hardware) -> tuple[str, ...]:
    """As llama.cpp deals them: the last ones to the devices, in proportion to free memory."""
    count = min(gpu_layers, layers + 1) if hardware.devices else 0
    ends = [end / sum(hardware.layer_shares) for end in accumulate(hardware.layer_shares)]
    dealt = (hardware.devices[bisect_right(ends, n / count)].name for n in range(count))
    return (*[HOST] * (layers + 1 - count), *dealt)
