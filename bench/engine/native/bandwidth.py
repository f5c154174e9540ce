"""Measure memory bandwidth as decoding meets it: a large quantized matrix times a vector."""

import ctypes
from contextlib import ExitStack
from time import perf_counter

from bench.engine.messages import EngineError
from bench.engine.native.devices import DeviceHandle
from bench.engine.native.library import GgmlInitParams, captured_log, ggml

F32, Q4_K = 0, 12
COLUMNS, ROW_BYTES = 4096, 2304
LEAST_RUNS, LEAST_S = 3, 0.15


def weights_per_second(device: DeviceHandle | None, size_bytes: int, threads: int) -> float:
    """None is the CPU."""
    with ExitStack() as stack, captured_log(muted=True):
        pointer = device.pointer if device else ggml.ggml_backend_dev_by_name(b"CPU")
        if not (backend := ggml.ggml_backend_dev_init(pointer, None)):
            raise EngineError("crashed", "the device did not start")
        stack.callback(ggml.ggml_backend_free, backend)
        if not device:
            ggml.ggml_backend_cpu_set_n_threads(backend, threads)
        tensors = ggml.ggml_init(GgmlInitParams(mem_size=2**20, no_alloc=True))
        stack.callback(ggml.ggml_free, tensors)
        matrix = ggml.ggml_new_tensor_2d(tensors, Q4_K, COLUMNS, size_bytes // ROW_BYTES // 64 * 64)
        vector = ggml.ggml_new_tensor_2d(tensors, F32, COLUMNS, 1)
        product = ggml.ggml_mul_mat(tensors, matrix, vector)
        graph = ggml.ggml_new_graph(tensors)
        ggml.ggml_build_forward_expand(graph, product)
        if not (buffer := ggml.ggml_backend_alloc_ctx_tensors(tensors, backend)):
            raise EngineError("out_of_memory", "no room to measure the bandwidth")
        stack.callback(ggml.ggml_backend_buffer_free, buffer)
        ggml.ggml_backend_buffer_clear(buffer, 0x3C)  # Plain numbers, as floats and as scales.
        runs_s: list[float] = []
        while len(runs_s) < LEAST_RUNS or sum(runs_s) < LEAST_S:
            started = perf_counter()
            if ggml.ggml_backend_graph_compute(backend, graph):
                raise EngineError("crashed", "the device cannot multiply")
            # Reading a result is what waits for a remote device.
            ggml.ggml_backend_tensor_get(product, ctypes.byref(ctypes.c_float()), 0, 4)
            runs_s.append(perf_counter() - started)
        return float(ggml.ggml_nbytes(matrix) / min(runs_s))
