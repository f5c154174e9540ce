"""A one-sequence context with llama-server's defaults: evaluate tokens, save and restore state."""

import ctypes
import os
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from bench.engine.diagnosis import explain_refusal
from bench.engine.messages import EngineError
from bench.engine.native.library import captured_log, ggml, llama
from bench.engine.native.model import LoadedModel, Tokens
from bench.records.launch import Launch

FLASH_ATTENTION = {"auto": -1, "off": 0, "on": 1}
KV_TYPES = {
    "f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "iq4_nl": 20,
    "bf16": 30,
}  # fmt: skip
WHOLE, PARTIAL = 0, 1
TOUCH_S = 0.1


class Context:
    def __init__(self, model: LoadedModel, launch: Launch) -> None:
        self.model, self.launch = model, launch
        params = llama.llama_context_default_params()
        params.n_ctx = launch.ctx
        params.n_batch, params.n_ubatch = launch.batch_tokens, launch.ubatch
        params.n_threads = params.n_threads_batch = launch.threads
        params.type_k = params.type_v = KV_TYPES[launch.kv_type]
        params.flash_attn_type = FLASH_ATTENTION[launch.flash_attn]
        params.swa_full = False
        params.n_outputs_max = 1  # As a one-slot server; more would inflate the compute buffer.
        with captured_log(muted=model.dry) as log:
            self._pointer = llama.llama_init_from_model(model.pointer, params)
        if not self._pointer:
            raise explain_refusal(log.errors, "creating the context")
        self.log = log.text
        self._memory = llama.llama_get_memory(self._pointer)
        # Without a pool, builds that lack OpenMP start their threads anew for every token.
        pool_params = ctypes.create_string_buffer(4096)
        ggml.ggml_threadpool_params_init(pool_params, launch.threads)
        self._pool = ggml.ggml_threadpool_new(pool_params)
        ggml.llama_attach_threadpool(self._pointer, self._pool, None)

    def close(self) -> None:
        llama.llama_free(self._pointer)
        ggml.ggml_threadpool_free(self._pool)

    @property
    def flash_attn(self) -> bool:
        switched_off = ("Flash Attention not supported", "flash_attn            = disabled")
        return not any(line in self.log for line in switched_off)

    def evaluate(self, tokens: Tokens, position: int) -> float:
        """Add one batch at `position`. Returns the seconds until its last logits were ready."""
        positions = np.arange(position, position + len(tokens), dtype=np.int32)
        batch = llama.llama_batch_get_one(np.ctypeslib.as_ctypes(tokens), len(tokens))
        batch.pos = np.ctypeslib.as_ctypes(positions)
        with captured_log() as log:
            started = perf_counter()
            code = llama.llama_decode(self._pointer, batch)
            llama.llama_synchronize(self._pointer)
            seconds = perf_counter() - started
        if code or log.errors:  # Metal reports a failed batch only in the log.
            raise explain_refusal(log.errors, f"evaluating tokens (code {code})")
        return seconds

    def touch_buffers(self, tokens: Tokens) -> None:
        """Start a batch on the CPU and soon abandon it. Every layer reuses the first's memory."""
        deadline = perf_counter() + TOUCH_S
        is_late = llama.ggml_abort_callback(lambda _: perf_counter() > deadline)
        llama.llama_set_abort_callback(self._pointer, is_late, None)
        batch = llama.llama_batch_get_one(np.ctypeslib.as_ctypes(tokens), len(tokens))
        with captured_log(muted=True):  # The engine reports the abandoned batch as an error.
            llama.llama_decode(self._pointer, batch)
        llama.llama_set_abort_callback(self._pointer, llama.ggml_abort_callback(), None)
        self.clear()

    def logits(self) -> NDArray[np.float32]:
        """The last token's, valid until the next evaluation."""
        pointer = llama.llama_get_logits_ith(self._pointer, -1)
        logits: NDArray[np.float32] = np.ctypeslib.as_array(pointer, (self.model.vocabulary,))
        # Some architectures rule tokens out with minus infinity. NaN carries through max().
        if not np.isfinite(top := logits.max()):
            raise EngineError("bad_output", "the model's logits are not finite")
        if top == logits.min():  # Quantizing activations turns NaN into zeros.
            raise EngineError("bad_output", "the model's logits are all equal")
        return logits

    def positions(self) -> tuple[int, int]:
        """The first and last position held; -1 when empty."""
        first = llama.llama_memory_seq_pos_min(self._memory, 0)
        return first, llama.llama_memory_seq_pos_max(self._memory, 0)

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)

    def rewind(self, depth: int, partial_state: memoryview) -> None:
        """Go back to `depth`, where `partial_state` was saved."""
        if depth == 0:
            return self.clear()
        # Removal alone would leave recurrent state ahead, and lose part of a sliding window.
        self.restore(partial_state, PARTIAL)
        llama.llama_memory_seq_rm(self._memory, 0, depth, -1)
        if self.positions()[1] != depth - 1:
            raise EngineError("unsupported", "this model's cache cannot be rewound", certain=True)

    def truncate(self, length: int) -> bool:
        """Whether the cache could be cut to `length` with no saved state. If not, it is spoilt."""
        # A sliding window has let go of what the tokens before `length` attend to.
        if self.positions()[0] > max(0, length - self.model.sliding_window - 1):
            return False
        return bool(llama.llama_memory_seq_rm(self._memory, 0, length, -1))

    def state_bytes(self, part: int) -> int:
        return int(llama.llama_state_seq_get_size_ext(self._pointer, 0, part))

    def save(self, part: int) -> memoryview:
        state = np.empty(self.state_bytes(part), np.uint8)
        buffer = np.ctypeslib.as_ctypes(state)
        with captured_log() as log:
            size = llama.llama_state_seq_get_data_ext(self._pointer, buffer, len(state), 0, part)
        if not size or size != len(state):
            raise explain_refusal(log.errors, "saving the cache")
        return state.data

    def restore(self, state: memoryview, part: int) -> None:
        buffer = (ctypes.c_uint8 * len(state)).from_buffer(state)
        with captured_log() as log:
            size = llama.llama_state_seq_set_data_ext(self._pointer, buffer, len(state), 0, part)
        if size != len(state):
            raise explain_refusal(log.errors, "restoring the cache")

    def restore_file(self, path: str) -> int:
        """Returns the bytes that the engine accepted: 0 if it refused the file."""
        no_tokens, count = (llama.llama_token * 1)(), ctypes.c_size_t()
        arguments = (os.fsencode(path), 0, no_tokens, 1, ctypes.byref(count))
        return int(llama.llama_state_seq_load_file(self._pointer, *arguments))
