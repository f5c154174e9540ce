"""Runs on disk: a manifest, append-only logs of points and telemetry, and the engine's logs."""

import errno
import json
import os
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bench.records.base import Record
from bench.records.errors import InfrastructureError, InputError
from bench.records.folders import user_path
from bench.records.health import Check, Smoke
from bench.records.point import Choice, Point
from bench.records.replay import Turn
from bench.records.run import FORMAT_VERSION, Kind, Manifest, Run
from bench.records.telemetry import Reading
from bench.records.trial import Attempt

MANIFEST = "manifest.json"
POINTS = "points.jsonl"
TELEMETRY = "telemetry.jsonl"
PLOT = "sweep.png"
BASELINES = "baselines"
RESERVE_BYTES = 128 * 1024

# Each kind of record has a log of its own, named after its field of the run.
LOGS: dict[type[Record], str] = {
    Point: "points",
    Choice: "choices",
    Check: "checks",
    Turn: "turns",
    Smoke: "smokes",
    Attempt: "attempts",
}

R = TypeVar("R", bound=Record)


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def create_run(results: Path, manifest: Manifest) -> Path:
    folder = results / manifest.run_id
    (folder / "logs").mkdir(parents=True)
    draft = folder / f"{MANIFEST}.partial"
    _append(draft, manifest.model_dump_json(indent=2) + "\n")
    draft.rename(folder / MANIFEST)
    return folder


def run_folders(results: Path) -> list[Path]:
    """Oldest first. Runs in subfolders, such as the shipped references, are left out."""
    folders = (manifest.parent for manifest in results.glob(f"*/{MANIFEST}"))
    return sorted(folders, key=_started)


def _started(folder: Path) -> float:
    try:
        return read_manifest(folder).started.timestamp()
    except InputError:
        return folder.stat().st_mtime


def find_run(name: str | Path, results: Path, kinds: Sequence[Kind] = ()) -> Path:
    """The folder of a run named by id, folder or baseline, or the `latest` of one of `kinds`."""
    if name == "latest":
        for folder in reversed(run_folders(results)):
            if not kinds or read_manifest(folder).kind in kinds:
                return folder
        command = kinds[0] if kinds else "sweep"
        raise InputError(f"{results} holds no runs to use. Make one with `bench {command}`.")
    for folder in (results / name, results / BASELINES / name, user_path(name)):
        if os.path.isfile(folder / MANIFEST):  # noqa: PTH113  pathlib raises on a bad name.
            return folder
    raise InputError(f"There is no run {name} in {results}. `bench runs` lists them.")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    text = _read_text(path)
    with suppress(ValueError, TypeError, KeyError):
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, which is newer. Upgrade bench.")
    return _parse(Manifest, text, str(path))


def read_run(folder: Path) -> Run:
    logs = {name: _read_log(folder / f"{name}.jsonl", kind) for kind, name in LOGS.items()}
    return Run.model_validate(dict(read_manifest(folder), folder=folder.absolute(), **logs))


def read_telemetry(folder: Path) -> list[Reading]:
    return _read_log(folder / TELEMETRY, Reading)


def read_record(path: Path, kind: type[R]) -> R:
    return _parse(kind, _read_text(path), str(path))


def write_record(path: Path, record: Record) -> None:
    _append(path, record.model_dump_json(indent=2) + "\n")


def write_points(folder: Path, points: Sequence[Point]) -> None:
    """All at once, in place of any that are there."""
    (folder / POINTS).unlink(missing_ok=True)
    _append(folder / POINTS, "".join(point.model_dump_json() + "\n" for point in points))


def _read_text(path: Path, errors: str = "strict") -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from None


def _read_log(path: Path, kind: type[R]) -> list[R]:
    if not path.exists():
        return []
    lines = _read_text(path, "surrogateescape").split("\n")  # A kill can cut a letter in two.
    if _is_torn(lines[-1]):
        lines.pop()
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    return [_parse(kind, line, f"{path}, line {number},") for number, line in numbered]


def _is_torn(last_line: str | bytes) -> bool:
    """Whether the text after the last newline is a record that a kill cut short."""
    try:
        json.loads(last_line)
    except ValueError:
        return True
    return False


def _parse(kind: type[R], text: str, where: str) -> R:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        detail = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{where} is damaged ({detail}). Restore or remove it.") from None


def _append(path: Path, text: str) -> None:
    """All of `text` reaches the disk, or none of it."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        with suppress(OSError):
            os.truncate(path, size)
        raise


def _end_on_whole_line(path: Path) -> None:
    if path.exists() and (tail := path.read_bytes().rpartition(b"\n")[2]):
        if _is_torn(tail):
            os.truncate(path, path.stat().st_size - len(tail))
        else:
            _append(path, "\n")


class RunWriter:
    """Adds to a run. It holds a little disk back, so that a full disk costs no finished point."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "logs").mkdir(exist_ok=True)
        for log in folder.glob("*.jsonl"):
            _end_on_whole_line(log)
        self._reserve = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._reserve.write(os.urandom(RESERVE_BYTES))  # Zeros could be compressed away.
        self._reserve.flush()

    def close(self) -> None:
        self._reserve.close()

    def new_log(self, of: str = "worker") -> Path:
        logs = self.folder / "logs"
        return logs / f"{of}-{len(list(logs.iterdir())) + 1:03}.log"

    def add(self, record: Record) -> None:
        path = self.folder / f"{LOGS[type(record)]}.jsonl"
        line = record.model_dump_json() + "\n"
        try:
            _append(path, line)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._reserve.close()
            _append(path, line)
            raise InfrastructureError(
                f"The disk that holds {self.folder} is full. Free some space, "
                f"then run `bench sweep --resume {self.folder}`."
            ) from None

    def add_readings(self, readings: Sequence[Reading]) -> None:
        if readings:
            lines = (reading.model_dump_json(exclude_none=True) + "\n" for reading in readings)
            _append(self.folder / TELEMETRY, "".join(lines))
