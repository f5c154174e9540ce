"""All that is needed to start a model."""

import math
from typing import Literal

from bench.records.base import Record

KvType = Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]
FlashAttention = Literal["auto", "on", "off"]
Fill = Literal["copy", "real"]

LEAST_PREFILL_TOKENS = 512
DECODE_TOKENS = 32
SERVER_BATCH_TOKENS = 2048


class Launch(Record):
    ctx: int
    gpu_layers: int = 0
    """As llama.cpp counts them: the output layer is one more than the model's blocks."""
    cpu_moe: int = 0
    """The first this many layers keep their experts on the CPU."""
    kv_type: KvType = "f16"
    ubatch: int = 512
    threads: int = 1
    flash_attn: FlashAttention = "auto"

    @property
    def placement(self) -> tuple[int, int]:
        """Launches of one model with the same placement can share a load."""
        return self.gpu_layers, self.cpu_moe

    @property
    def batch_tokens(self) -> int:
        return max(SERVER_BATCH_TOKENS, self.sample_tokens)

    @property
    def sample_tokens(self) -> int:
        """The length of a prefill sample, in whole micro-batches."""
        return math.ceil(LEAST_PREFILL_TOKENS / self.ubatch) * self.ubatch

    @property
    def full_depth(self) -> int:
        return max(0, self.ctx - self.sample_tokens)
