"""`bench sweep`: measure models over windows and settings."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from bench import __version__
from bench.engine.client import inspecting_engine
from bench.engine.messages import EngineError
from bench.machine.devices import choose_devices
from bench.machine.identity import default_threads, machine_state, this_machine
from bench.machine.lock import exclusive_use
from bench.machine.nvidia import Nvidia
from bench.measure.grid import check_grid, targets
from bench.measure.loaded import Rig
from bench.measure.observer import Observer
from bench.measure.runner import Runner
from bench.models.resolve import LocalModel, check_names, resolve_models
from bench.models.shapes import DEFAULT_MODELS
from bench.records import store
from bench.records.config import read_config, results_folder
from bench.records.errors import InfrastructureError
from bench.records.folders import user_path, without_home
from bench.records.run import Manifest, Run
from bench.records.settings import SweepSettings, option_name
from bench.records.workload import Workload, read_workload
from bench.workflows.resume import check_unchanged, models_to_resume

ModelName = str | os.PathLike[str]


def sweep(
    *models: ModelName | Sequence[ModelName],
    results: str | Path | None = None,
    out: str | Path | None = None,
    resume: str | Path | bool | None = None,
    observer: Observer | None = None,
    **options: Any,
) -> Run:
    """Measure `models`, and return the stored run.

    `options` are those of `bench sweep`, as text (`ctx="8k..128k"`) or as values and lists
    (`gpu_layers=[16, "all"]`). `resume` names a run to complete; True means the latest.
    """
    observer = observer or Observer()
    names = [
        os.fspath(name)
        for given in models
        for name in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    options = {key: value for key, value in options.items() if value is not None}
    results = results_folder(results)
    if resume:
        folder = store.find_run("latest" if resume is True else resume, results)
        earlier = store.read_manifest(folder)
        defaults = earlier.settings.model_dump(exclude_defaults=True)
        names = names or models_to_resume(earlier)
    else:
        config = read_config()
        defaults, names = config.sweep, names or list(config.models or DEFAULT_MODELS)
    settings = _complete(SweepSettings.parse(defaults | options, option_name))
    check_grid(settings, len(names))
    check_names(names)
    workload = read_workload(settings.text)

    with _machine_faults(), exclusive_use(observer.notice):
        if out:
            user_path(out).mkdir(parents=True, exist_ok=True)
        nvidia = Nvidia()
        manifest, found = _survey(names, settings, workload, nvidia, observer)
        if resume:
            check_unchanged(earlier, manifest)
            found = [_as_recorded(model, earlier) for model in found]
        else:
            folder = store.create_run(results, manifest)
        with closing(store.RunWriter(folder)) as writer:
            run = store.read_run(folder)
            observer.started(run)
            rig = Rig(settings, manifest.devices, workload.text, nvidia)
            planned = targets(run.settings, run.models, bool(run.devices))
            Runner(rig, found, writer, observer).run(planned, run.points)
        run = store.read_run(folder)
        _plot(run, out, observer)
    return run


def _complete(settings: SweepSettings) -> SweepSettings:
    """Settle what depends on this machine or this folder, so that the run can be repeated."""
    text = settings.text and without_home(user_path(settings.text))
    threads = settings.threads or (default_threads(),)
    return settings.model_copy(update={"threads": threads, "text": text})


def _survey(
    names: Sequence[str],
    settings: SweepSettings,
    workload: Workload,
    nvidia: Nvidia,
    observer: Observer,
) -> tuple[Manifest, list[LocalModel]]:
    with inspecting_engine() as engine:
        try:
            inventory = engine.connect(settings.rpc)
        except EngineError as error:
            remedy = "Check the RPC server" if settings.rpc else "Reinstall llama-cpp-python"
            raise InfrastructureError(f"The engine did not start: {error}. {remedy}.") from None
        devices = choose_devices(inventory, settings, nvidia)
        models = resolve_models(names, engine, observer.notice)
    records = tuple(model.record for model in models)
    started = datetime.now().astimezone()
    manifest = Manifest(
        run_id=store.new_run_id(started),
        started=started,
        bench_version=__version__,
        settings=settings,
        machine=this_machine(nvidia),
        state=machine_state(nvidia),
        engine=inventory.build,
        devices=devices,
        models=records,
        workload=workload.id,
        planned_points=len(targets(settings, records, bool(devices))),
    )
    return manifest, models


def _as_recorded(model: LocalModel, earlier: Manifest) -> LocalModel:
    """A file that was renamed keeps the name that its finished points have."""
    record = next(known for known in earlier.models if known.identity == model.record.identity)
    return LocalModel(record, model.path)


def _plot(run: Run, out: str | Path | None, observer: Observer) -> None:
    from bench.report.sweep_plot import sweep_png  # matplotlib is slow to load; errors need none.

    picture = sweep_png(run)
    copies = [user_path(out) / f"{run.run_id}.png"] if out else []
    for path in (run.folder / store.PLOT, *copies):
        try:
            path.write_bytes(picture)
        except OSError as error:  # The figures are safe, and must still be shown.
            observer.notice(f"The plot could not be written to {path}: {error.strerror}.")


@contextmanager
def _machine_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InfrastructureError(
            f"{error.filename or 'Writing'}: {error.strerror}. Finished points are kept. Mend "
            "that or choose another folder; `bench sweep --resume` completes a started run."
        ) from error
