"""`bench import`: store another tool's results as a run. It needs no engine."""

from pathlib import Path

from bench import __version__
from bench.comparing.importing.files import read_results
from bench.measure.observer import Observer
from bench.records import store
from bench.records.config import results_folder
from bench.records.folders import user_path
from bench.records.run import Run
from bench.workflows.faults import machine_faults


def import_results(
    file: str | Path,
    *,
    build: str | int | None = None,
    results: str | Path | None = None,
    observer: Observer | None = None,
) -> Run:
    """Read the output of llama-bench or llama-benchy, and return the stored run.

    Of a file that holds several builds, `build` picks one, by its number or commit.
    """
    results, observer = results_folder(results), observer or Observer()
    run = read_results(user_path(file), str(build or ""), observer.notice)
    run = run.but(bench_version=__version__)
    with machine_faults():
        folder = store.create_run(results, run.manifest)
        store.write_points(folder, run.points)
    return run.but(folder=folder)
