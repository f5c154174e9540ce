"""What one failure proves about the points that are still to come."""

from dataclasses import dataclass

from bench.engine.messages import EngineError
from bench.measure.loaded import Stage
from bench.records.point import Point, Target
from bench.records.units import format_tokens


@dataclass(frozen=True)
class Failure:
    point: Point
    error: EngineError
    stage: Stage

    def rules_out(self, later: Target) -> Point | None:
        """`later` as a point that was not tried, if this proves that it would fail too."""
        failed = self.point
        if not self.error.certain or later.model != failed.model or not self._follows(later):
            return None
        status = "does_not_fit" if failed.status == "out_of_memory" else failed.status
        where = "loading" if self.stage == "load" else f"the {format_tokens(failed.ctx)} window"
        cause = f"not tried, since {where} failed: {self.error}"
        return Point.failed(later, status, cause, failed.log)

    def _follows(self, later: Target) -> bool:
        failed = self.point
        if self.stage == "load":
            return failed.status == "unsupported" or later.placement == failed.placement
        if failed.status != "out_of_memory":
            return self.stage == "context" and later.launch == failed.launch
        same_but_window = later.launch.but(ctx=failed.ctx) == failed.launch
        as_deep = self.stage == "context" or later.depth >= failed.depth
        return same_but_window and later.ctx >= failed.ctx and as_deep
