"""Download the test models and quantize them to Q4_K_M. Prints each file's path.

    uv run scripts/prepare_models.py [smollm2] [granite]

llama.cpp's converter needs PyTorch, so it gets an environment of its own in bench's cache.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from bench.records.folders import cache_folder
from engine_source import LLAMA_CPP, full_source

REPOSITORIES = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "granite": "ibm-granite/granite-3.1-1b-a400m-instruct",
}
CONVERTER_NEEDS = ["torch==2.13.0", "transformers", "sentencepiece", "protobuf", "requests"]
DOWNLOAD = """
import sys, huggingface_hub
wanted = ["*.json", "*.safetensors", "*.txt", "*.model"]
print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=wanted))
"""


def converter_python() -> Path:
    folder = cache_folder("converter")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
        subprocess.run([python, "-m", "pip", "install", "-q", *CONVERTER_NEEDS], check=True)
        (folder / "ready").touch()
    return python


def quantize(source: Path, target: Path) -> None:
    import llama_cpp

    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise SystemExit(f"The engine could not quantize {source}; its reason is above.")


def prepare(name: str) -> Path:
    repository = REPOSITORIES[name]
    target = cache_folder("models") / f"{repository.split('/')[1]}-Q4_K_M.gguf"
    if target.exists():
        return target
    python = converter_python()
    converter = full_source(cache_folder("engine")) / LLAMA_CPP / "convert_hf_to_gguf.py"
    weights = subprocess.check_output([python, "-c", DOWNLOAD, repository], text=True).strip()
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        f16, quantized = Path(scratch, "f16.gguf"), Path(scratch, "q4.gguf")
        options = ["--outtype", "f16", "--outfile", f16, "--model-name", repository.split("/")[1]]
        subprocess.run([python, converter, weights, *options], check=True, stdout=sys.stderr)
        quantize(f16, quantized)
        quantized.rename(target)
    return target


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(REPOSITORIES)}; default all")
    names = parser.parse_args().names or list(REPOSITORIES)
    if unknown := set(names) - set(REPOSITORIES):
        parser.error(f"unknown model {unknown.pop()}")
    for name in names:
        print(prepare(name))
