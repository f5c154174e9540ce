"""Defaults from an optional bench.toml."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bench.records.config_file import beside, find_config, folded, read_toml
from bench.records.errors import InputError
from bench.records.folders import data_folder, user_path
from bench.records.needs import Needs, read_needs
from bench.records.settings import SweepSettings


@dataclass(frozen=True)
class Config:
    results: Path
    models: tuple[str, ...]
    model_folders: tuple[Path, ...]
    sweep: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, Needs] = field(default_factory=dict)


def results_folder(named: str | Path | None) -> Path:
    return user_path(named) if named else read_config().results


def read_config() -> Config:
    found = find_config()
    path = found or Path("bench.toml")
    table = folded(read_toml(found), path) if found else {}
    if unknown := table.keys() - set(keys := [*(key.name for key in fields(Config)), "profiles"]):
        raise InputError(f"{path}: unknown key {min(unknown)}. Choose from {', '.join(keys)}.")
    sweep = folded(table.get("sweep", {}), path, "sweep")
    if "text" in sweep:
        sweep["text"] = str(beside(path, "text", sweep["text"]))
    SweepSettings.parse(sweep, lambda key: f"{path}: sweep.{key}")

    def listed(key: str) -> list[Any]:
        values = table.get(key, [])
        return values if isinstance(values, list) else [values]

    def model(name: Any) -> str:
        """A path, unless it can only be a tag, a listed name or the like."""
        file = beside(path, "models", name)
        is_path = name.lower().endswith(".gguf") or os.path.isfile(file)  # noqa: PTH113
        return str(file) if is_path and not name.lower().startswith("hf:") else str(name)

    return Config(
        results=beside(path, "results", table.get("results", str(data_folder() / "results"))),
        models=tuple(map(model, listed("models"))),
        model_folders=tuple(beside(path, "model_folders", f) for f in listed("model_folders")),
        sweep=sweep,
        roles=read_needs(table.get("roles", {}), path),
    )
