"""Each platform's sensors: for real on this host, and against fakes and real captures."""

import mmap
import os
import platform
import re
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pynvml
import pytest

import bench
import fake_mac
import fake_nvml
from bench.machine import host, linux
from bench.machine.host import host_memory
from bench.machine.identity import default_threads, machine_state, this_machine
from bench.machine.nvidia import Nvidia
from bench.machine.sampler import Sampler
from bench.machine.sensors import Sensors
from bench.machine.span import Span
from bench.machine.troubles import find_troubles
from bench.records.run import Device
from bench.records.telemetry import Reading
from fake_nvml import GIB, MIB, gb10, rtx5070

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def usage_during(action=lambda: None, devices=None):
    with closing(Sampler(os.getpid(), Sensors(Nvidia(), devices))) as sampler:
        with sampler.span() as readings:
            kept = action()  # noqa: F841  Whatever it holds must outlive the span.
        return sampler.usage(readings)


def read_now():
    sensors = Sensors(Nvidia())
    return sensors.read([psutil.Process()]), sensors.unread


@pytest.fixture
def capture(shared_data):
    return lambda name: (shared_data / "sensors" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("own", "size", "source"), [(5 * GIB, 5 * GIB, "process"), (None, 8 * GIB, "rise")]
)
def test_vram_is_the_process_s_own_or_as_on_windows_the_rise(monkeypatch, own, size, source):
    card = fake_nvml.install(monkeypatch, rtx5070(used=GIB))
    usage = usage_during(lambda: card.update(used=9 * GIB, processes={os.getpid(): own}))
    assert (usage.vram_bytes, usage.vram_source) == (size, source)


def test_a_gb10_gives_the_process_s_figure_or_else_the_host_s_and_says_which(monkeypatch):
    card = fake_nvml.install(monkeypatch, gb10())
    in_container = usage_during(lambda: b"x" * GIB)
    assert in_container.vram_source == "host"
    assert in_container.vram_bytes > GIB / 4
    assert "shares the host's memory" in in_container.unread["GPU memory"]
    card["processes"] = {os.getpid(): 37 * GIB}
    assert (usage_during().vram_bytes, usage_during().vram_source) == (37 * GIB, "process")
    assert (read_now()[0].pcie_link, Nvidia().gpus[0].memory_bytes) == (None, None)


def test_the_gb10_captures_give_heat_and_power_but_no_memory(monkeypatch, capture):
    *memory, load, watts, degrees = capture("gb10-query-gpu.csv").splitlines()[1].split(", ")
    assert set(memory) == {"[N/A]"}
    listed = re.findall(r"(\d+) +G .* (\d+)MiB", capture("gb10-nvidia-smi-table-processes.txt"))
    figures = {"load": int(load[0]), "watts": float(watts[:-2]), "temperature": int(degrees)}
    fake_nvml.install(
        monkeypatch, gb10(**figures, processes={int(p): int(n) * MIB for p, n in listed})
    )
    reading, unread = read_now()
    assert (reading.temperature_c, reading.power_w, reading.device_vram_bytes) == (35, 11.17, None)
    assert "GPU process memory" not in unread


@pytest.mark.parametrize(
    ("name", "expected", "has_process_sizes"),
    [
        ("linux-rtx4080s-nvidia-smi-q-load.txt", {"clock_mhz": 2805, "power_w": 84.03}, True),
        ("linux-rtx4080s-nvidia-smi-q-idle.txt", {"top_clock_mhz": 3165}, True),
        ("windows-rtx2080s-nvidia-smi-q-idle.txt", {"process_vram_bytes": None}, False),
        ("rtx5070-nvidia-smi-q-excerpt.txt", {"device_vram_bytes": 1731 * MIB}, False),
    ],
)
def test_healthy_captured_cards_read_true_and_raise_no_flag(
    monkeypatch, capture, name, expected, has_process_sizes
):
    fake_nvml.install(monkeypatch, fake_nvml.from_capture(capture(name)))
    reading, unread = read_now()
    assert {field: getattr(reading, field) for field in expected} == expected
    assert ("GPU process memory" not in unread) == has_process_sizes
    assert usage_during().flags == ()


