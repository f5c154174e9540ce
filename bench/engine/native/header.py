"""Read a GGUF header with ggml's own parser, which is hundreds of times faster than gguf-py's."""

import ctypes
import math
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.engine.messages import MOST_HEADER_BYTES, EngineError, Header, Tensor
from bench.engine.native.library import GgufInitParams, captured_log, ggml

STRING = 8
INTEGERS: dict[int, Any] = {
    0: ctypes.c_uint8,
    1: ctypes.c_int8,
    2: ctypes.c_uint16,
    3: ctypes.c_int16,
    4: ctypes.c_uint32,
    5: ctypes.c_int32,
    7: ctypes.c_bool,
    10: ctypes.c_uint64,
    11: ctypes.c_int64,
}


def read_header(path: Path) -> Header:
    size = min(path.stat().st_size, MOST_HEADER_BYTES)
    with (
        path.open("rb") as opened,
        mmap.mmap(opened.fileno(), size, access=mmap.ACCESS_COPY) as start,
        captured_log() as log,
    ):
        address = ctypes.addressof(ctypes.c_char.from_buffer(start))
        file = ggml.gguf_init_from_buffer(address, size, GgufInitParams(no_alloc=True))
    if not file:
        cause = log.errors[0].split(": ", 1)[-1] if log.errors else "the engine gave no reason"
        raise EngineError("unsupported", cause, certain=True)
    try:
        return Header(dict(_metadata(file)), tuple(_tensors(file)))
    finally:
        ggml.gguf_free(file)


def _metadata(file: int) -> Iterator[tuple[str, int | str]]:
    for index in range(ggml.gguf_get_n_kv(file)):
        key = ggml.gguf_get_key(file, index).decode(errors="replace")
        kind = ggml.gguf_get_kv_type(file, index)
        if kind == STRING:
            yield key, ggml.gguf_get_val_str(file, index).decode(errors="replace")
        elif kind in INTEGERS:
            yield key, INTEGERS[kind].from_address(ggml.gguf_get_val_data(file, index)).value


def _tensors(file: int) -> Iterator[Tensor]:
    data_offset = ggml.gguf_get_data_offset(file)
    for index in range(ggml.gguf_get_n_tensors(file)):
        size = ggml.gguf_get_tensor_size(file, index)
        yield Tensor(
            name=ggml.gguf_get_tensor_name(file, index).decode(errors="replace"),
            elements=math.prod(ggml.gguf_get_tensor_ne(file, index)[:4]),
            size_bytes=size,
            end_offset=data_offset + ggml.gguf_get_tensor_offset(file, index) + size,
        )
