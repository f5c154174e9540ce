"""Words for launches and machines, shared by tables and plots."""

from collections.abc import Sequence

from bench.records.point import Target
from bench.records.run import Manifest
from bench.records.units import format_bytes, format_tokens

# A launch's field, and the setting that gives its values.
AXES = {
    "gpu_layers": "gpu_layers",
    "cpu_moe": "cpu_moe",
    "kv_type": "kv",
    "flash_attn": "flash_attn",
    "ubatch": "ubatch",
    "threads": "threads",
}


def launch_label(target: Target, fields: Sequence[str] = tuple(AXES)) -> str:
    """In the words of the options: `gpu-layers 25, kv q8_0`."""
    return ", ".join(f"{AXES[name].replace('_', '-')} {getattr(target, name)}" for name in fields)


def series_label(target: Target, run: Manifest) -> str:
    """The model, and those settings that the run varies."""
    varied = [name for name, axis in AXES.items() if len(getattr(run.settings, axis) or ()) > 1]
    return f"{target.model} ({launch_label(target, varied)})" if varied else target.model


def position_label(target: Target) -> str:
    return f"{format_tokens(target.ctx)} window, depth {format_tokens(target.depth)}"


def machine_label(run: Manifest) -> str:
    cpu = f"{run.machine.cpu}, {run.machine.cores} cores, {format_bytes(run.machine.ram_bytes)} RAM"
    devices = [f"{device.name} ({device.description})" for device in run.devices]
    return f"{', '.join(devices)} with {cpu}" if devices else f"CPU only: {cpu}"
