import subprocess
import sys

import pytest

import bench
from made_runs import model, point, stored


def store_points(runs):
    """A hundred to a run, and no two of one launch."""
    for number in range(runs):
        name = f"model-{number % 20}"
        launches = [(2**k, n) for k in range(13, 18) for n in range(20)]
        points = [
            point(name, ctx, decode=20 + n, cpu_moe=n, threads=1 + number) for ctx, n in launches
        ]
        stored("runs", [model(name, 1 + number % 20)], points)


@pytest.mark.parametrize("runs", [1, 100])
@pytest.mark.parametrize("interface", ["command", "Python"])
def test_building(timed, command, interface, runs):
    store_points(runs)
    timed(2, *((command, "profile", "build") if interface == "command" else (bench.build_profile,)))
    assert len(bench.load_profile().roles) == 5


def test_loading_with_the_interpreter_and_the_import(timed):
    store_points(20)
    bench.build_profile()
    script = "import bench; print(bench.load_profile().role('coder').ctx)"
    assert int(timed(0.15, subprocess.check_output, [sys.executable, "-c", script])) == 65536


def test_exporting_everything(timed, command):
    store_points(1)
    bench.build_profile()
    timed(2, command, "profile", "export", "--for", "all")
