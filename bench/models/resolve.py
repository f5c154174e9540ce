"""From the names that a user types to described models on disk."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gguf import LlamaFileType

from bench.engine.client import Engine
from bench.models.files import model_files, model_name, read_model_header
from bench.models.identity import content_hash
from bench.models.shapes import PREFIX
from bench.models.standins import ensure_standin, find_shape, recipe_hash
from bench.records.folders import user_path, without_home
from bench.records.run import Model

QUANT_NAMES: dict[int | None, str] = {
    kind.value: kind.name.split("_", 1)[-1] for kind in LlamaFileType
}


@dataclass(frozen=True)
class LocalModel:
    record: Model
    path: Path


def is_standin(name: str) -> bool:
    return name.lower().startswith(PREFIX)


def check_names(names: Sequence[str]) -> None:
    """The quick checks, so that a typo in the last name costs no work on the first."""
    for name in names:
        if is_standin(name):
            find_shape(name)
        else:
            model_files(user_path(name))


def resolve_models(
    names: Sequence[str], engine: Engine, announce: Callable[[str], None]
) -> list[LocalModel]:
    """One for each distinct content, with distinct names."""
    distinct: dict[str, LocalModel] = {}
    for name in names:
        model = _resolve(name, engine, announce)
        if distinct.setdefault(model.record.identity, model) is not model:
            announce(f"{name} is the same model as an earlier one, and is measured once.")
    uses = Counter(model.record.name for model in distinct.values())
    return [_told_apart(m) if uses[m.record.name] > 1 else m for m in distinct.values()]


def _told_apart(model: LocalModel) -> LocalModel:
    name = f"{model.record.name}-{model.record.identity[:6]}"
    return replace(model, record=model.record.model_copy(update={"name": name}))


def _resolve(name: str, engine: Engine, announce: Callable[[str], None]) -> LocalModel:
    generated = is_standin(name)
    # Not resolve(): the parts in a Hugging Face cache are links to blobs with other names.
    path = ensure_standin(name, announce) if generated else user_path(name)
    files = model_files(path)
    header = read_model_header(files, engine)
    architecture = str(header.metadata["general.architecture"])

    def number(key: str) -> int | None:
        value = header.metadata.get(key.format(architecture))
        return value if isinstance(value, int) else None

    record = Model(
        name=name.lower() if generated else model_name(path),
        source=name.lower() if generated else without_home(files[0]),
        identity=recipe_hash(find_shape(name)) if generated else content_hash(files, announce),
        standin=bool(header.metadata.get("bench.standin")),
        architecture=architecture,
        quant=QUANT_NAMES.get(number("general.file_type")),
        size_bytes=sum(tensor.size_bytes for tensor in header.tensors),
        parameters=sum(tensor.elements for tensor in header.tensors),
        layers=number("{}.block_count") or 0,
        experts=number("{}.expert_count") or 0,
        trained_ctx=number("{}.context_length"),
    )
    return LocalModel(record, files[0])
