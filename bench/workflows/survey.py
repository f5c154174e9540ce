"""What a measuring command learns before it loads anything."""

from collections.abc import Callable, Sequence
from datetime import datetime

from bench import __version__
from bench.catalog.resolve import LocalModel, resolve_models
from bench.catalog.stores import Found
from bench.engine.inspector import Inspector
from bench.machine.devices import choose_devices
from bench.machine.identity import machine_state, this_machine
from bench.machine.nvidia import Nvidia
from bench.measure.loaded import Rig
from bench.planning.hardware import this_hardware
from bench.records.run import Manifest
from bench.records.settings import SweepSettings
from bench.records.store import new_run_id
from bench.records.workload import Workload


def survey(
    located: Sequence[Found],
    settings: SweepSettings,
    workload: Workload,
    inspector: Inspector,
    announce: Callable[[str], None],
) -> tuple[Rig, Manifest, list[LocalModel]]:
    nvidia = Nvidia()
    devices = choose_devices(inspector.inventory, settings, nvidia)
    models = resolve_models(located, inspector, announce)
    # The estimate must hold for every point, so it is for the fewest threads.
    hardware = this_hardware(inspector, devices, min(settings.threads or [1]), settings.vram)
    started = datetime.now().astimezone()
    manifest = Manifest(
        run_id=new_run_id(started),
        started=started,
        bench_version=__version__,
        settings=settings,
        machine=this_machine(nvidia),
        state=machine_state(nvidia),
        engine=inspector.inventory.build,
        devices=devices,
        models=tuple(model.record for model in models),
        workload=workload.id,
    )
    return Rig(settings, devices, workload.text, nvidia, hardware), manifest, models
