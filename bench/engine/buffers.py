"""Where the bytes landed, from the buffer sizes that the engine logs.

Its "offloaded N/M layers" line only repeats the request, and is never read.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from bench.records.point import DeviceBytes

HOST = "CPU"
BUFFER_LINE = re.compile(r"(\S+) +(model|KV|RS|compute|output) buffer size = +([\d.]+) MiB")
FIELDS = {
    "model": "weights_bytes",
    "KV": "kv_bytes",
    "RS": "recurrent_bytes",
    "compute": "compute_bytes",
    "output": "compute_bytes",
}


def read_buffers(
    log: str, device_of: Mapping[str, str], weights_bytes: int
) -> dict[str, DeviceBytes]:
    """Bytes per device. `device_of` maps buffer names to devices; any other buffer is the host's."""
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    copied: Counter[str] = Counter()
    for buffer, kind, mebibytes in BUFFER_LINE.findall(log):
        device = device_of.get(re.sub(r"_(Mapped|Private)$", "", buffer), HOST)
        size = round(float(mebibytes) * 2**20)
        sizes[device][FIELDS[kind]] += size
        if kind == "model" and not buffer.endswith("_Mapped"):
            copied[device] += size
    # A mapped buffer spans the file from its first tensor to its last, those moved away included.
    left_on_host = max(copied[HOST], weights_bytes - (copied.total() - copied[HOST]))
    sizes[HOST]["weights_bytes"] = min(sizes[HOST]["weights_bytes"], left_on_host)
    return {device: DeviceBytes(**fields) for device, fields in sizes.items()}
