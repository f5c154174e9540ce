"""Read Ollama's model store. Nothing here writes to it."""

import json
import os
import re
from pathlib import Path
from typing import Any

from bench.records.errors import InputError
from bench.records.folders import user_path

MANIFEST_TREES = ("manifests-v2", "manifests")
OWN_HOSTS = ("registry.ollama.ai", "ollama.com")
MODEL_LAYER = "application/vnd.ollama.image.model"
MOST_MANIFEST_BYTES = 16 * 2**20


def ollama_roots() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [user_path(named)]
    return [Path.home() / ".ollama" / "models", Path("/usr/share/ollama/.ollama/models")]


def tag_of(manifest: Path) -> str:
    """As `ollama list` shows it."""
    host, namespace, model, tag = manifest.parts[-4:]
    owner = [host, namespace] if host not in OWN_HOSTS else [namespace] * (namespace != "library")
    return "/".join([*owner, f"{model}:{tag}"])


def model_blob(root: Path, manifest: Path) -> Path | None:
    """The tag's GGUF file. None for a tag that has none, such as a cloud or an MLX model."""
    try:
        document = _gguf_variant(root, _read(manifest))
        layers = [layer for layer in document.get("layers") or [] if _is_model(layer)]
        blobs = [_blob(root, layer["digest"]) for layer in layers]
        for blob in blobs:
            blob.stat()
    except OSError as error:
        raise InputError(
            f"{manifest} leads to {Path(error.filename).name}, which cannot be read: "
            f"{error.strerror}. Run `ollama pull {tag_of(manifest)}`."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{manifest} is not an Ollama manifest. Run `ollama pull {tag_of(manifest)}`."
        ) from None
    return blobs[0] if blobs else None


def tag_files(root: Path, tag: str) -> list[Path]:
    """The tag's manifests, and every blob here that they lead to."""
    manifests = (path for tree in MANIFEST_TREES for path in (root / tree).glob("*/*/*/*"))
    files = [path for path in manifests if path.is_file() and tag_of(path) == tag]
    for path in files:  # It grows, since a manifest may be a blob too.
        if path.stat().st_size < MOST_MANIFEST_BYTES:
            named = re.findall(r'"digest": ?"(sha256:[0-9a-f]{64})"', path.read_text("latin-1"))
            blobs = dict.fromkeys(_blob(root, digest) for digest in named)
            files += [blob for blob in blobs if blob.exists() and blob not in files]
    return files


def _is_model(layer: dict[str, Any]) -> bool:
    return bool(layer["mediaType"] == MODEL_LAYER)


def _gguf_variant(root: Path, document: Any) -> Any:
    """A list holds one manifest for each runner, in place or by digest, not all of them pulled."""
    if "manifests" not in document:
        return document
    variants = [variant for variant in document["manifests"] if variant.get("format") == "gguf"]
    for variant in sorted(variants, key=lambda variant: variant.get("runner") != "llamacpp"):
        if variant.get("layers"):
            return variant
        if (blob := _blob(root, variant["digest"])).exists():
            return _read(blob)
    return {}


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.read(MOST_MANIFEST_BYTES))


def _blob(root: Path, digest: str) -> Path:
    if not re.fullmatch(r"sha256[:-][0-9a-f]{64}", digest):
        raise ValueError(digest)
    return root / "blobs" / digest.replace(":", "-")
