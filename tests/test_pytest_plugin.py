"""The plugin, in a suite of its own and another process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ON_BATTERY = """
from bench.health import idle
from bench.records.health import Check
idle.power_check = lambda *_: Check(name="power", verdict="fail", detail="on battery", remedy="")
"""


def suite(text, *options):
    Path("test_harness.py").write_text(text)
    line = [sys.executable, "-m", "pytest", "-ra", *options]
    return subprocess.run(line, capture_output=True, text=True)


@pytest.mark.parametrize(("choice", "code"), [("fail", 1), ("skip", 0)])
def test_a_test_does_not_run_on_an_unqualified_machine(choice, code):
    test = "def test_agent(qualified_machine):\n    open('ran', 'w')\n"
    done = suite(ON_BATTERY + test, f"--bench-unqualified={choice}")
    assert (done.returncode, "on battery" in done.stdout) == (code, True)
    assert not Path("ran").exists()


def test_each_figure_of_a_sweep_becomes_a_benchmark_result():
    call = "bench_sweep('standin:tiny-dense', ctx='1k', samples=3, threads=1, replay=False)"
    done = suite(f"def test_speed(bench_sweep):\n    {call}\n", "--benchmark-json=found.json")
    assert (done.returncode, "warning" in done.stdout) == (0, False)
    found = json.loads(Path("found.json").read_text())["benchmarks"]
    assert [each["group"] for each in found] == ["prefill", "decode"] * 2
    last = found[-1]
    assert last["name"] == "test_speed[standin:tiny-dense, 1k window, depth 512, decode]"
    assert last["stats"]["rounds"] == 3
    assert 1 / last["stats"]["median"] == pytest.approx(last["extra_info"]["decode_tps"])
