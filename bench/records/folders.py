"""Where bench keeps its files when nothing says otherwise."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

# What a large file in the cache must leave free.
SPARE_DISK_BYTES = 256 * 2**20


def user_path(typed: str | Path, base: Path = Path()) -> Path:
    """An absolute path. A `~name` that is no user stays as typed, where pathlib would raise."""
    return (base / os.path.expanduser(typed)).absolute()  # noqa: PTH111


def cache_folder(name: str) -> Path:
    """A folder for files that can be made again. BENCH_CACHE_DIR moves it to another disk."""
    root = os.environ.get("BENCH_CACHE_DIR") or platformdirs.user_cache_dir("bench", False)
    folder = user_path(root) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def data_folder() -> Path:
    return platformdirs.user_data_path("bench", False)


def user_config_file() -> Path:
    return platformdirs.user_config_path("bench", False) / "bench.toml"


def without_home(path: Path) -> str:
    """The path with `~` for the home folder, so that a shared run names no user."""
    if path.is_relative_to(Path.home()):
        return str("~" / path.relative_to(Path.home()))
    return str(path)


def hide_home(log: Path) -> None:
    """A log names files, and so the user."""
    home = os.fsencode(Path.home()) + os.sep.encode()
    with suppress(OSError):
        if home in (text := log.read_bytes()):
            log.write_bytes(text.replace(home, b"~" + os.sep.encode()))
