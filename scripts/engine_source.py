"""Fetch the pinned engine's source, and build its programs."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tomllib
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LLAMA_CPP = Path("vendor/llama.cpp")

# What a build of the libraries, llama-bench and the Python bindings reads.
BUILD_PARTS = [
    "CMakeLists.txt",
    "LICENSE",
    "cmake",
    "common",
    "ggml",
    "include",
    "licenses",
    "src",
    "tools",
    "vendor",
]
UNUSED_BACKENDS = [
    "cann",
    "et",
    "hexagon",
    "opencl",
    "openvino",
    "sycl",
    "virtgpu",
    "vulkan",
    "webgpu",
    "zdnn",
]


def full_source(cache: Path) -> Path:
    """The unpacked source archive of llama-cpp-python, as pinned in uv.lock."""
    lock = tomllib.loads((ROOT / "uv.lock").read_text(encoding="utf-8"))
    package = next(p for p in lock["package"] if p["name"] == "llama-cpp-python")
    source = cache / f"llama_cpp_python-{package['version']}"
    if not source.exists():
        archive = cache / "source.tar.gz"
        urllib.request.urlretrieve(package["sdist"]["url"], archive)
        if f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}" != package["sdist"]["hash"]:
            raise SystemExit(f"{archive} does not have the hash in uv.lock. Run this again.")
        # Unpack aside, so that an interrupted run leaves no half-filled source folder.
        with tarfile.open(archive) as tar:
            tar.extractall(cache / "unpacking", filter="data")
        (cache / "unpacking" / source.name).rename(source)
        archive.unlink()
    return source


def trim(source: Path, target: Path) -> None:
    """Copy the parts that a build needs, and note the commit, since git's own files stay behind."""
    unused = shutil.ignore_patterns(
        "__pycache__", "ui", "*.md", "*.png", "*.jpeg", "*.mp3", "*.mp4",
        *(f"ggml-{name}" for name in UNUSED_BACKENDS),
    )  # fmt: skip
    for part in [Path("llama_cpp"), *(LLAMA_CPP / name for name in BUILD_PARTS)]:
        (target / part).parent.mkdir(parents=True, exist_ok=True)
        if (source / part).is_dir():
            shutil.copytree(source / part, target / part, ignore=unused, dirs_exist_ok=True)
        else:
            shutil.copy2(source / part, target / part)
    git = ["git", "-C", source / LLAMA_CPP, "rev-parse", "--short=7", "HEAD"]
    (target / "COMMIT").write_bytes(subprocess.check_output(git).strip())


def build_commands(trimmed: Path, build: Path, cuda_architecture: str | None) -> list[list[str]]:
    """Commands that leave the libraries and llama-bench in `build`/bin. They resume if stopped."""
    commit = (trimmed / "COMMIT").read_text(encoding="utf-8")
    options = ["CMAKE_BUILD_TYPE=Release", "GGML_RPC=ON", f"LLAMA_BUILD_COMMIT={commit}"]
    options += [f"LLAMA_BUILD_{part}=OFF" for part in ("TESTS", "EXAMPLES", "SERVER", "APP")]
    options += ["LLAMA_OPENSSL=OFF", "GIT_EXE=OFF"]  # git would find bench's own commit.
    if cuda_architecture:
        options += ["GGML_CUDA=ON", f"CMAKE_CUDA_ARCHITECTURES={cuda_architecture}"]
    configure = ["cmake", "-S", str(trimmed / LLAMA_CPP), "-B", str(build)]
    return [
        configure + [f"-D{option}" for option in options],
        ["cmake", "--build", str(build), "--target", "llama-bench", "-j", str(os.cpu_count())],
    ]


def llama_bench(cache: Path) -> Path:
    """llama-bench for this machine's CPU (and Metal), built once."""
    program = cache / "build" / "bin" / "llama-bench"
    if not program.exists():
        trim(full_source(cache), cache / "trimmed")
        for command in build_commands(cache / "trimmed", cache / "build", None):
            subprocess.run(command, check=True, stdout=2)
    return program


def llama_server(cache: Path, *more_options: str) -> Path:
    """Where `bench` looks for one. A build that is up to date takes no time."""
    build = cache / "server"
    options = ["CMAKE_BUILD_TYPE=Release", "GGML_RPC=ON", "LLAMA_OPENSSL=OFF"]
    options += [f"LLAMA_{part}=OFF" for part in ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP")]
    options += ["LLAMA_USE_PREBUILT_UI=OFF"]  # It would be downloaded.
    configure = ["cmake", "-S", full_source(cache) / LLAMA_CPP, "-B", build]
    subprocess.run([*configure, *(f"-D{o}" for o in options), *more_options], check=True, stdout=2)
    make = ["cmake", "--build", build, "--config", "Release", "--target", "llama-server"]
    subprocess.run([*make, "-j", str(os.cpu_count())], check=True, stdout=2)
    return build / "bin" / "llama-server"
