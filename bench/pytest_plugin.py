"""For a harness's own suite: require a qualified machine, and record sweeps as benchmarks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

import bench

if TYPE_CHECKING:
    from bench.records.health import Qualification
    from bench.records.run import Run


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("bench").addoption(
        "--bench-unqualified",
        choices=("fail", "skip"),
        default="fail",
        help="what becomes of tests that use qualified_machine, if the machine is not fit",
    )


@pytest.fixture(scope="session")
def qualified_machine(pytestconfig: pytest.Config) -> "Qualification":
    """The verdict of `bench qualify`, taken once. If it is a failure, the test does not run."""
    found = bench.qualify()
    if failed := [check for check in found.checks if check.verdict == "fail"]:
        reasons = " ".join(f"{check.name}: {check.detail}. {check.remedy}" for check in failed)
        if pytestconfig.getoption("bench_unqualified") == "skip":
            pytest.skip(f"Not qualified. {reasons}")
        pytest.fail(f"Not qualified. {reasons}", pytrace=False)
    return found


@pytest.fixture
def bench_sweep(benchmark: Any) -> Callable[..., "Run"]:
    """`bench.sweep`, with each point's prefill and decode as a result, in seconds per token."""

    def sweep(*models: Any, **options: Any) -> "Run":
        from bench.reporting.labels import position_label, series_label

        benchmark._mode = "bench_sweep(...)"  # It has no public way to take others' samples.
        run = bench.sweep(*models, **options)
        for point in run.points:
            where = f"{series_label(point, run)}, {position_label(point)}"
            for metric, rate in (("prefill", point.prefill), ("decode", point.decode)):
                if rate and benchmark.enabled:
                    result = benchmark._make_stats(rate.tokens)
                    result.name += f"[{where}, {metric}]"
                    result.fullname += f"[{where}, {metric}]"
                    result.group = result.group or metric
                    result.extra_info = {"run_id": run.run_id, **point.model_dump(mode="json")}
                    for seconds in rate.samples_s:
                        result.update(seconds)
        if failed := next((point for point in run.points if point.status != "ok"), None):
            where = f"{failed.model} at {position_label(failed)}"
            pytest.fail(f"{where}: {failed.status}: {failed.cause}", pytrace=False)
        return run

    return sweep
