"""Limits that Linux control groups put on this process. /proc/meminfo knows nothing of them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
NO_LIMIT = 2**60


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, in either version's layout."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text(encoding="utf-8").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (MOUNT / controllers / part for part in (group, *group.parents))


def _number(path: Path) -> int | None:
    """The file's first word, if that is a limit."""
    with suppress(OSError, ValueError, IndexError):
        number = int(path.read_bytes().split()[0])
        return number if 0 <= number < NO_LIMIT else None
    return None


@cache
def _memory_limits() -> list[tuple[Path, int]]:
    return [
        (group, limit)
        for group in _groups("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        if (limit := _number(group / name))
    ]


def memory_limit() -> tuple[int, int] | None:
    """The tightest limit and the least room, in bytes. None where there is no limit."""
    if not (limits := _memory_limits()):
        return None
    room = min(limit - _unreclaimable_bytes(group) for group, limit in limits)
    return min(limit for _, limit in limits), max(0, room)


def _unreclaimable_bytes(group: Path) -> int:
    used = _number(group / "memory.current") or _number(group / "memory.usage_in_bytes") or 0
    with suppress(OSError):
        # Version 1 counts the groups below under total_, and lists those lines last.
        pattern = rb"^(?:total_)?((?:in)?active_file) (\d+)"
        cached = dict(re.findall(pattern, (group / "memory.stat").read_bytes(), re.MULTILINE))
        return used - sum(map(int, cached.values()))
    return used


def _cpu_quotas() -> Iterator[tuple[float, Path]]:
    for group in _groups("cpu"):
        if quota := _number(group / "cpu.max"):
            yield quota / int((group / "cpu.max").read_bytes().split()[1]), group
        elif quota := _number(group / "cpu.cfs_quota_us"):
            yield quota / (_number(group / "cpu.cfs_period_us") or 100_000), group


def cpu_limit() -> float | None:
    """In cores."""
    return min((cores for cores, _ in _cpu_quotas()), default=None)


def throttled_s() -> float:
    """How long the tightest quota has held its processes back."""
    _, group = min(_cpu_quotas())
    stat = dict(line.split() for line in (group / "cpu.stat").read_bytes().splitlines())
    return int(stat.get(b"throttled_usec", 0)) / 1e6 + int(stat.get(b"throttled_time", 0)) / 1e9
