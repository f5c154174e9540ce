"""The runs' records as CSV, in their own units: bytes, seconds and tokens per second."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

from bench.records.point import Point
from bench.records.replay import Turn
from bench.records.run import Run
from bench.records.trial import Attempt
from bench.reporting.labels import build_label, machine_label
from bench.reporting.privacy import shareable

# Each file's records, and those of their fields that fit no cell or mean nothing outside the run.
SHEETS: dict[str, tuple[type[Point | Turn | Attempt], set[str]]] = {
    "points": (Point, {"prefill", "decode", "buffers", "device_free_bytes", "unread", "log"}),
    "turns": (Turn, set()),
    "attempts": (Attempt, {"checks", "folder", "model_key"}),
}
FIRST = ("model", "ctx", "depth", "status", "prefill_tps", "decode_tps", "turn_s", "miss_s")
# A spreadsheet takes a cell that starts with one of these for a formula.
FORMULA = ("=", "+", "-", "@")


def sheets(runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    for name, (kind, left_out) in SHEETS.items():
        fields = [f for f in (*kind.model_fields, *kind.model_computed_fields) if f not in left_out]
        fields.sort(key=lambda field: FIRST.index(field) if field in FIRST else len(FIRST))
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["run_id", *fields, "standin", "machine", "engine"])
        for run in runs:
            standins = {model.name for model in run.models if model.standin}
            about = machine_label(run), build_label(run)
            for record in getattr(run, name):
                values = record.model_dump(exclude=left_out)
                row = run.run_id, *map(values.get, fields), record.model in standins, *about
                writer.writerow(map(_cell, row))
        yield f"{name}.csv", text.getvalue()


def _cell(value: Any) -> object:
    if isinstance(value, dict):
        value = ", ".join(f"{name}={each}" for name, each in value.items() if each is not None)
    elif isinstance(value, tuple | list):
        value = "; ".join(each["cause"] if isinstance(each, dict) else each for each in value)
    if not isinstance(value, str):
        return value
    text = shareable(value)
    return "'" * text.lstrip().startswith(FORMULA) + text
