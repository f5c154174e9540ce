"""Install the other projects' programs that the tests and checks use, each in a prefix of its own.

uv run scripts/install_peers.py [NAME...]
"""

import os
import subprocess
import sys
from pathlib import Path

from bench.records.folders import cache_folder

# Beside llama.cpp, Ollama would pick up the wrong ggml.
CONDA_FORGE = {"llama-server": "llama.cpp=9222=cpu*", "ollama": "ollama=0.24.0=cpu*"}
PYPI = {
    "aider": "aider-chat==0.86.2",
    "litellm": "litellm[proxy]==1.108.22",
    "llama-benchy": "llama-benchy==0.4.0",
}
FOR_TESTS = ("llama-server", "ollama", "aider", "litellm")


def install(name: str) -> Path:
    prefix = cache_folder("peers") / name
    if not (program := prefix / "bin" / name).exists():
        uv = os.environ.get("UV", "uv")
        commands = (
            [["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", CONDA_FORGE[name]]]
            if name in CONDA_FORGE
            else [
                [uv, "venv", "-q", "--clear", "--python", sys.executable, prefix],
                [uv, "pip", "install", "-q", "--no-config", "--python", prefix, PYPI[name]],
            ]
        )
        for command in commands:
            subprocess.run(command, check=True, stdout=2)
    return program


if __name__ == "__main__":
    for name in sys.argv[1:] or FOR_TESTS:
        print(install(name))
