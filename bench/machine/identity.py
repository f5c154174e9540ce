"""The hardware, and the state that updates change."""

import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

from bench.machine.nvidia import Nvidia
from bench.records.run import Machine, MachineState


def this_machine(nvidia: Nvidia) -> Machine:
    return Machine(
        system=platform.system(),
        architecture=platform.machine(),
        cpu=cpu_name(),
        cores=psutil.cpu_count(logical=False),
        ram_bytes=psutil.virtual_memory().total,
        gpus=nvidia.gpus,
    )


def machine_state(nvidia: Nvidia) -> MachineState:
    return MachineState(kernel=platform.release(), gpu_driver=nvidia.driver())


def default_threads() -> int:
    """As llama-server chooses: one for each performance core, within those that we may use."""
    cores = psutil.cpu_count(logical=False) or 1
    if sys.platform == "darwin":
        return int(_sysctl("hw.perflevel0.physicalcpu") or cores)
    if (intel_efficiency := Path("/sys/devices/cpu_atom/cpus")).exists():
        spans = re.findall(r"(\d+)(?:-(\d+))?", intel_efficiency.read_text(encoding="ascii"))
        cores -= sum(int(last or first) - int(first) + 1 for first, last in spans)
    return max(1, min(cores, len(psutil.Process().cpu_affinity())))


def cpu_name() -> str:
    if sys.platform == "darwin":
        return _sysctl("machdep.cpu.brand_string")
    if sys.platform == "linux":
        cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        match = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
        return match[1] if match else platform.machine()
    return platform.processor()


def _sysctl(name: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", name]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
