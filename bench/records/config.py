"""Defaults from an optional bench.toml."""

import os
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bench.records.errors import InputError
from bench.records.folders import default_results_folder, user_config_file, user_path
from bench.records.settings import SweepSettings


@dataclass(frozen=True)
class Config:
    results: Path = field(default_factory=default_results_folder)
    models: tuple[str, ...] = ()
    model_folders: tuple[Path, ...] = ()
    sweep: dict[str, Any] = field(default_factory=dict)


def read_config() -> Config:
    """The nearest bench.toml from the current folder upwards, else the user's own."""
    here = Path.cwd()
    candidates = [*(folder / "bench.toml" for folder in (here, *here.parents)), user_config_file()]
    path = next((candidate for candidate in candidates if candidate.is_file()), None)
    return _parse(path) if path else Config()


def results_folder(named: str | Path | None) -> Path:
    return user_path(named) if named else read_config().results


def _parse(path: Path) -> Config:
    try:
        table = _folded(tomllib.loads(path.read_text(encoding="utf-8-sig")), path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 TOML: {error}") from None
    if unknown := table.keys() - set(keys := [key.name for key in fields(Config)]):
        raise InputError(f"{path}: unknown key {min(unknown)}. Choose from {', '.join(keys)}.")

    def beside_file(key: str, value: object) -> Path:
        if not isinstance(value, str):
            raise InputError(f"{path}: {key} takes paths in quotes, not {value!r}.")
        return user_path(value, path.parent)

    sweep = table.get("sweep", {})
    if not isinstance(sweep, dict):
        raise InputError(f"{path}: sweep must be a table. Write [sweep] above its settings.")
    sweep = _folded(sweep, path)
    if "text" in sweep:
        sweep["text"] = str(beside_file("text", sweep["text"]))
    SweepSettings.parse(sweep, lambda key: f"{path}: sweep.{key}")

    def listed(key: str) -> list[Any]:
        values = table.get(key, [])
        return values if isinstance(values, list) else [values]

    def model(name: Any) -> str:
        """A path, unless it can only be a tag, a listed name or the like."""
        file = beside_file("models", name)
        is_path = name.lower().endswith(".gguf") or os.path.isfile(file)  # noqa: PTH113
        return str(file) if is_path and not name.lower().startswith("hf:") else str(name)

    return Config(
        results=beside_file("results", table.get("results", str(default_results_folder()))),
        models=tuple(map(model, listed("models"))),
        model_folders=tuple(beside_file("model_folders", name) for name in listed("model_folders")),
        sweep=sweep,
    )


def _folded(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Keys may be typed as the options are (`gpu-layers`), in any letter case."""
    folded = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(folded) < len(table):
        raise InputError(f"{path}: one of {', '.join(table)} is set twice. Keep one spelling.")
    return folded
