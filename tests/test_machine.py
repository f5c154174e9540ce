"""Sensors and device choice. NVML is faked at its own boundary, with its documented errors."""

import mmap
import os
import platform
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest

from bench.engine.messages import Inventory
from bench.machine import devices
from bench.machine.devices import choose_devices
from bench.machine.nvidia import Nvidia
from bench.machine.sampler import Sampler, summarize
from bench.records.errors import InfrastructureError, InputError
from bench.records.point import Reading
from bench.records.run import Device, EngineBuild
from bench.records.settings import SweepSettings

GIB = 2**30
CPU_BUILD = Inventory(EngineBuild(version="0.3.38", commit="abc", features="CPU : AVX2 = 1"), ())


def failing(code):
    def call(*arguments):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture
def card(monkeypatch):
    """An RTX 5070 on Linux, whose memory figures and functions a test can change."""
    state = SimpleNamespace(total=12 * GIB, used=GIB, pid=os.getpid(), usedGpuMemory=None)
    answers = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 1,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetName": lambda handle: "NVIDIA GeForce RTX 5070",
        "nvmlSystemGetDriverVersion": lambda: "580.65",
        "nvmlDeviceGetCudaComputeCapability": lambda handle: (12, 0),
        "nvmlDeviceGetMemoryInfo": lambda handle: state,
        "nvmlDeviceGetComputeRunningProcesses": lambda handle: [state],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    return state


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    monkeypatch.setattr(devices, "_gpu_without_nvml", lambda: None)


def usage_during(action, nvidia=None):
    with closing(Sampler(os.getpid(), nvidia)) as sampler:
        with sampler.span() as readings:
            kept = action()  # noqa: F841  Whatever it holds must outlive the span.
        return summarize(readings, sampler.baseline)


def test_vram_is_the_process_s_own_where_the_driver_gives_it(card):
    usage = usage_during(lambda: vars(card).update(used=9 * GIB, usedGpuMemory=5 * GIB), Nvidia())
    assert (usage.vram_bytes, usage.vram_source) == (5 * GIB, "process")


def test_vram_is_the_rise_over_the_baseline_where_it_does_not(card):
    usage = usage_during(lambda: vars(card).update(used=9 * GIB), Nvidia())
    assert (usage.vram_bytes, usage.vram_source) == (8 * GIB, "rise")


def test_a_gb10_in_a_container_has_no_vram_figure_rather_than_zero(card, monkeypatch):
    unsupported = failing(pynvml.NVML_ERROR_NOT_SUPPORTED)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", unsupported)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: [])
    assert Nvidia().gpus[0].memory_bytes is None
    assert usage_during(lambda: None, Nvidia()).vram_bytes is None


def test_peak_ram_follows_what_the_process_touches():
    before, after = usage_during(lambda: None), usage_during(lambda: b"x" * (GIB // 4))
    assert after.ram_bytes - before.ram_bytes == pytest.approx(GIB / 4, rel=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="drops the page cache with posix_fadvise")
def test_paging_in_a_mapped_file_shows_as_faults_and_reads():
    size = 16 * 2**20
    with Path("weights").open("w+b") as file:
        file.write(os.urandom(size))
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(file.fileno(), 0) as mapped:
            usage = usage_during(lambda: mapped[::4096])
    if not usage.disk_read_bytes:
        pytest.skip("the temporary folder is not on a disk")
    assert usage.major_faults > 0
    assert usage.disk_read_bytes >= size


def test_only_sustained_traffic_raises_a_flag_and_swap_is_the_rise():
    def usage(mebibytes):
        span = [
            Reading(
                time_s=second, swap_in_bytes=0, swap_out_bytes=total * 2**20, swap_used_bytes=700
            )
            for second, total in enumerate(mebibytes)
        ]
        return summarize(span, Reading(time_s=0, swap_used_bytes=500))

    burst, storm = usage([0, 400, 400, 400, 400]), usage([0, 100, 200, 300, 400])
    assert (burst.flags, storm.flags) == ((), ("swapping",))
    assert (storm.swap_bytes, storm.swap_used_bytes, storm.swap_out_bytes) == (
        200,
        700,
        400 * 2**20,
    )
    assert storm.disk_read_bytes is None


def test_a_machine_with_no_gpu_runs_on_the_cpu(no_gpu):
    assert choose_devices(CPU_BUILD, SweepSettings(), Nvidia()) == ()


def test_layers_by_number_on_a_cpu_build_stop_with_the_install_command(no_gpu):
    with pytest.raises(InputError, match=r"CMAKE_ARGS=.*llama-cpp-python"):
        choose_devices(CPU_BUILD, SweepSettings(gpu_layers=20), Nvidia())


def test_an_unused_gpu_stops_with_the_install_command_for_that_card(card):
    with pytest.raises(InfrastructureError, match=r"RTX 5070.*CUDA_ARCHITECTURES=120"):
        choose_devices(CPU_BUILD, SweepSettings(), Nvidia())


@pytest.mark.parametrize("options", [{"device": "none"}, {"gpu_layers": 0}])
def test_the_cpu_can_be_measured_on_purpose_beside_a_gpu(card, options):
    assert choose_devices(CPU_BUILD, SweepSettings(**options), Nvidia()) == ()


def test_a_driver_updated_without_a_reboot_stops_the_sweep(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH))
    with pytest.raises(InfrastructureError, match="reboot"):
        choose_devices(CPU_BUILD, SweepSettings(), Nvidia())


def test_apple_silicon_without_metal_stops_with_the_metal_command(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "version", lambda: "Darwin Kernel: RELEASE_ARM64_T6041")
    with pytest.raises(InfrastructureError, match="GGML_METAL=ON"):
        choose_devices(CPU_BUILD, SweepSettings(), Nvidia())


def test_an_integrated_gpu_is_used_only_where_there_is_no_card(no_gpu):
    card, integrated = (
        Device(name=kind, description="", kind=kind, memory_bytes=1)
        for kind in ("gpu", "integrated")
    )
    for present, chosen in (((integrated, card), card), ((integrated,), integrated)):
        inventory = Inventory(CPU_BUILD.build, present)
        assert choose_devices(inventory, SweepSettings(), Nvidia()) == (chosen,)
