"""Speed and memory targets. Run `uv run pytest benchmarks` on an idle machine."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """A folder, a cache and model stores of the benchmark's own."""
    monkeypatch.chdir(tmp_path)
    for name in ("BENCH_CACHE_DIR", "OLLAMA_MODELS", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    Path("bench.toml").write_text('results = "runs"\n')


@pytest.fixture
def command():
    """Run `bench` as a user does, start-up included. Returns what it printed."""

    def run(*words):
        line = [sys.executable, "-m", "bench", *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    return run


@pytest.fixture
def timed(benchmark):
    """Time `work` after one warm-up, and hold its median to `limit_s`."""

    def run(limit_s, work, *arguments, rounds=5, **options):
        result = benchmark.pedantic(work, arguments, options, rounds=rounds, warmup_rounds=1)
        assert benchmark.stats["median"] < limit_s
        return result

    return run
