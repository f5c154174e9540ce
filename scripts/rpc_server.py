"""A second device for a machine that has none: llama.cpp's RPC back end, serving the CPU."""

import ctypes
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def loopback_rpc_server() -> Iterator[tuple[str, subprocess.Popen]]:
    """Its HOST:PORT and process. The protocol has no authentication, so it stays on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    endpoint = f"{address[0]}:{address[1]}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, __file__, endpoint], **quiet) as server:
        try:
            _await_listening(address, server)
            yield endpoint, server
        finally:
            server.kill()


def _await_listening(address: tuple[str, int], server: subprocess.Popen) -> None:
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(address):
            return
        time.sleep(0.05)
    raise RuntimeError("The RPC server did not start. Was the engine built with GGML_RPC=ON?")


def _serve(endpoint: str) -> None:
    from bench.engine.native.library import llama

    llama.llama_backend_init()
    by_name, start = llama._lib.ggml_backend_dev_by_name, llama._lib.ggml_backend_rpc_start_server
    by_name.restype = ctypes.c_void_p
    one = ctypes.c_size_t(1)
    start(endpoint.encode(), None, one, one, (ctypes.c_void_p * 1)(by_name(b"CPU")))


if __name__ == "__main__":
    _serve(sys.argv[1])
