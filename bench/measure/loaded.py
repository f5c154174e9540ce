"""One model, loaded once in a worker, measuring the points that share its placement."""

import math
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

from bench.catalog.resolve import LocalModel
from bench.engine.client import Engine
from bench.engine.messages import Loaded, LoadRequest, Opened
from bench.machine.nvidia import Nvidia
from bench.machine.sampler import Sampler, tokens_per_joule
from bench.machine.sensors import Sensors
from bench.machine.watchdog import watchdog
from bench.measure.depth import fill_to
from bench.measure.sampling import Sampling
from bench.measure.soundness import why_unsound
from bench.records.errors import InfrastructureError
from bench.records.launch import Launch, Placement
from bench.records.plan import Hardware
from bench.records.point import Point, Rate, Target
from bench.records.run import Device
from bench.records.settings import SweepSettings

Stage = Literal["load", "context", "depth"]
WARM_UP_SAMPLE = -1


class NoOffloadError(InfrastructureError):
    """The engine silently kept on the CPU what was meant for a device."""


@dataclass(frozen=True)
class Rig:
    """What every load of a sweep has in common."""

    settings: SweepSettings
    devices: tuple[Device, ...]
    workload: str
    nvidia: Nvidia
    hardware: Hardware


class LoadedModel:
    def __init__(
        self, rig: Rig, model: LocalModel, path: Path, placement: Placement, log: Path
    ) -> None:
        self._path = path
        self.rig, self.model, self.placement = rig, model, placement
        self.log_name = f"{log.parent.name}/{log.name}"
        self.stage: Stage = "load"
        """How far the latest point got, which says what its failure proves."""
        self.engine = Engine(log, rig.settings.timeout_s)
        guard = watchdog(rig.hardware.host.floor_bytes, self.engine.end)
        self.sampler = Sampler(self.engine.pid, Sensors(rig.nvidia, rig.devices), guard)
        self._loaded: Loaded | None = None
        self._open: tuple[Launch, Opened] | None = None
        self._warm_for: Launch | None = None
        self.empty_loss = math.inf
        self._prefill_at: dict[int, Rate] = {}
        self._sampling = Sampling(rig.settings.samples, on_device=bool(rig.devices))

    def close(self) -> None:
        self.engine.close()
        self.sampler.close()

    def measure(self, target: Target) -> Point:
        """Raises EngineError where the engine fails."""
        loaded = self.load()
        opened = self.open_context(target.launch)
        self.stage = "depth"
        figures = self._sample_at(target.depth)
        cause = None
        if not self.model.record.standin:
            cause = why_unsound(figures["loss"], self.empty_loss, loaded.vocabulary)
        if cause:
            figures |= {"prefill": None, "decode": None, "cold_prefill_s": None}
            cause += "; --fill real shows if the copy is at fault" * (figures["fill"] == "copy")
        return Point(
            **dict(target),
            **figures,
            status="bad_output" if cause else "ok",
            cause=cause,
            log=self.log_name,
            load_s=loaded.seconds + opened.seconds,
            buffers=opened.buffers,
            flash_attn_used=opened.flash_attn,
        )

    def load(self) -> Loaded:
        if not self._loaded:
            self.engine.connect(self.rig.settings.rpc)
            devices = tuple(device.name for device in self.rig.devices)
            request = LoadRequest(self._path, self.model.facts.layers, devices, self.placement)
            self._loaded = self.engine.load(request, self.rig.workload)
        return self._loaded

    def open_context(self, launch: Launch) -> Opened:
        if not self._open or self._open[0] != launch:
            self.stage, self._open = "context", None
            opened = self.engine.open(launch)
            self._check_offload(launch, opened)
            self._warm_up(launch)
            self._open = launch, opened
        return self._open[1]

    def _check_offload(self, launch: Launch, opened: Opened) -> None:
        used = (opened.buffers.get(device.name) for device in self.rig.devices)
        if launch.gpu_layers and not any(buffers and buffers.weights_bytes for buffers in used):
            raise NoOffloadError(
                f"{launch.gpu_layers} layers were to go to {self.rig.devices[0].name}, but the "
                f"engine put every weight on the CPU. Its log is the run's {self.log_name}."
            )

    def _warm_up(self, launch: Launch) -> None:
        """Page the weights in and compile kernels. A new window alone needs neither again."""
        if not self.rig.devices:
            self.engine.touch_buffers()
        if (kernels := launch.but(ctx=0)) != self._warm_for:
            if self.rig.devices:
                self.engine.prefill(WARM_UP_SAMPLE)
            self.empty_loss = self.engine.decode(0, reference=True).loss
            self._warm_for, self._prefill_at = kernels, {}

    def _device_memory(self) -> dict[str, Any]:
        free = self.engine.free_bytes()
        figures: dict[str, Any] = {"device_free_bytes": free}
        # Metal's free memory is its budget, less what this very process has allocated.
        if metal := next((d for d in self.rig.devices if d.name.startswith("MTL")), None):
            figures |= {"vram_bytes": metal.memory_bytes - free[metal.name], "vram_source": "metal"}
        return figures

    def _sample_at(self, depth: int) -> dict[str, Any]:
        settings = self.rig.settings
        if depth and settings.fill == "copy" and 0 not in self._prefill_at:
            self.engine.clear()  # The cold-prefill estimate needs the rate when empty.
            self._prefill_at[0], _ = self._sampling.rate(self.engine.prefill)
        started = perf_counter()
        filled = fill_to(self.engine, depth, settings.fill)
        fill_s = perf_counter() - started
        with self.sampler.span() as readings:
            # Decode is the cheaper of the two, so it is the one to learn the machine's noise from.
            with self.sampler.span() as decoding:
                decode, scored = self._sampling.rate(self.engine.decode)
            with self.sampler.span() as prefilling:
                prefill, _ = self._sampling.rate(self.engine.prefill)
        if settings.text:
            scored = self.engine.decode(0, reference=True)
        self._prefill_at[depth] = prefill
        return (
            dict(self.sampler.usage(readings))
            | self._device_memory()
            | {
                "prefill_tokens_per_joule": tokens_per_joule(prefill.median_tps, prefilling),
                "decode_tokens_per_joule": tokens_per_joule(decode.median_tps, decoding),
                "fill": filled.how,
                "fill_note": filled.note,
                "fill_s": fill_s,
                "prefill": prefill,
                "decode": decode,
                "cold_prefill_s": filled.cold_prefill_s(self._prefill_at),
                "cold_prefill_estimated": filled.how == "copy",
                "loss": scored.loss,
            }
        )
