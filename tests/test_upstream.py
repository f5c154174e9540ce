"""What llama.cpp's source, nvml.h and psutil say can happen, on machines that CI does not have."""

import platform
from collections import namedtuple
from pathlib import Path

import psutil
import pynvml
import pytest

import fake_nvml
from bench.engine.buffers import read_buffers, read_rehearsal
from bench.engine.messages import Inventory
from bench.machine import host, identity
from bench.machine.devices import default_devices, driver_fault
from bench.machine.nvidia import Nvidia
from bench.records.run import Device, EngineBuild
from fake_nvml import MIB, rtx5070

# Made up, in the formats of llama-kv-cache.cpp and llama-kv-cache-dsv4.cpp.
DEEPSEEK4_LOG = """\
llama_kv_cache: layer   0: dev = CPU
llama_kv_cache: layer   1: dev = CUDA0
llama_kv_cache: size =   64.00 MiB (  8192 cells,   2 layers,  1/1 seqs), K (f16):   64.00 MiB
llama_dsv4_comp_state: layer   1: dev = CUDA0
llama_dsv4_comp_state:      CUDA0 DSV4 hca state buffer size =    10.00 MiB
llama_dsv4_comp_state: hca ratio = 128, streams = 1, rs_seq = 0, layers = 1, size =   10.00 MiB
sched_reserve:      CUDA0 compute buffer size =   300.00 MiB
"""


def device(name, kind="gpu", address=None):
    return Device(name=name, description="", kind=kind, memory_bytes=1, pci_address=address)


@pytest.mark.parametrize(
    ("present", "used"),
    [
        ([device("CUDA0", "gpu", "0000:01:00.0"), device("Vulkan0", "gpu", "0000:01:00.0")], 1),
        ([device("CUDA0", "gpu", "0000:01:00.0"), device("Vulkan0", "gpu", "0000:02:00.0")], 2),
        ([device("SYCL0"), device("SYCL1")], 2),
        ([device("ROCm0", "integrated"), device("Vulkan0", "integrated")], 1),
        ([device("CUDA0", "integrated"), device("CUDA1", "integrated")], 2),
    ],
)
def test_a_gpu_that_two_back_ends_list_is_used_once(present, used):
    assert default_devices(Inventory(EngineBuild(), tuple(present))) == tuple(present[:used])


def test_deepseek_v4_s_compressor_state_is_counted():
    assert read_buffers(DEEPSEEK4_LOG, {"CUDA0": "CUDA0"})["CUDA0"].recurrent_bytes == 10 * MIB
    planned = read_rehearsal(DEEPSEEK4_LOG, {"CUDA0": "CUDA0"})
    assert planned.kv_bytes == {0: 32 * MIB, 1: 32 * MIB}
    assert planned.recurrent_bytes == {1: 10 * MIB}


@pytest.mark.parametrize(("denied", "seen"), [({0}, [1]), ({1}, [0]), ({0, 1}, [])])
def test_a_gpu_that_is_denied_to_this_job_hides_no_other(monkeypatch, denied, seen):
    def handle(index):
        if index in denied:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    fake_nvml.install(monkeypatch, rtx5070(), rtx5070())
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle)
    assert (Nvidia().handles, bool(driver_fault(Nvidia()))) == (seen, not seen)


def test_a_virtual_cuda_device_has_the_sensors_of_its_card(monkeypatch):
    fake_nvml.install(monkeypatch, rtx5070(), rtx5070(bus="00000000:02:00.0"))
    assert Nvidia().handles_of([device("CUDA3", address="0000:02:00.0-v3")]) == [1]


def test_windows_interrupts_are_not_counted_twice(monkeypatch):
    times = namedtuple("times", "user system idle interrupt dpc")
    monkeypatch.setattr(host, "usable_cpus", lambda: list(range(10**4)))
    monkeypatch.setattr(host.time, "process_time", lambda: 0)
    monkeypatch.setattr(psutil, "cpu_times", lambda: times(10, 5, 100, 1, 2))
    [load] = [gauge for gauge in host.host_gauges() if gauge.name == "CPU load"]
    assert load.read([]) == {"others_cpu_s": 15}


@pytest.mark.parametrize(("count", "threads"), [(4, 4), (16, 8)])
def test_where_cores_are_unknown_the_threads_are_llama_server_s(monkeypatch, count, threads):
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: count if logical else None)
    monkeypatch.setattr(identity, "Path", lambda _: Path("no efficiency cores"))
    monkeypatch.setattr(identity, "usable_cpus", lambda: list(range(count)))
    monkeypatch.setattr(identity, "cpu_limit", lambda: None)
    assert identity.default_threads() == threads
