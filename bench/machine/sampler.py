"""Watch processes from a thread, and sum up what happened during their timed samples."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby

import psutil

from bench.machine.sensors import Sensors
from bench.machine.span import Span
from bench.machine.troubles import find_troubles, under_load
from bench.records.telemetry import Reading, Usage, VramSource

INTERVAL_S = 0.25
KEPT_INTERVAL_S = 1.0
TICKS_BETWEEN_FAMILY_SCANS = 8


class Sampler:
    """Create it before the model loads: its first reading is the baseline."""

    def __init__(
        self,
        pid: int | None,
        sensors: Sensors,
        guard: Callable[[Reading], None] | None = None,
        with_children: bool = False,
    ) -> None:
        self.sensors, self._guard, self._with_children = sensors, guard, with_children
        self._lock, self._done = threading.Lock(), threading.Event()
        self._readings: list[Reading] = []
        self.keeps_readings, self._ticks = True, 0
        self.watch(pid)
        self.read()
        self.baseline = self._readings[0]
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)
        self._thread.start()

    def watch(self, pid: int | None) -> None:
        self._watched: list[psutil.Process] = []
        with suppress(psutil.NoSuchProcess):
            self._watched = [psutil.Process(pid)] if pid else []

    def close(self) -> None:
        self._done.set()
        self._thread.join()

    def read(self, every_gauge: bool = True) -> int:
        """Take a reading now. Returns its index."""
        with self._lock:
            is_due = every_gauge or self._ticks % TICKS_BETWEEN_FAMILY_SCANS == 0
            if self._with_children and self._watched and is_due:
                with suppress(psutil.Error):
                    self._watched[1:] = self._watched[0].children(recursive=True)
            self._ticks += 1
            if not self.keeps_readings:
                self._readings.clear()
            self._readings.append(self.sensors.read(self._watched, every_gauge))
            if self._guard:
                self._guard(self._readings[-1])
            return len(self._readings) - 1

    @contextmanager
    def span(self) -> Iterator[Span]:
        """The span fills, as the block ends, with the readings from its start to its end."""
        readings, first = Span(), self.read()
        yield readings
        last = self.read()
        readings += self._readings[first : last + 1]

    def drain(self) -> list[Reading]:
        """The readings since the last call, one a second, for the telemetry. Not within a span."""
        with self._lock:
            readings, self._readings = self._readings, []
        seconds = groupby(readings, lambda reading: reading.time_s // KEPT_INTERVAL_S)
        return [
            Reading(**{k: v for reading in second for k, v in reading if v is not None})
            for _, second in seconds
        ]

    def _keep_reading(self) -> None:
        while not self._done.wait(INTERVAL_S):
            self.read(every_gauge=False)

    def usage(self, span: Span) -> Usage:
        def above_baseline(field: str, value: int | None, sign: int = 1) -> int | None:
            before = getattr(self.baseline, field)
            return None if value is None or before is None else max(0, sign * (value - before))

        taken = above_baseline("available_bytes", span.least("available_bytes"), sign=-1)
        vram: dict[VramSource, int | None] = {
            "process": span.peak("process_vram_bytes"),
            "rise": above_baseline("device_vram_bytes", span.peak("device_vram_bytes")),
            "host": taken if self.sensors.gpu_shares_ram else None,
        }
        source = next((name for name, size in vram.items() if size is not None), None)
        troubles = find_troubles(span)
        peaks = ("ram_bytes", "footprint_bytes", "swap_used_bytes", "temperature_c")
        totals = ("swap_in_bytes", "swap_out_bytes", "major_faults", "disk_read_bytes")
        return Usage(
            **{field: span.peak(field) for field in peaks},
            **{field: span.growth(field) for field in totals},
            vram_bytes=vram[source] if source else None,
            vram_source=source,
            available_bytes=span.least("available_bytes"),
            swap_bytes=above_baseline("swap_used_bytes", span.peak("swap_used_bytes")),
            clock_mhz=(under_load(span) or span).median("clock_mhz"),
            power_w=span.rate("energy_j") or span.median("power_w"),
            flags=tuple(dict.fromkeys(trouble.flag for trouble in troubles)),
            troubles=tuple(map(str, troubles)),
            unread=dict(self.sensors.unread),
        )


def tokens_per_joule(tokens_per_second: float, span: Span) -> float | None:
    watts = span.rate("energy_j")
    return tokens_per_second / watts if watts else None
