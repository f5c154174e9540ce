"""Random weights, made directly in their quantized form so that writing is bound by the disk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Quant
from numpy.typing import NDArray

from bench.catalog.architectures import tensors
from bench.catalog.shapes import Shape

CHUNK_BLOCKS = 2**15
# The end of text, and the bytes that alone are no UTF-8, which servers refuse to pass on.
UNSPOKEN_TOKENS = ((2, 2), (3 + 0x80, 3 + 0xFF))
RESIDUAL_WRITERS = ("attn_output", "ssm_out", "ffn_down")


@dataclass(frozen=True)
class RandomTensor:
    name: str
    dimensions: tuple[int, ...]
    quant: Quant
    mean: float
    deviation: float
    is_output: bool = False

    @property
    def size_bytes(self) -> int:
        block_elements, block_bytes = GGML_QUANT_SIZES[self.quant]
        return math.prod(self.dimensions) // block_elements * block_bytes

    def chunks(self, random: np.random.Generator) -> Iterator[memoryview]:
        if self.quant == Quant.F32:
            noise = random.standard_normal(math.prod(self.dimensions), np.float32)
            yield (noise * self.deviation + self.mean).data
            return
        block_bytes = GGML_QUANT_SIZES[self.quant][1]
        for left in range(self.size_bytes // block_bytes, 0, -CHUNK_BLOCKS):
            size = min(left, CHUNK_BLOCKS) * block_bytes
            raw = random.bit_generator.random_raw(math.ceil(size / 8)).view(np.uint8)[:size]
            _set_scales(raw.reshape(-1, block_bytes), self.quant, self.deviation)
            if self.is_output and left * block_bytes == self.size_bytes:
                row_bytes = self.size_bytes // self.dimensions[1]
                for first, last in UNSPOKEN_TOKENS:
                    raw[first * row_bytes : (last + 1) * row_bytes] = 0
            yield raw.data


def _set_scales(blocks: NDArray[np.uint8], quant: Quant, deviation: float) -> None:
    """Replace each block's scales, so that its random codes decode to mean 0 and `deviation`."""

    def halves(*values: float) -> NDArray[np.uint8]:
        return np.array(values, np.float16).view(np.uint8)

    # Each divisor is the standard deviation of that format's codes.
    if quant == Quant.Q4_K:
        blocks[:, :4] = halves(deviation / 4.61, 7.5 * deviation / 4.61)
        blocks[:, 4:16] = [1] * 8 + [0x11] * 4
    elif quant == Quant.Q6_K:
        blocks[:, 192:208] = [1, 255] * 8
        blocks[:, 208:] = halves(deviation / 18.5)
    elif quant == Quant.Q8_0:
        blocks[:, :2] = halves(deviation / 73.9)
    else:
        blocks[:, 0] = 128 + round(math.log2(deviation / 5.85))


def random_tensors(shape: Shape) -> list[RandomTensor]:
    return [
        RandomTensor(
            name,
            dimensions,
            _quant(shape, name, dimensions),
            *_moments(shape, name, dimensions),
            is_output=name == _output_name(shape),
        )
        for name, dimensions in tensors(shape).items()
    ]


def _output_name(shape: Shape) -> str:
    return "token_embd.weight" if shape.tied_output else "output.weight"


def _moments(shape: Shape, name: str, dimensions: tuple[int, ...]) -> tuple[float, float]:
    if name.endswith("norm.weight"):
        return 1, 0
    if name.endswith("ssm_a"):
        return -0.1, 0  # A decay, which must be negative.
    if len(dimensions) == 1 or name.endswith(".bias"):
        return 0, 0.01
    if name.startswith("token_embd"):
        return 0, 1
    # Small layer outputs keep tokens distinct. Otherwise they would all pick the same experts,
    # and the stand-in would be faster than the real model.
    gain = 0.5 / math.sqrt(shape.layers) if any(part in name for part in RESIDUAL_WRITERS) else 1
    return 0, gain / math.sqrt(dimensions[0])


def _quant(shape: Shape, name: str, dimensions: tuple[int, ...]) -> Quant:
    """The type that llama.cpp's quantizer gives this tensor, in outline."""
    if len(dimensions) == 1 or any(part in name for part in (".bias", "gate_inp", "conv1d")):
        return Quant.F32
    if shape.quant == "MXFP4_MOE":
        return Quant.MXFP4 if "_exps" in name else Quant.Q8_0
    if dimensions[0] % GGML_QUANT_SIZES[Quant.Q4_K][0]:
        return Quant.Q8_0
    if name == _output_name(shape):
        return Quant.Q6_K
    if shape.quant == "Q4_K_M" and ("attn_v." in name or "ffn_down" in name):
        layer, eighth = int(name.split(".")[1]), shape.layers // 8
        if layer < eighth or layer >= 7 * shape.layers // 8 or (layer - eighth) % 3 == 2:
            return Quant.Q6_K
    return Quant.Q4_K
