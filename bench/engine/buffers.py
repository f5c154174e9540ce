"""Where the bytes landed, from the buffer sizes that the engine logs.

Its "offloaded N/M layers" line only repeats the request, and is never read.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from bench.engine.messages import HostWeight, Rehearsal
from bench.records.point import DeviceBytes
from bench.records.units import MIB

HOST = "CPU"
# The tensors that llama-server's --n-cpu-moe moves.
EXPERTS = "[.]ffn_(up|down|gate|gate_up)_(ch|)exps"
BUFFER_LINE = re.compile(
    r"(\S+) +(?:DSV4 \S+ )?(model|KV|RS|state|compute|output) buffer size = +([\d.]+) MiB"
)
FIELDS = {
    "model": "weights_bytes",
    "KV": "kv_bytes",
    "RS": "recurrent_bytes",
    "state": "recurrent_bytes",  # DeepSeek V4's compressors.
    "compute": "compute_bytes",
    "output": "compute_bytes",
}
OVERRIDE_LINE = re.compile(r"^tensor (\S+) \(.*\) buffer type overridden to (\S+)", re.MULTILINE)
CACHE_LINE = re.compile(
    r"layer +(\d+): dev = |^(\w+): (?:.*, )?size = +([\d.]+) MiB(?: \(|$)", re.MULTILINE
)
WIDTHS_LINE = re.compile(r"n_embd_[kv]_gqa += \[([\d, ]+)\]")


def read_buffers(log: str, device_of: Mapping[str, str]) -> dict[str, DeviceBytes]:
    """Bytes per device. `device_of` maps buffer names to devices; other buffers are the host's."""
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for buffer, kind, mebibytes in BUFFER_LINE.findall(log):
        device = device_of.get(re.sub(r"_(Mapped|Private)$", "", buffer), HOST)
        sizes[device][FIELDS[kind]] += round(float(mebibytes) * MIB)
    return {device: DeviceBytes(**fields) for device, fields in sizes.items()}


def read_host_weights(log: str) -> tuple[HostWeight, ...]:
    """From the debug log of a load that sent every tensor to the CPU."""
    return tuple(
        HostWeight(name, repacked=buffer != HOST and not buffer.endswith("_Host"))
        for name, buffer in OVERRIDE_LINE.findall(log)
    )


def read_rehearsal(log: str, device_of: Mapping[str, str]) -> Rehearsal:
    """From the debug log of a dry run, where each cache lists its layers and then its total."""
    # Widths are listed only where they differ from layer to layer.
    listed = [list(map(int, widths.split(","))) for widths in WIDTHS_LINE.findall(log)]
    widths = [sum(of_layer) for of_layer in zip(*listed, strict=True)]
    kv: defaultdict[int, float] = defaultdict(float)
    recurrent: defaultdict[int, float] = defaultdict(float)
    layers: list[int] = []
    for layer, cache, mebibytes in CACHE_LINE.findall(log):
        if layer:
            layers.append(int(layer))
            continue
        sizes = recurrent if cache.endswith(("recurrent", "comp_state")) else kv
        shares = {n: widths[n] if widths and sizes is kv else 1 for n in layers}
        shares = shares if any(shares.values()) else dict.fromkeys(layers or [0], 1)
        for number, share in shares.items():
            sizes[number] += float(mebibytes) * MIB * share / sum(shares.values())
        layers = []
    compute = {name: held.compute_bytes for name, held in read_buffers(log, device_of).items()}
    return Rehearsal(dict(kv), dict(recurrent), compute)
