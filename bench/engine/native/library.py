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


# Each is the result's type, then the arguments'.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ggml_commit": (c_char_p,),
    "ggml_backend_dev_count": (c_size_t,),
    "ggml_backend_dev_get": (c_void_p, c_size_t),
    "ggml_backend_dev_name": (c_char_p, c_void_p),
    "ggml_backend_dev_description": (c_char_p, c_void_p),
    "ggml_backend_dev_type": (c_int, c_void_p),
    "ggml_backend_dev_memory": (None, c_void_p, c_void_p, c_void_p),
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
    "gguf_init_from_file": (c_void_p, c_char_p, GgufInitParams),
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
    text: str = ""
    errors: list[str] = field(default_factory=list)


_listeners: list[Log] = []
_last_level = 0


def _on_log(level: int, message: bytes, _: object) -> None:
    global _last_level
    _last_level = _last_level if level == CONTINUED else level
    if _last_level == DEBUG or any(log.muted for log in _listeners):
        return
    with suppress(OSError):  # A full disk costs the log, not the measurement.
        os.write(2, message)
    text = message.decode(errors="replace")
    for log in _listeners:
        log.text += text
        if _last_level == ERROR:
            log.errors.append(text.strip())


_log_callback = llama.llama_log_callback(_on_log)
llama.llama_log_set(_log_callback, None)


@contextmanager
def captured_log(muted: bool = False) -> Iterator[Log]:
    """What the engine logs inside the block. It goes to stderr as well."""
    _listeners.append(Log(muted))
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()
