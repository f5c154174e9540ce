"""A model's weights, loaded at one placement."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import chdir

import numpy as np
from numpy.typing import NDArray

from bench.engine.diagnosis import explain_refusal
from bench.engine.messages import EngineError, LoadRequest
from bench.engine.native.devices import DeviceHandle
from bench.engine.native.library import captured_log, ggml, llama

Tokens = NDArray[np.int32]

# The tensors that llama-server's --n-cpu-moe moves.
EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"


class BufferOverride(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class LoadedModel:
    def __init__(self, request: LoadRequest, devices: Sequence[DeviceHandle]) -> None:
        # The model keeps pointers into both null-terminated arrays.
        self._devices = (ctypes.c_void_p * (len(devices) + 1))(*(d.pointer for d in devices))
        self._overrides = (BufferOverride * 2)()
        params = llama.llama_model_default_params()
        params.devices = ctypes.addressof(self._devices)
        params.n_gpu_layers = request.gpu_layers
        if request.cpu_moe:
            layers = "|".join(map(str, range(request.cpu_moe)))
            pattern = rf"blk\.({layers}){EXPERTS}".encode()
            self._overrides[0] = BufferOverride(pattern, ggml.ggml_backend_cpu_buffer_type())
            params.tensor_buft_overrides = ctypes.addressof(self._overrides)
        # Loading by bare name keeps the user's folders out of the log, which gets shared.
        with captured_log() as log, chdir(request.path.parent):
            self.pointer = llama.llama_model_load_from_file(os.fsencode(request.path.name), params)
        if not self.pointer:
            raise explain_refusal(log.errors, "loading the model")
        if llama.llama_model_has_encoder(self.pointer) or llama.llama_model_is_diffusion(
            self.pointer
        ):
            raise EngineError("unsupported", "this is not a decoder-only model", certain=True)
        self.log = log.text
        self._vocab = llama.llama_model_get_vocab(self.pointer)
        self.vocabulary: int = llama.llama_vocab_n_tokens(self._vocab)
        self.sliding_window: int = llama.llama_model_n_swa(self.pointer)

    def tokenize(self, text: str) -> Tokens:
        data = text.encode()
        tokens = np.empty(3 * len(data) + 8, np.int32)  # A space can become three byte tokens.
        buffer = np.ctypeslib.as_ctypes(tokens)
        count = llama.llama_tokenize(
            self._vocab, data, len(data), buffer, len(tokens), False, False
        )
        if count <= 0:
            raise EngineError("unsupported", "the model cannot tokenize text", certain=True)
        return tokens[:count].copy()

    def opening(self, tokens: Tokens) -> Tokens:
        """`tokens` as the start of a context. Some models give noise without their start token."""
        if not llama.llama_vocab_get_add_bos(self._vocab):
            return tokens
        return np.insert(tokens[1:], 0, llama.llama_vocab_bos(self._vocab))