def test_gpus_are_matched_by_address_not_by_index(monkeypatch):
    hot = rtx5070(bus="00000000:0A:00.0", temperature=90, used=2 * GIB)
    fake_nvml.install(monkeypatch, rtx5070(load=0, clock=210), hot)

    def engine_device(address):
        name = "NVIDIA GeForce RTX 5070"
        return Device(
            name="CUDA0", description=name, kind="gpu", memory_bytes=1, pci_address=address
        )

    assert usage_during(devices=[engine_device("0000:0a:00.0")]).temperature_c == 90
    assert usage_during(devices=[engine_device("0000:01:00.0")]).temperature_c == 68
    assert usage_during(devices=[]).temperature_c is None
    both, _ = read_now()
    assert (both.device_vram_bytes, both.clock_mhz, both.power_w) == (
        2 * GIB + 600 * MIB,
        2800,
        480,
    )


def test_an_older_driver_is_read_through_the_older_functions(monkeypatch):
    fake_nvml.install(monkeypatch, rtx5070(events=0x48))
    for name in ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetCurrentClocksEventReasons"):
        monkeypatch.setattr(pynvml, name, fake_nvml.failing(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND))
    assert usage_during().troubles[0].startswith("thermal slowdown: 2,800 MHz, 68 °C")


def test_a_gpu_that_is_lost_gives_null_and_the_reason(monkeypatch):
    fake_nvml.install(monkeypatch, rtx5070(error=pynvml.NVML_ERROR_GPU_IS_LOST))
    usage = usage_during()
    assert (usage.vram_bytes, usage.temperature_c, usage.ram_bytes > 0) == (None, None, True)
    assert "lost" in usage.unread["temperature"]


