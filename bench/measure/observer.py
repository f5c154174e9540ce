"""How a sweep tells its caller what is going on."""

import logging
from collections.abc import Sequence

from bench.records.health import Check
from bench.records.point import Point, Target
from bench.records.profile import BuiltProfile
from bench.records.replay import Turn
from bench.records.run import Run
from bench.records.trial import Attempt


class Observer:
    """Override what you want to hear. By default, notices go to the `bench` logger."""

    def notice(self, text: str) -> None:
        logging.getLogger("bench").warning(text)

    def started(self, run: Run) -> None:
        """The run's folder exists. When resuming, `run` holds the points so far."""

    def measuring(self, target: Target, remaining_s: float | None) -> None:
        """`remaining_s` estimates the rest of the sweep, this point included."""

    def checked(self, checks: Sequence[Check]) -> None:
        """`qualify` has its verdicts, and is about to start any command."""

    def played(self, turn: Turn) -> None:
        """A conversation's turn is on disk."""

    def rebuilt(self, built: BuiltProfile) -> None:
        """A sweep has rebuilt this machine's profile, or found no role to fill."""

    def agrees(self, warning: str) -> bool:
        """Whether a trial may start."""
        return False

    def attempted(self, attempt: Attempt) -> None:
        """A trial's attempt is on disk."""

    def probed(self, point: Point) -> None:
        """`--gpu-layers auto` has tried a placement."""

    def finished(self, point: Point) -> None:
        """The point is on disk."""
