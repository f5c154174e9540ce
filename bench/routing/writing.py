"""Profiles on disk, and their JSON Schema."""

import dataclasses
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import TypeAdapter

from bench.records.profile import Profile

HEADERS = {
    "measured": "# `bench profile build` replaces this file. Roles are set in bench.toml.\n",
    "estimated": "# ESTIMATES from `bench plan`. Nothing here was measured on this machine.\n",
}


def as_document(record: Any) -> Any:
    """Plain values, less those that are missing."""
    if dataclasses.is_dataclass(record):
        record = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if isinstance(record, dict):
        return {key: as_document(value) for key, value in record.items() if value is not None}
    if isinstance(record, tuple | list):
        return [as_document(item) for item in record]
    return float(f"{record:.4g}") if isinstance(record, float) else record


def write_profile(profile: Profile, path: Path) -> Path | None:
    """Returns where the old one went, if it was different."""
    text, kept = (HEADERS[profile.basis] + tomli_w.dumps(as_document(profile))).encode(), None
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and (old := path.read_bytes()) != text:
        kept = path.parent / "history" / f"{path.stem}-{datetime.now():%Y%m%d-%H%M%S-%f}.toml"
        kept.parent.mkdir(exist_ok=True)
        kept.write_bytes(old)
    draft = path.with_suffix(f".{os.getpid()}.partial")
    draft.write_bytes(text)
    draft.replace(path)
    return kept


def profile_schema() -> dict[str, Any]:
    schema = TypeAdapter(Profile).json_schema()
    for table in (schema, *schema["$defs"].values()):
        table["additionalProperties"] = False
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