def test_windows_gives_no_swap_traffic_rather_than_zero(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    usage = usage_during()
    assert (usage.swap_in_bytes, usage.unread["swap traffic"]) == (
        None,
        "Windows has no such counter",
    )


def test_the_mac_captures_give_real_swap_the_compressor_and_the_gpu(monkeypatch, capture):
    outputs = {"vm_stat": "macos-vm_stat.txt", "ioreg": "m4pro-ioreg-excerpt.txt"}
    mac = fake_mac.install(monkeypatch, **{name: capture(file) for name, file in outputs.items()})
    for file, used in (
        ("macos-swapusage.txt", 2743.5),
        ("macos-swapusage-value-only.txt", 19300.5),
    ):
        mac["vm.swapusage"] = capture(file)
        reading, unread = read_now()
        assert (reading.swap_used_bytes, unread) == (used * MIB, {})
    assert (reading.swap_in_bytes, reading.compressor_bytes) == (120589356 * 16384, 655404 * 16384)
    assert host_memory()[1] == (4212 + 158295 + 4) * 16384
    assert (reading.gpu_percent, reading.footprint_bytes) == (100, GIB)
    assert this_machine(Nvidia()).gpus[0].name == "Apple M4 Pro, 16 GPU cores"


@pytest.mark.parametrize(
    ("state", "flags"),
    [
        ({"pageins": 10**5, "compressions": 10**4, "thermal": 1, "pmset": " powermode 2"}, ()),
        ({"swapins": 10**4}, ("swapping",)),
        ({"compressions": 10**4, "kern.memorystatus_vm_pressure_level": "2"}, ("swapping",)),
        ({"thermal": 2}, ("throttled",)),
        ({"pmset": " powermode 1"}, ("throttled",)),
    ],
    ids=["page-ins are no swap", "swap", "compressor", "heat", "low power"],
)
def test_a_mac_s_flags(monkeypatch, state, flags):
    fake_mac.install(monkeypatch, **state)
    usage = usage_during(lambda: time.sleep(0.6))
    assert usage.flags == flags
    assert usage.power_w == pytest.approx(30, rel=0.2)


def test_identity_is_apart_from_state_and_names_no_host_or_user(monkeypatch):
    card = fake_nvml.install(monkeypatch, rtx5070())
    machine, state = this_machine(Nvidia()), machine_state(Nvidia())
    card["power_limit"] = 175
    assert this_machine(Nvidia()) == machine
    assert (state.cuda, state.power_limits_w) == ("13.0", (250,))
    assert machine_state(Nvidia()) == state.but(power_limits_w=(175,))
    values = {str(value) for record in (machine, state) for _, value in record}
    assert not values & {platform.node(), Path.home().name}


@pytest.mark.parametrize(("card", "watts"), [("rtx5070", 240), ("m4pro", 30)])
def test_points_have_energy_and_the_flags_of_their_own_time(
    monkeypatch, sweep, rpc, inject, card, watts
):
    class Heats(bench.Observer):
        def finished(self, point):
            state.update(events=0x20, thermal=2)

    is_mac = card == "m4pro"
    state = fake_mac.install(monkeypatch) if is_mac else fake_nvml.install(monkeypatch, rtx5070())
    inject(card, "connect")
    options = {"gpu_layers": "all", "rpc": rpc[0], "device": "", "samples": None}
    cool, hot = sweep("standin:tiny-dense", observer=Heats(), **options).points
    assert (cool.flags, hot.flags) == ((), ("throttled",))
    assert hot.prefill_tokens_per_joule == pytest.approx(hot.prefill_tps / watts, rel=0.25)
    assert (hot.vram_source, hot.vram_bytes) == (("metal", GIB) if is_mac else ("rise", 0))


def test_peak_ram_follows_what_the_process_touches():
    before, after = usage_during(), usage_during(lambda: b"x" * (GIB // 4))
    assert after.ram_bytes - before.ram_bytes == pytest.approx(GIB / 4, rel=0.1)


@on_linux
def test_paging_in_a_mapped_file_shows_as_faults_and_reads():
    size = 16 * MIB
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


@on_linux
def test_linux_counts_zswap_and_stalls_and_survives_a_kernel_without_them(monkeypatch, tmp_path):
    monkeypatch.setattr(linux, "PROC", tmp_path)
    Path("vmstat").write_text("pswpin 3\npswpout 5\nzswpin 10\nzswpout 0\n")
    reading, unread = read_now()
    assert (reading.swap_in_bytes, reading.memory_stall_s) == (13 * mmap.PAGESIZE, None)
    assert "No such file" in unread["pressure stalls"]
    Path("pressure").mkdir()
    for name in ("memory", "io", "cpu"):
        Path("pressure", name).write_text("some avg10=0.00 total=2500000\nfull avg10=0 total=9\n")
    assert read_now()[0].memory_stall_s == 2.5


@on_linux
def test_a_container_s_cpu_quota_bounds_the_threads_and_its_throttling_is_read(cgroup):
    cgroup("0::/app\n", {"app/cpu.max": "150000 100000", "app/cpu.stat": "throttled_usec 3000000"})
    assert (default_threads(), machine_state(Nvidia()).cpu_limit) == (1, 1.5)
    assert read_now()[0].cpu_throttled_s == 3


def test_only_sustained_traffic_is_trouble():
    def troubles(mebibytes):
        totals = enumerate(mebibytes)
        span = Span(Reading(time_s=t, swap_in_bytes=0, swap_out_bytes=n * MIB) for t, n in totals)
        return list(map(str, find_troubles(span)))

    assert troubles([0, 400, 400, 400, 400]) == []
    assert troubles([0, 100, 200, 300, 400]) == ["swapping: 100 MiB/s"]


def test_two_odd_readings_are_no_trouble_but_a_power_cap_excuses_no_crawl():
    def names(*clocks):
        figures = {"gpu_percent": 96, "top_clock_mhz": 3003}
        span = Span(
            Reading(time_s=n, clock_mhz=mhz, throttle_reasons=["power cap"] * capped, **figures)
            for n, (mhz, capped) in enumerate(clocks)
        )
        return [trouble.name for trouble in find_troubles(span)]

    assert names(*[(800, False)] * 2, *[(1300, True)] * 38) == []
    assert names(*[(700, True)] * 4) == ["stuck clock"]


def test_a_wireless_mouse_is_not_the_machine_s_battery(monkeypatch):
    monkeypatch.setattr(psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=False))
    monkeypatch.setattr(host, "POWER_SUPPLIES", Path())
    Path("hidpp_battery_0").mkdir()
    Path("hidpp_battery_0/scope").write_text("Device")
    assert read_now()[0].on_battery is False
    Path("BAT0").mkdir()
    assert read_now()[0].on_battery is True
