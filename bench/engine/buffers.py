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


def read_buffers(log: str, device_of: Mapping[str, str]) -> dict[str, DeviceBytes]:
    """Bytes per device. `device_of` maps buffer names to devices; other buffers are the host's."""
    sizes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for buffer, kind, mebibytes in BUFFER_LINE.findall(log):
        device = device_of.get(re.sub(r"_(Mapped|Private)$", "", buffer), HOST)
        sizes[device][FIELDS[kind]] += round(float(mebibytes) * 2**20)
    return {device: DeviceBytes(**fields) for device, fields in sizes.items()}
