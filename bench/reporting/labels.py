"""Words for launches and machines, shared by tables and plots."""

from collections.abc import Callable, Sequence

from bench.records.launch import Launch
from bench.records.point import Target
from bench.records.run import Manifest
from bench.records.units import format_bytes, format_tokens

# A launch's field, and the setting that gives its values.
AXES = {
    "gpu_layers": "gpu_layers",
    "cpu_moe": "cpu_moe",
    "cpu_moe_from": "cpu_moe_from",
    "kv_type": "kv",
    "flash_attn": "flash_attn",
    "ubatch": "ubatch",
    "threads": "threads",
}


def launch_label(launch: Launch, fields: Sequence[str] = tuple(AXES)) -> str:
    """In the words of the options: `gpu-layers 25, kv q8_0`."""
    hidden = [*getattr(launch, "unknown", ()), "" if launch.cpu_moe else "cpu_moe_from"]
    shown = (n for n in fields if n not in hidden)
    return ", ".join(f"{AXES[name].replace('_', '-')} {getattr(launch, name)}" for name in shown)


def placement_label(launch: Launch, layers: int) -> str:
    """Short, for a table's cell."""
    words = [] if launch.gpu_layers > layers else [f"gpu-layers {launch.gpu_layers}"]
    if launch.cpu_moe and launch.gpu_layers:
        words.append(f"cpu-moe {launch.cpu_moe}" + " last" * (launch.cpu_moe_from == "last"))
    label = ", ".join(words or ["all on GPU"]) if launch.gpu_layers else "CPU"
    return label + ", streams" * launch.streaming


def settings_label(target: Target, run: Manifest, varied_only: bool = False) -> str:
    """The same for all of a series. What `auto` chose differs from window to window."""
    least = 1 if varied_only else 0
    chosen = ("cpu_moe", "cpu_moe_from", "ubatch") if target.auto else ()
    fields = [
        name
        for name, axis in AXES.items()
        if len(getattr(run.settings, axis, None) or ([] if name in chosen else [None])) > least
    ]
    label = launch_label(target, fields)
    if (server := getattr(target, "server", None)) and not varied_only:
        label = ", ".join(
            filter(
                None,
                [
                    f"through {server} {getattr(target, 'server_version', None) or ''}".strip(),
                    label,
                ],
            )
        )
    return (
        label.replace(launch_label(target, ["gpu_layers"]), "gpu-layers auto")
        if target.auto
        else label
    )


def series_label(target: Target, run: Manifest) -> str:
    """The model, and those settings that the run varies."""
    varied = settings_label(target, run, varied_only=True)
    return f"{target.model} ({varied})" if varied else target.model


def position_label(target: Target) -> str:
    return f"{format_tokens(target.ctx)} window, depth {format_tokens(target.depth)}"


def machine_label(run: Manifest) -> str:
    machine = run.machine
    cores = machine.cores and f"{machine.cores} cores"
    ram = machine.ram_bytes and f"{format_bytes(machine.ram_bytes)} RAM"
    cpu = ", ".join(str(part) for part in (machine.cpu, cores, ram) if part)
    devices = [f"{device.name} ({device.description})" for device in run.devices]
    if not run.settings or run.settings.server:  # Another program chose what to run on.
        devices = devices or [gpu.name for gpu in machine.gpus]
    elif not devices:
        return f"CPU only: {cpu}"
    return " with ".join(filter(None, [", ".join(devices), cpu])) or "an unknown machine"


def engine_label(run: Manifest) -> str:
    return " ".join(filter(None, [run.engine.name, run.engine.commit or run.engine.version]))


def build_label(run: Manifest) -> str:
    return run.engine.id if run.engine.features else engine_label(run)


def shown(value: float | None, write: Callable[[float], str] = "{:g}".format) -> str:
    return "" if value is None else write(value)
