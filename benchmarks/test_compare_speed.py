import json
import random
from pathlib import Path

import pytest

from bench.records import store
from bench.records.point import Rate
from bench.records.units import MAX_POINTS

REFERENCE = Path(__file__).parents[1] / "results" / "reference" / "20270102-093715-9762"


@pytest.fixture
def two_runs():
    """Every point is a real one, with all its fields, at a window of its own."""
    real, noise = store.read_run(REFERENCE), random.Random(1)

    def jittered(rate):
        samples_s = [rate.median_s * noise.gauss(1, 0.01) for _ in range(3)]
        return Rate(tokens=rate.tokens, samples_s=samples_s)

    point = real.points[0]
    for name in ("before", "after"):
        points = [
            point.but(ctx=1024 + n, prefill=jittered(point.prefill), decode=jittered(point.decode))
            for n in range(MAX_POINTS)
        ]
        folder = store.create_run(Path("runs"), real.manifest.but(run_id=name))
        store.write_points(folder, points)
    return "before", "after"


def test_two_runs_of_10_000_points(timed, command, two_runs):
    assert timed(2, command, "compare", *two_runs).startswith("Unchanged")


def test_the_same_as_json(timed, command, two_runs):
    assert len(json.loads(timed(2, command, "compare", *two_runs, "--json"))["points"]) == 10_000
