"""Which devices the engine uses, and when a GPU going unused stops it."""

import platform

import pynvml
import pytest

import fake_nvml
from bench.engine.messages import Inventory
from bench.machine import devices
from bench.machine.devices import choose_devices
from bench.machine.nvidia import Nvidia
from bench.records.errors import InfrastructureError, InputError
from bench.records.run import Device, EngineBuild
from bench.records.settings import SweepSettings
from fake_nvml import failing

CPU_BUILD = Inventory(EngineBuild(version="0.3.38", commit="abc", features="CPU : AVX2 = 1"), ())


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    return fake_nvml.install(monkeypatch, fake_nvml.rtx5070())


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlInit", failing(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    monkeypatch.setattr(devices, "_has_nvidia_card", lambda: False)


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
