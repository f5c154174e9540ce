"""The parts of ggml that the bindings leave out, and the engine's log."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import llama_cpp.llama_cpp
from llama_cpp._ctypes_extensions import load_shared_library

# The bindings' annotations describe C types loosely, so they are not checked against.
llama: Any = llama_cpp.llama_cpp
VERSION: str = llama_cpp.__version__

DEBUG, ERROR, CONTINUED = 1, 4, 5


class GgufInitParams(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


class GgmlInitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class DeviceProperties(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("memory_free", c_size_t),
        ("memory_total", c_size_t),
        ("type", c_int),
        ("device_id", c_char_p),
        ("other_capabilities", c_bool * 4),
        ("mmap_support", c_bool),
    )


# Each is the result's type, then the arguments'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ggml_commit": (c_char_p,),
    "ggml_backend_dev_count": (c_size_t,),
    "ggml_backend_dev_get": (c_void_p, c_size_t),
    "ggml_backend_dev_by_name": (c_void_p, c_char_p),
    "ggml_backend_dev_get_props": (None, c_void_p, c_void_p),
    "ggml_backend_dev_init": (c_void_p, c_void_p, c_char_p),
    "ggml_backend_dev_type": (c_int, c_void_p),
    "ggml_backend_dev_buffer_type": (c_void_p, c_void_p),
    "ggml_backend_buft_name": (c_char_p, c_void_p),
    "ggml_backend_cpu_buffer_type": (c_void_p,),
    "ggml_backend_reg_dev_count": (c_size_t, c_void_p),
    "ggml_backend_reg_dev_get": (c_void_p, c_void_p, c_size_t),
    "ggml_backend_rpc_add_server": (c_void_p, c_char_p),
    "ggml_threadpool_params_init": (None, c_void_p, c_int),
    "ggml_threadpool_new": (c_void_p, c_void_p),
    "ggml_threadpool_free": (None, c_void_p),
    "llama_attach_threadpool": (None, c_void_p, c_void_p, c_void_p),
    "ggml_init": (c_void_p, GgmlInitParams),
    "ggml_free": (None, c_void_p),
    "ggml_new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "ggml_mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "ggml_nbytes": (c_size_t, c_void_p),
    "ggml_new_graph": (c_void_p, c_void_p),
    "ggml_build_forward_expand": (None, c_void_p, c_void_p),
    "ggml_backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "ggml_backend_alloc_ctx_tensors": (c_void_p, c_void_p, c_void_p),
    "ggml_backend_buffer_clear": (None, c_void_p, ctypes.c_uint8),
    "ggml_backend_buffer_free": (None, c_void_p),
    "ggml_backend_graph_compute": (c_int, c_void_p, c_void_p),
    "ggml_backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "ggml_backend_free": (None, c_void_p),
    "gguf_init_from_buffer": (c_void_p, c_void_p, c_size_t, GgufInitParams),
    "gguf_free": (None, c_void_p),
    "gguf_get_data_offset": (c_size_t, c_void_p),
    "gguf_get_n_kv": (c_int64, c_void_p),
    "gguf_get_key": (c_char_p, c_void_p, c_int64),
    "gguf_get_kv_type": (c_int, c_void_p, c_int64),
    "gguf_get_val_str": (c_char_p, c_void_p, c_int64),
    "gguf_get_val_data": (c_void_p, c_void_p, c_int64),
    "gguf_get_n_tensors": (c_int64, c_void_p),
    "gguf_get_tensor_name": (c_char_p, c_void_p, c_int64),
    "gguf_get_tensor_ne": (ctypes.POINTER(c_int64), c_void_p, c_int64),
    "gguf_get_tensor_size": (c_size_t, c_void_p, c_int64),
    "gguf_get_tensor_offset": (c_size_t, c_void_p, c_int64),
}


@cache
def _libraries() -> list[ctypes.CDLL]:
    # Elsewhere libllama's handle reaches what it links to. Loading by name there could open a
    # second copy, since wheels hold each library under several names.
    libraries = [llama._lib]
    if sys.platform == "win32":
        for name in ("ggml", "ggml-base", "ggml-cpu", "ggml-rpc"):
            with suppress(FileNotFoundError):
                libraries.append(load_shared_library(name, llama._base_path))
    return libraries


class _Ggml:
    def __getattr__(self, name: str) -> Any:
        for library in _libraries():
            if hasattr(library, name):
                function = library[name]
                function.restype, *function.argtypes = SIGNATURES[name]
                setattr(self, name, function)
                return function
        raise AttributeError(name)


ggml = _Ggml()


@dataclass
class Log:
    muted: bool = False
    messages: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.messages)


_listeners: list[Log] = []
_last_level = 0


def _on_log(level: int, message: bytes, _: object) -> None:
    global _last_level
    _last_level = _last_level if level == CONTINUED else level
    if not any(log.muted for log in _listeners):
        if _last_level == DEBUG:
            return
        with suppress(OSError):  # A full disk costs the log, not the measurement.
            os.write(2, message)
    text = message.decode(errors="replace")
    for log in _listeners:
        log.messages.append(text)
        if _last_level == ERROR:
            log.errors.append(text.strip())


_log_callback = llama.llama_log_callback(_on_log)
llama.llama_log_set(_log_callback, None)


@contextmanager
def captured_log(muted: bool = False) -> Iterator[Log]:
    """What the engine logs inside the block. It goes to stderr as well, unless muted.

    Only a muted log has the debug lines.
    """
    _listeners.append(Log(muted))
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()
