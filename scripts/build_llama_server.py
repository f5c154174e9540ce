"""Build llama-server from the very source of bench's engine, and print its path.

    uv run scripts/build_llama_server.py [-DGGML_CUDA=ON ...]

Options go to CMake. With none, it builds for CUDA if the engine was built for it.
"""

import sys
from contextlib import closing

from bench.engine.inspector import Inspector
from bench.records.folders import cache_folder
from engine_source import llama_server

if __name__ == "__main__":
    with closing(Inspector()) as inspector:
        has_cuda = "CUDA" in inspector.inventory.build.features
    print(llama_server(cache_folder("engine"), *sys.argv[1:] or ["-DGGML_CUDA=ON"] * has_cuda))
