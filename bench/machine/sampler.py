"""Watch a worker from a thread, and sum up what happened during its timed samples."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import psutil

from bench.machine.host import host_figures, process_figures
from bench.machine.nvidia import Nvidia
from bench.records.point import Flag, Reading, Usage

INTERVAL_S = 0.25
KEPT_INTERVAL_S = 1.0
TROUBLE_BYTES_PER_S = 2**20
TROUBLE_LEAST_S = 0.5


class Sampler:
    """Create it before the model loads: its first reading is the baseline."""

    def __init__(
        self, pid: int, nvidia: Nvidia | None, guard: Callable[[Reading], None] | None = None
    ) -> None:
        self._guard = guard
        self._process, self._nvidia = psutil.Process(pid), nvidia
        self._lock = threading.Lock()
        self._readings: list[Reading] = []
        self._done = threading.Event()
        self.read()
        self.baseline = self._readings[0]
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._done.set()
        self._thread.join()

    def read(self) -> int:
        """Take a reading now. Returns its index."""
        with self._lock:
            figures: dict[str, int | None] = {**host_figures(), **process_figures(self._process)}
            if self._nvidia:
                figures["process_vram_bytes"] = self._nvidia.process_bytes(self._process.pid)
                figures["device_vram_bytes"] = self._nvidia.device_bytes()
            self._readings.append(Reading(time_s=round(time.time(), 3), **figures))
            if self._guard:
                self._guard(self._readings[-1])
            return len(self._readings) - 1

    @contextmanager
    def span(self) -> Iterator[list[Reading]]:
        """The list fills, as the block ends, with the readings from its start to its end."""
        readings: list[Reading] = []
        first = self.read()
        yield readings
        last = self.read()
        readings += self._readings[first : last + 1]

    def drain(self) -> list[Reading]:
        """The readings since the last call, thinned for the run's telemetry. Not within a span."""
        with self._lock:
            readings, self._readings = self._readings, []
        return list({reading.time_s // KEPT_INTERVAL_S: reading for reading in readings}.values())

    def _watch(self) -> None:
        while not self._done.wait(INTERVAL_S):
            self.read()


def summarize(span: Sequence[Reading], baseline: Reading) -> Usage:
    def known(field: str) -> list[int]:
        return [value for reading in span if (value := getattr(reading, field)) is not None]

    def peak(field: str) -> int | None:
        return max(known(field), default=None)

    def rise(field: str) -> int | None:
        top, before = peak(field), getattr(baseline, field)
        return None if top is None or before is None else max(0, top - before)

    def growth(field: str) -> int | None:
        totals = known(field)
        return totals[-1] - totals[0] if totals else None

    own_vram, vram_rise = peak("process_vram_bytes"), rise("device_vram_bytes")
    troubles: dict[Flag, bool] = {
        "swapping": _sustained(span, "swap_in_bytes", "swap_out_bytes"),
        "paging": _sustained(span, "disk_read_bytes"),
    }
    return Usage(
        vram_bytes=own_vram or vram_rise,
        vram_source="process" if own_vram else None if vram_rise is None else "rise",
        ram_bytes=peak("ram_bytes"),
        swap_bytes=rise("swap_used_bytes"),
        swap_used_bytes=peak("swap_used_bytes"),
        swap_in_bytes=growth("swap_in_bytes"),
        swap_out_bytes=growth("swap_out_bytes"),
        major_faults=growth("major_faults"),
        disk_read_bytes=growth("disk_read_bytes"),
        flags=tuple(flag for flag, found in troubles.items() if found),
    )


def _sustained(span: Sequence[Reading], *counters: str) -> bool:
    """Whether traffic ran for most of the span. One burst is no trouble."""
    totals = [
        (reading.time_s, sum(values))
        for reading in span
        if None not in (values := [getattr(reading, counter) for counter in counters])
    ]
    busy_s = sum(
        end - start
        for (start, before), (end, after) in pairwise(totals)
        if after - before > TROUBLE_BYTES_PER_S * (end - start)
    )
    return busy_s >= TROUBLE_LEAST_S and 2 * busy_s >= totals[-1][0] - totals[0][0]
