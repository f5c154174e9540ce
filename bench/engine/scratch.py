"""The file that a copied cache goes through, so that RAM never has to hold the cache twice."""

import errno
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import psutil

from bench.engine.messages import NoScratchSpaceError
from bench.records.folders import SPARE_DISK_BYTES, cache_folder, without_home
from bench.records.units import format_bytes

MOST_IN_RAM_BYTES = 512 * 2**20
FLUSH_BYTES = 64 * 2**20


@contextmanager
def scratch_file(pieces: Iterable[bytes | memoryview], size: int) -> Iterator[str]:
    """The path of a file that holds `pieces`. It is gone, with any write-back, after the block."""
    folder = cache_folder("scratch")
    # Free, not available: once the kernel has to reclaim, it takes the mapped model's pages too.
    bypass_page_cache = 2 * size > psutil.virtual_memory().free
    if shutil.disk_usage(folder).free < size + SPARE_DISK_BYTES:
        raise _no_room(folder, size, "has too little free")
    if size > MOST_IN_RAM_BYTES and _is_in_ram(folder):
        raise _no_room(folder, size, "is itself in RAM")
    with _self_deleting_file(folder) as (file, path), ExitStack() as stack:
        if bypass_page_cache:
            stack.enter_context(_uncached(file))
        try:
            _write(file, pieces, sync=bypass_page_cache)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _no_room(folder, size, "filled up") from None
            raise
        yield path


def _no_room(folder: Path, size: int, reason: str) -> NoScratchSpaceError:
    return NoScratchSpaceError(
        f"Copying this depth needs {format_bytes(size)} of disk for a moment, and "
        f"{without_home(folder)} {reason}. Free some, or point BENCH_CACHE_DIR at another disk."
    )


def _is_in_ram(folder: Path) -> bool:
    mounts = psutil.disk_partitions(all=True)
    above = [mount for mount in mounts if folder.resolve().is_relative_to(mount.mountpoint)]
    nearest = max(reversed(above), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype in ("tmpfs", "ramfs")


@contextmanager
def _self_deleting_file(folder: Path) -> Iterator[tuple[IO[bytes], str]]:
    if sys.platform == "win32":
        # The engine cannot open a delete-on-close file there, so a kill's leftover is reused.
        path = folder / "state.bin"
        try:
            with path.open("w+b", buffering=0) as file:
                yield file, str(path)
        finally:
            path.unlink(missing_ok=True)
    else:
        # A file with no name is freed by the kernel, even after kill -9.
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            yield file, f"/dev/fd/{file.fileno()}"


def _write(file: IO[bytes], pieces: Iterable[bytes | memoryview], sync: bool) -> None:
    unsynced = 0
    for piece in pieces:
        rest = memoryview(piece)
        unsynced += len(rest)
        while rest:
            rest = rest[file.write(rest) :]
        if sync and unsynced > FLUSH_BYTES:
            os.fsync(file.fileno())  # Only clean pages can be dropped.
            unsynced = 0
    file.seek(0)  # On macOS, opening /dev/fd shares this position.


@contextmanager
def _uncached(file: IO[bytes]) -> Iterator[None]:
    """Keep the file's pages out of RAM while it is written, and while the engine reads it."""
    done = threading.Event()
    if sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(file, fcntl.F_NOCACHE, 1)

    def drop_pages() -> None:
        if sys.platform == "linux":
            while not done.wait(0.02):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    dropper = threading.Thread(target=drop_pages)
    dropper.start()
    try:
        yield
    finally:
        done.set()
        dropper.join()
