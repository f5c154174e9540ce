"""What one failure proves about the points that are still to come."""

from bench.engine.messages import EngineError
from bench.measure.loaded import Stage
from bench.records.point import Point, Target
from bench.records.units import format_tokens


def ruled_out(later: Target, failed: Point, error: EngineError, stage: Stage) -> Point | None:
    """`later` as a point that was not tried, if `failed` proves that it would fail too."""
    if not error.certain or later.model != failed.model or not _follows(later, failed, stage):
        return None
    status = "does_not_fit" if failed.status == "out_of_memory" else failed.status
    where = "loading" if stage == "load" else f"the {format_tokens(failed.ctx)} window"
    return Point.failed(later, status, f"not tried, since {where} failed: {error}", failed.log)


def _follows(later: Target, failed: Point, stage: Stage) -> bool:
    if stage == "load":
        return failed.status == "unsupported" or later.placement == failed.placement
    if failed.status != "out_of_memory":
        return stage == "context" and later.launch == failed.launch
    same_but_window = later.launch.model_copy(update={"ctx": failed.ctx}) == failed.launch
    as_deep = stage == "context" or later.depth >= failed.depth
    return same_but_window and later.ctx >= failed.ctx and as_deep
