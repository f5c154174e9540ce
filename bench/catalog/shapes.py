"""The stand-ins: public models' dimensions, and miniatures of the same architectures."""

from dataclasses import dataclass, field, replace
from typing import Literal

from bench.records.errors import InputError

PREFIX = "standin:"
DEFAULT_MODELS = ("standin:tiny-dense", "standin:tiny-moe")


@dataclass(frozen=True, kw_only=True)
class Recurrence:
    """A gated delta net, in three layers of every four."""

    state: int
    key_heads: int
    value_heads: int


@dataclass(frozen=True, kw_only=True)
class Latent:
    """Multi-head latent attention."""

    query_rank: int
    kv_rank: int


@dataclass(frozen=True, kw_only=True)
class Shape:
    architecture: str
    layers: int
    embedding: int
    heads: int
    kv_heads: int
    head_size: int
    ffn: int
    """Of one expert, where there are experts."""
    vocabulary: int
    trained_ctx: int = 131072
    experts: int = 0
    experts_used: int = 0
    rope_size: int | None = None
    sliding_window: int = 0
    recurrence: Recurrence | None = None
    latent: Latent | None = None
    tied_output: bool = False
    quant: Literal["Q4_K_M", "Q4_K_S", "MXFP4_MOE"] = "Q4_K_M"
    extra_keys: dict[str, float | list[int]] = field(default_factory=dict)


# fmt: off
_QWEN_DELTA_NET = Recurrence(state=128, key_heads=16, value_heads=32)
_GPT_OSS = Shape(
    architecture="gpt-oss", layers=24, embedding=2880, heads=64, kv_heads=8, head_size=64,
    ffn=2880, experts=32, experts_used=4, vocabulary=201088, sliding_window=128, quant="MXFP4_MOE",
)
FULL_SIZE = {
    "qwen3-coder-30b": Shape(
        architecture="qwen3moe", layers=48, embedding=2048, heads=32, kv_heads=4, head_size=128,
        ffn=768, experts=128, experts_used=8, vocabulary=151936, trained_ctx=262144,
    ),
    "gpt-oss-20b": _GPT_OSS,
    "gpt-oss-120b": replace(_GPT_OSS, layers=36, experts=128),
    # Qwen3-Next-80B's dimensions, which equal Qwen3-Coder-Next's wherever those are known.
    "qwen3-coder-next": Shape(
        architecture="qwen3next", layers=48, embedding=2048, heads=16, kv_heads=2, head_size=256,
        ffn=512, experts=512, experts_used=10, vocabulary=151936, trained_ctx=262144,
        rope_size=64, recurrence=_QWEN_DELTA_NET, quant="Q4_K_S",
    ),
    "qwen3.5-9b": Shape(
        architecture="qwen35", layers=32, embedding=4096, heads=16, kv_heads=4, head_size=256,
        ffn=12288, vocabulary=248320, trained_ctx=262144, rope_size=64, quant="Q4_K_S",
        recurrence=_QWEN_DELTA_NET, extra_keys={"rope.dimension_sections": [11, 11, 10, 0]},
    ),
    "gemma-3-12b": Shape(
        architecture="gemma3", layers=48, embedding=3840, heads=16, kv_heads=8, head_size=256,
        ffn=15360, vocabulary=262208, sliding_window=1024, tied_output=True,
    ),
    "llama-3.1-8b": Shape(
        architecture="llama", layers=32, embedding=4096, heads=32, kv_heads=8, head_size=128,
        ffn=14336, vocabulary=128256,
    ),
    "granite-3.1-1b": Shape(
        architecture="granitemoe", layers=24, embedding=1024, heads=16, kv_heads=8, head_size=64,
        ffn=512, experts=32, experts_used=8, vocabulary=49155, tied_output=True,
        extra_keys={
            "logit_scale": 6.0, "residual_scale": 0.22, "embedding_scale": 12.0,
            "attention.scale": 0.015625,
        },
    ),
}

_TINY = Shape(
    architecture="llama", layers=2, embedding=256, heads=2, kv_heads=1, head_size=64, ffn=512,
    vocabulary=4096,
)
_TINY_MOE = replace(_TINY, architecture="qwen3moe", ffn=256, experts=8, experts_used=2)
_TINY_DELTA_NET = Recurrence(state=64, key_heads=2, value_heads=4)
MINIATURES = {
    "tiny-dense": _TINY,
    "tiny-moe": _TINY_MOE,
    "tiny-gpt-oss": replace(
        _TINY_MOE, architecture="gpt-oss", layers=4, sliding_window=128, quant="MXFP4_MOE"
    ),
    "tiny-gemma3": replace(
        _TINY, architecture="gemma3", layers=6, sliding_window=1024, tied_output=True
    ),
    "tiny-qwen3next": replace(
        _TINY_MOE, architecture="qwen3next", layers=4, recurrence=_TINY_DELTA_NET
    ),
    "tiny-qwen35": replace(
        _TINY, architecture="qwen35", layers=4, recurrence=_TINY_DELTA_NET,
        extra_keys=FULL_SIZE["qwen3.5-9b"].extra_keys,
    ),
    "tiny-deepseek2": replace(
        _TINY_MOE, architecture="deepseek2", head_size=192, rope_size=64,
        latent=Latent(query_rank=256, kv_rank=256),
    ),
}
# fmt: on

SHAPES = MINIATURES | FULL_SIZE


def is_standin(name: str) -> bool:
    return name.lower().startswith(PREFIX)


def find_shape(name: str) -> Shape:
    if shape := SHAPES.get(name.lower().removeprefix(PREFIX)):
        return shape
    raise InputError(f"There is no {name}. The stand-ins are {', '.join(SHAPES)}.")
