import json

import pytest

import bench
from prepare_models import prepare

GRANITE = prepare("granite")


def test_with_no_model(timed, command):
    assert "Qualified" in timed(2, command, "qualify")


def test_with_no_model_from_python(timed):
    assert timed(2, bench.qualify).verdict != "fail"


@pytest.mark.parametrize("ctx", ["8k", "64k"])
def test_with_a_model_beyond_its_load(benchmark, command, ctx):
    sweep = command("sweep", GRANITE, "--ctx", ctx, "--depth", 0, "--no-replay", "--json")
    load_s = json.loads(sweep)["points"][0]["load_s"]
    benchmark.pedantic(command, ("qualify", GRANITE, "--ctx", ctx), rounds=3)
    benchmark.extra_info["load_s"] = load_s
    print(f"The load takes {load_s:.1f} s.")
    assert benchmark.stats["median"] - load_s < 20
