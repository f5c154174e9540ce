import json
import math
import shutil
from types import SimpleNamespace

import gguf
import pytest

from bench.catalog.architectures import header_keys, tensors
from bench.catalog.random_weights import random_tensors
from bench.catalog.shapes import FULL_SIZE
from bench.catalog.standins import ensure_standin
from bench.records.errors import InfrastructureError
from bench.records.folders import cache_folder

PUBLISHED = {
    "qwen3-coder-30b": "Qwen3-Coder-30B-A3B-Instruct",
    "gpt-oss-20b": "gpt-oss-20b",
    "gpt-oss-120b": "gpt-oss-120b",
    "qwen3-coder-next": "Qwen3-Next-80B-A3B-Instruct",
    "qwen3.5-9b": "Qwen3.5-9B",
    "gemma-3-12b": "Gemma-3-12B-it",
    "llama-3.1-8b": "Llama-3.1-8B-Instruct",
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_full_size_stand_in_has_the_published_dimensions_and_size(shared_data, name):
    shape = FULL_SIZE[name]
    real = json.loads((shared_data / "model-shapes.json").read_bytes())["models"][PUBLISHED[name]]
    parameters = sum(map(math.prod, tensors(shape).values()))
    assert f"{parameters / 1e9:.2f} B" == real["params"]
    size_gib = sum(tensor.size_bytes for tensor in random_tensors(shape)) / 2**30
    assert size_gib == pytest.approx(real["usual_quant"]["size_gib"], rel=0.03)
    for key, value in header_keys(shape).items():
        unused = key == "feed_forward_length" and shape.experts
        if not isinstance(value, float) and not unused:
            assert real["gguf_keys"].get(f"{shape.architecture}.{key}", value) == value


@pytest.mark.parametrize("name", ["tiny-dense", "tiny-gpt-oss"])
def test_random_blocks_decode_to_centred_weights_of_a_trained_model_s_scale(name):
    reader = gguf.GGUFReader(ensure_standin(f"standin:{name}", print))
    projections = [t for t in reader.tensors if t.name.endswith(("_v.weight", "up_exps.weight"))]
    assert len({tensor.tensor_type for tensor in projections}) == 2
    for tensor in projections:
        weights = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert weights.std() == pytest.approx(256**-0.5, rel=0.4)
        assert abs(weights.mean()) < weights.std() / 20


def test_the_size_is_announced_before_the_file_is_written_and_only_once(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    heard = []
    for _ in range(2):
        ensure_standin(
            "standin:tiny-moe",
            lambda text: heard.append((text, list(cache_folder("standins").iterdir()))),
        )
    [(text, files)] = heard
    assert "3.4 MiB of disk" in text
    assert files == []


def test_a_stand_in_too_large_for_the_disk_is_refused(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10 * 2**30))
    with pytest.raises(InfrastructureError, match=r"takes 59\.\d+ GiB.*10\.00 GiB is free"):
        ensure_standin("standin:gpt-oss-120b", print)
