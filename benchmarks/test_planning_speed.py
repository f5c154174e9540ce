import shutil
from dataclasses import replace
from pathlib import Path

import gguf
import pytest

import bench
from bench.catalog import standins
from bench.catalog.shapes import MINIATURES
from bench.records.folders import cache_folder
from engine_source import LLAMA_CPP, full_source
from rpc_server import loopback_rpc_server

ENGINE_CACHE = cache_folder("engine")


@pytest.fixture
def coder_30b(monkeypatch):
    """The 30B stand-in with Qwen's real vocabulary, whose merges make it slow to load."""
    source = full_source(ENGINE_CACHE) / LLAMA_CPP / "models" / "ggml-vocab-qwen2.gguf"

    def add_vocabulary(writer, size):
        for name, field in gguf.GGUFReader(source).fields.items():
            if name.startswith("tokenizer."):
                writer.add_key_value(name, field.contents(), *field.types)

    monkeypatch.setattr(standins, "_add_vocabulary", add_vocabulary)
    return standins.write_skeleton("standin:qwen3-coder-30b", Path.cwd())


@pytest.mark.parametrize("where", ["--device none", "--machine rtx5070", "--vram 12GiB --rpc {}"])
def test_a_five_window_plan_of_a_30b_model(timed, command, coder_30b, where):
    with loopback_rpc_server() as (endpoint, _):
        assert "128k" in timed(3, command, "plan", coder_30b, *where.format(endpoint).split())


def test_the_same_plan_from_python(timed, coder_30b):
    assert len(timed(3, bench.plan, coder_30b, machine="rtx5070").plans) == 5


@pytest.mark.parametrize("interface", ["command", "Python"])
def test_listing_200_models_once_seen(timed, command, interface):
    Path("models").mkdir()
    for number, shape in enumerate(MINIATURES.values()):
        standins.write_standin(replace(shape, vocabulary=512), Path(f"models/{number}.gguf"))
    for number in range(len(MINIATURES), 200):
        shutil.copy(f"models/{number % len(MINIATURES)}.gguf", f"models/{number}.gguf")
    if interface == "command":
        assert timed(1, command, "models", "models").count("128k") == 200
    else:
        assert len(timed(1, bench.models, "models").models) == 200
