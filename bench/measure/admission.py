"""Refuse, before anything is loaded, the launches that cannot work."""

from dataclasses import dataclass

from bench.engine.messages import EngineError
from bench.planning.footprint import why_not
from bench.planning.placing import Wish, place
from bench.planning.plans import why_unsupported
from bench.records.launch import Launch
from bench.records.point import Status


@dataclass(frozen=True)
class Refusal:
    status: Status
    cause: str


def admit(wish: Wish, slots: int = 1) -> Launch | Refusal:
    """The launch as planned, which may stream. Its window holds those of all `slots`."""
    launch, hardware = wish.launch, wish.sizer.hardware
    if cause := why_unsupported(launch, wish.sizer.facts):
        return Refusal("unsupported", cause)
    if launch.ctx < launch.sample_tokens:
        cause = f"the window is smaller than one sample of {launch.sample_tokens} tokens"
        return Refusal("unsupported", cause)
    try:
        placed = place([wish.but(ctx=slots * launch.ctx)], hardware, margin=wish.move_layers)
    except EngineError as error:
        return Refusal(error.status, error.cause)
    if cause := why_not(hardware, placed, margin=wish.move_layers):
        return Refusal("does_not_fit", cause)
    return placed[0].launch
