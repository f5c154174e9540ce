"""The engine's build, and the devices that it can offload to."""

import ctypes
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bench.engine.native.library import VERSION, DeviceProperties, ggml, llama
from bench.records.errors import InfrastructureError, InputError
from bench.records.run import Device, EngineBuild

Kind = Literal["gpu", "integrated", "rpc"]
KINDS: dict[int, Kind] = {1: "gpu", 2: "integrated"}


@dataclass(frozen=True)
class DeviceHandle:
    device: Device
    pointer: int
    buffer_name: str

    def free_bytes(self) -> int:
        return int(_properties(self.pointer).memory_free)


def engine_build() -> EngineBuild:
    return EngineBuild(
        version=VERSION,
        # The source archive leaves files out, so git calls every build of it dirty.
        commit=ggml.ggml_commit().decode().removesuffix("-dirty"),
        features=llama.llama_print_system_info().decode().strip(" |"),
    )


def find_devices(rpc: Sequence[str]) -> dict[str, DeviceHandle]:
    """By name, with remote devices first, as llama.cpp orders them."""
    llama.llama_backend_init()
    handles = [_handle(pointer, "rpc") for endpoint in rpc for pointer in _connect(endpoint)]
    for index in range(ggml.ggml_backend_dev_count()):
        pointer = ggml.ggml_backend_dev_get(index)
        if kind := KINDS.get(ggml.ggml_backend_dev_type(pointer)):
            handles.append(_handle(pointer, kind))
    return {handle.device.name: handle for handle in handles}


def _connect(endpoint: str) -> list[int]:
    if not hasattr(ggml, "ggml_backend_rpc_add_server"):
        raise InputError(
            "--rpc needs an engine built with RPC. Reinstall llama-cpp-python with "
            "CMAKE_ARGS=-DGGML_RPC=ON."
        )
    server = ggml.ggml_backend_rpc_add_server(endpoint.encode())
    if not server:
        raise InfrastructureError(
            f"No llama.cpp RPC server answers at {endpoint}. Start one built from "
            f"llama.cpp {engine_build().commit}."
        )
    count = ggml.ggml_backend_reg_dev_count(server)
    return [ggml.ggml_backend_reg_dev_get(server, index) for index in range(count)]


def _properties(pointer: int) -> DeviceProperties:
    properties = DeviceProperties()
    ggml.ggml_backend_dev_get_props(pointer, ctypes.byref(properties))
    return properties


def _handle(pointer: int, kind: Kind) -> DeviceHandle:
    found = _properties(pointer)
    # ggml calls Metal a GPU like any other, but Apple silicon has one pool.
    is_apple = found.name.startswith(b"MTL") and platform.machine() == "arm64"
    device = Device(
        name=found.name.decode(),
        description=found.description.decode(),
        kind="integrated" if is_apple else kind,
        memory_bytes=found.memory_total,
        free_bytes=found.memory_free,
        pci_address=found.device_id.decode() if found.device_id else None,
        maps_files=found.mmap_support,
    )
    buffer_name = ggml.ggml_backend_buft_name(ggml.ggml_backend_dev_buffer_type(pointer))
    return DeviceHandle(device, pointer, buffer_name.decode())
