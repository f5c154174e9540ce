"""Run a command, record telemetry for as long as it runs, and judge the machine afterwards."""

import signal
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from time import monotonic

from bench.health.idle import power_check
from bench.health.telemetry import TOPICS, topic_check
from bench.machine.nvidia import Nvidia
from bench.machine.sampler import Sampler
from bench.machine.sensors import Sensors
from bench.machine.span import Span
from bench.machine.troubles import Trouble, find_troubles, under_load
from bench.records.errors import InfrastructureError
from bench.records.health import Check, WatchedCommand
from bench.records.store import RunWriter
from bench.records.units import format_seconds

STRETCH_S = 15.0
SIGNAL_EXIT_BASE = 128


class Vigil:
    """Judges stretch by stretch, so that an hour of trouble shows in a night of calm."""

    def __init__(self, sensors: Sensors) -> None:
        self._sensors, self._evidence = sensors, Span()
        self._troubles: dict[str, Trouble] = {}
        self._troubled_s: Counter[str] = Counter()
        self._on_battery = Span()
        self._had_gpu, self._gpu_lost = False, ""

    def see(self, span: Span) -> None:
        for trouble in find_troubles(span):
            # A command may read files as it likes.
            if trouble.name != "paging":
                self._troubles[trouble.name] = trouble
                self._troubled_s[trouble.name] += round(span[-1].time_s - span[0].time_s)
        if len(under_load(span)) > len(under_load(self._evidence)) or not self._evidence:
            self._evidence = span
        if not any(self._on_battery.known("on_battery")):
            self._on_battery = span
        if self._had_gpu and "GPU load" in self._sensors.unread:
            self._gpu_lost = self._sensors.unread["GPU load"]
        self._had_gpu |= bool(span.known("gpu_percent"))

    def checks(self) -> Iterator[Check]:
        troubles = [
            replace(
                t, figure=f"{t.figure}, for about {format_seconds(self._troubled_s[name] or 1)}"
            )
            for name, t in self._troubles.items()
        ]
        for topic in TOPICS:
            yield topic_check(topic, troubles, self._evidence, self._sensors.unread)
        yield power_check(self._on_battery, self._sensors.unread)
        if self._gpu_lost:
            detail = f"the GPU stopped answering ({self._gpu_lost})"
            yield Check(name="driver", verdict="fail", detail=detail, remedy="Reboot.")


def watch_command(
    command: Sequence[str],
    writer: RunWriter,
    environment: Mapping[str, str] | None = None,
    stdout: int | None = None,
) -> WatchedCommand:
    sensors = Sensors(Nvidia())
    vigil, started = Vigil(sensors), monotonic()
    with (
        closing(Sampler(None, sensors, with_children=True)) as sampler,
        subprocess.Popen(command, env=environment, stdout=stdout) as process,
        _signals_passed_to(process),
    ):
        sampler.watch(process.pid)
        while process.returncode is None:
            with sampler.span() as span, suppress(subprocess.TimeoutExpired):
                process.wait(STRETCH_S)
            vigil.see(span)
            with suppress(OSError):  # A full disk costs the telemetry, not the user's run.
                writer.add_readings(sampler.drain())
    checks = tuple(check.but(name=f"{check.name} during the command") for check in vigil.checks())
    with suppress(OSError, InfrastructureError):
        for check in checks:
            writer.add(check)
    code = process.returncode if process.returncode >= 0 else SIGNAL_EXIT_BASE - process.returncode
    return WatchedCommand(exit_code=code, seconds=monotonic() - started, checks=checks)


@contextmanager
def _signals_passed_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """The terminal sends Ctrl-C to the command too, and a harness may take it and go on."""
    handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: process.terminate()}
    if threading.current_thread() is not threading.main_thread():
        handlers = {}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
