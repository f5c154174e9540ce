"""One measurement at a time on a machine, since two would spoil each other."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


def _lock_path() -> Path:
    # Not the results or cache folder, nor TMPDIR: two sweeps may each have their own.
    shared = tempfile.gettempdir() if sys.platform == "win32" else "/tmp"
    return Path(os.environ.get("BENCH_LOCK_FILE") or Path(shared, "bench-measuring.lock"))


@contextmanager
def exclusive_use(announce: Callable[[str], None]) -> Iterator[None]:
    """Wait for any other measurement. The system frees the lock however its holder ends."""
    lock = FileLock(_lock_path(), mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        announce("Another sweep is measuring this machine. Waiting for it; Ctrl-C stops.")
        lock.acquire(poll_interval=0.5)
    try:
        yield
    finally:
        lock.release()
