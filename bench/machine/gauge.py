"""The interface that every platform's sensors share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import psutil

Figures = Mapping[str, object]
"""Fields of a Reading."""
Watched = Sequence[psutil.Process]

SLOW_S = 1.0
RARE_S = 10.0


@dataclass(frozen=True)
class Gauge:
    name: str
    read: Callable[[Watched], Figures]
    """Whatever it raises becomes the reason for a missing reading."""
    every_s: float = 0


class UnreadableError(Exception):
    """This machine cannot give the reading."""


def unreadable(name: str, reason: str) -> Gauge:
    def read(_: Watched) -> Figures:
        raise UnreadableError(reason)

    return Gauge(name, read, RARE_S)


def total(watched: Watched, figure: Callable[[psutil.Process], float]) -> float | None:
    """Over the processes that are still there."""
    values = []
    for process in watched:
        try:
            values.append(figure(process))
        except (psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
            continue
    return sum(values) if values else None
