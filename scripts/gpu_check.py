"""Build the engine for CUDA, and repeat the speed and fidelity checks on a GPU.

    uv run scripts/gpu_check.py pack     # online: trimmed sources and wheels, into .gpu-kit/
    python3 scripts/gpu_check.py run     # offline: repeat for as long as it exits 75

`run` needs the checkout, the kit, Python, CMake, a C++ compiler and nvcc, and installs nothing.
Each call ends within ten minutes and the next goes on from there. `run --rehearse` does the same
with a CPU build, miniatures, and an RPC server in the GPU's place.
"""

import argparse
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

from engine_source import ROOT, build_commands, full_source, trim

KIT = ROOT / ".gpu-kit"
KIT_LIMIT_BYTES = 60 * 2**20
CALL_LIMIT_S = 560
RUN_AGAIN = 75
# The engine comes as source, and a sweep needs neither of the others.
LEFT_OUT = ("llama-cpp-python", "pandas", "scipy")


def pack(python: str, machine: str) -> int:
    from bench.records.folders import cache_folder

    KIT.mkdir(exist_ok=True)
    for old in KIT.glob("*.whl"):
        old.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        trimmed, pins = Path(scratch, "source"), Path(scratch, "requirements.txt")
        trim(full_source(cache_folder("engine")), trimmed)
        with tarfile.open(KIT / "source.tar.xz", "w:xz") as tar:
            tar.add(trimmed, "source")
        # pip would judge the lock file's markers by this Python, so uv settles them first.
        export = ["uv", "export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes"]
        export += [f"--no-emit-package={name}" for name in LEFT_OUT]
        settle = ["uv", "pip", "compile", "-", "-q", "--no-deps", "-o", pins]
        settle += [f"--python-version={python}", f"--python-platform={machine}-manylinux_2_28"]
        subprocess.run(settle, input=subprocess.check_output(export, cwd=ROOT), check=True)
        download = [
            "uv",
            "tool",
            "run",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "-r",
            pins,
            "-d",
            KIT,
        ]
        download += ["--only-binary=:all:", f"--python-version={python}"]
        download += [f"--platform=manylinux_2_{glibc}_{machine}" for glibc in range(17, 29)]
        subprocess.run([*download, f"--platform=manylinux2014_{machine}"], check=True)
    (KIT / "PYTHON").write_text(python, encoding="utf-8")
    size = sum(file.stat().st_size for file in KIT.iterdir())
    print(f"{KIT} holds {size / 2**20:.1f} MiB; the limit is {KIT_LIMIT_BYTES // 2**20}.")
    return int(size >= KIT_LIMIT_BYTES)


def unpack(work: Path) -> None:
    if not (KIT / "PYTHON").exists():
        raise SystemExit(f"{KIT} is missing. Make it with `uv run scripts/gpu_check.py pack`.")
    here = "{}.{}".format(*sys.version_info)
    if (packed := (KIT / "PYTHON").read_text(encoding="utf-8")) != here:
        raise SystemExit(f"The kit is for Python {packed}. Pack it again with --python {here}.")
    if not (work / "unpacked").exists():
        with tarfile.open(KIT / "source.tar.xz") as tar:
            tar.extractall(work, filter="data")
        for wheel in KIT.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(work / "site")
        (work / "unpacked").touch()


def run_until(deadline: float, command: list, environment: dict[str, str] | None = None) -> int:
    """The command's exit code, or RUN_AGAIN if it had to be stopped."""
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            return process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            return RUN_AGAIN
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)  # make then removes half-written objects.


def run(given: argparse.Namespace) -> int:
    deadline = time.monotonic() + given.limit
    work = ROOT / ".gpu-work" / ("cpu" if given.rehearse else "cuda")
    unpack(work)
    programs = work / "build" / "bin"
    if not (work / "built").exists():
        architecture = None if given.rehearse else given.architecture
        for command in build_commands(work / "source", work / "build", architecture):
            if code := run_until(deadline, command):
                return code
        (work / "built").touch()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, work / "source", work / "site"))),
        "LLAMA_CPP_LIB_PATH": str(programs),
    }
    # Steps start only in the first part of a call, which leaves each of them time to finish.
    start_steps_for_s = max(0, round(deadline - time.monotonic() - given.limit * 0.6))
    measure = [sys.executable, ROOT / "scripts" / "gpu_measure.py", work, str(start_steps_for_s)]
    measure += ["--rehearse"] * given.rehearse
    measure += ["--granite", given.granite] if given.granite else []
    return run_until(deadline, measure, environment)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    packing, running = commands.add_parser("pack"), commands.add_parser("run")
    packing.add_argument("--python", default="3.12", help="the GPU machine's Python")
    packing.add_argument("--machine", default="x86_64", choices=["x86_64", "aarch64"])
    running.add_argument("--rehearse", action="store_true")
    running.add_argument("--architecture", default="native", help="CUDA's: 120 RTX 50, 121 GB10")
    running.add_argument("--granite", help="real Granite, to compare its stand-in with")
    running.add_argument("--limit", type=float, default=CALL_LIMIT_S, help="seconds for this call")
    given = parser.parse_args()
    code = pack(given.python, given.machine) if given.command == "pack" else run(given)
    if code == RUN_AGAIN:
        print("Not finished. Run the same command again.")
    raise SystemExit(code)
