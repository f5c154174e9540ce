"""`bench sweep`: measure models over windows and settings."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bench.catalog.locate import ModelName, flatten, locate_models
from bench.catalog.shapes import DEFAULT_MODELS
from bench.engine.inspector import Inspector
from bench.machine.identity import settled
from bench.machine.lock import exclusive_use
from bench.measure.grid import cells, check_grid
from bench.measure.observer import Observer
from bench.measure.runner import Runner
from bench.measure.station import Station
from bench.records import store
from bench.records.config import read_config, results_folder
from bench.records.folders import user_path
from bench.records.options import given
from bench.records.run import Run
from bench.records.settings import SweepSettings
from bench.records.workload import read_workload
from bench.workflows.faults import machine_faults
from bench.workflows.resume import (
    as_recorded,
    check_unchanged,
    models_to_resume,
    settings_to_resume,
)
from bench.workflows.survey import survey

KEPT = "Finished points are kept, and `bench sweep --resume` completes a started run."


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
    names, config, results = flatten(models), read_config(), results_folder(results)
    if resume:
        folder = store.find_run("latest" if resume is True else resume, results, ["sweep"])
        earlier = store.read_manifest(folder)
        defaults, names = settings_to_resume(earlier), names or models_to_resume(earlier)
    else:
        defaults, names = config.sweep, names or list(config.models or DEFAULT_MODELS)
    settings = settled(SweepSettings.parse(defaults | given(options)))
    check_grid(settings, len(names))
    workload = read_workload(settings.text)
    located = locate_models(names, config.model_folders, observer.notice)

    with (
        machine_faults(KEPT),
        exclusive_use(observer.notice),
        closing(Inspector(settings.rpc)) as inspector,
    ):
        if out:
            user_path(out).mkdir(parents=True, exist_ok=True)
        rig, manifest, found = survey(located, settings, workload, inspector, observer.notice)
        if resume:
            check_unchanged(earlier, manifest)
            found = [as_recorded(model, earlier) for model in found]
        grid = [cell for m in found for cell in cells(settings, m.facts, bool(rig.devices))]
        if not resume:
            planned = sum(len(cell.targets(settings)) for cell in grid)
            folder = store.create_run(results, manifest.but(planned_points=planned))
        with closing(store.RunWriter(folder)) as writer:
            run = store.read_run(folder)
            observer.started(run)
            station = Station(rig, found, inspector, writer, observer.notice)
            Runner(station, run, writer, observer).run(grid)
        run = store.read_run(folder)
        _plot(run, out, observer)
    return run


def _plot(run: Run, out: str | Path | None, observer: Observer) -> None:
    from bench.reporting.sweep_plot import (
        sweep_png,
    )  # matplotlib is slow to load; errors need none.

    picture = sweep_png(run)
    copies = [user_path(out) / f"{run.run_id}.png"] if out else []
    for path in (run.folder / store.PLOT, *copies):
        try:
            path.write_bytes(picture)
        except OSError as error:  # The figures are safe, and must still be shown.
            observer.notice(f"The plot could not be written to {path}: {error.strerror}.")
