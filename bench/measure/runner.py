"""Measure a sweep's points in order. A failure costs its own point, and those it rules out."""

from collections.abc import Sequence

from bench.engine.messages import EngineError, NoScratchSpaceError
from bench.measure.forecast import Forecast
from bench.measure.grid import why_unsupported
from bench.measure.hopeless import ruled_out
from bench.measure.loaded import LoadedModel, Rig
from bench.measure.observer import Observer
from bench.models.resolve import LocalModel
from bench.records.errors import InfrastructureError
from bench.records.point import Point, Reading, Target
from bench.records.store import RunWriter


class Runner:
    def __init__(
        self, rig: Rig, models: Sequence[LocalModel], writer: RunWriter, observer: Observer
    ) -> None:
        self._rig, self._writer, self._observer = rig, writer, observer
        self._models = {model.record.name: model for model in models}
        sizes = {name: model.record.size_bytes for name, model in self._models.items()}
        self._forecast = Forecast(rig.settings, sizes)
        self._pending: list[Target] = []
        self._loaded: LoadedModel | None = None
        self._loaded_for: object = None

    def run(self, targets: Sequence[Target], done: Sequence[Point]) -> None:
        """Measure the targets that are not among `done`."""
        for point in done:
            self._forecast.learn(point)
        finished = {point.key for point in done}
        for target in targets:
            if target.key in finished:
                continue
            if cause := why_unsupported(target, self._models[target.model].record):
                self._record(Point.failed(target, "unsupported", cause))
            else:
                self._pending.append(target)
        short_of_disk = None
        try:
            while self._pending:
                try:
                    self._take(self._pending.pop(0))
                except NoScratchSpaceError as error:
                    # No fault of the launch: the point stays missing, for --resume to measure.
                    short_of_disk = error
        finally:
            self._unload()
        if short_of_disk:
            raise InfrastructureError(
                f"{short_of_disk} Then run `bench sweep --resume {self._writer.folder}`."
            )

    def _take(self, target: Target) -> None:
        self._observer.measuring(target, self._forecast.seconds([target, *self._pending]))
        loaded = self._load_for(target)
        try:
            point = loaded.measure(target)
        except EngineError as error:
            point = Point.failed(target, error.status, error.cause, loaded.log_name)
            # After anything but a plain refusal, the worker's state cannot be trusted.
            if (error.status, loaded.stage) != ("unsupported", "context"):
                self._unload()
            self._record(point, loaded.sampler.drain())
            verdicts = [(t, ruled_out(t, point, error, loaded.stage)) for t in self._pending]
            self._pending = []
            for later, skipped in verdicts:
                if skipped:
                    self._record(skipped)
                else:
                    self._pending.append(later)
        else:
            self._record(point, loaded.sampler.drain())

    def _record(self, point: Point, readings: Sequence[Reading] = ()) -> None:
        self._writer.add(point, readings)
        self._forecast.learn(point)
        self._observer.finished(point)

    def _load_for(self, target: Target) -> LoadedModel:
        if not self._loaded or self._loaded_for != (target.model, target.placement):
            self._unload()
            self._loaded = LoadedModel(
                self._rig, self._models[target.model], self._writer.new_log()
            )
            self._loaded_for = (target.model, target.placement)
        return self._loaded

    def _unload(self) -> None:
        if self._loaded:
            self._loaded.close()
            self._loaded = None
