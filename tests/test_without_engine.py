"""The commands that only read runs work on a laptop where the engine cannot be imported."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from made_runs import model, point, stored
from test_report import LLAMA_BENCH


@pytest.fixture
def without_engine(tmp_path):
    """Run `bench` with a llama_cpp that cannot be imported, in its workers either."""
    blocker, tried = tmp_path / "blocked" / "llama_cpp.py", tmp_path / "tried"
    blocker.parent.mkdir()
    blocker.write_text(f"open({str(tried)!r}, 'w').close()\nraise ImportError('no engine')\n")
    path = os.pathsep.join([str(blocker.parent), str(Path(__file__).parents[1])])

    def run(*words):
        line = [sys.executable, "-m", "bench", *words]
        environment = os.environ | {"PYTHONPATH": path}
        return subprocess.run(line, capture_output=True, text=True, env=environment), tried.exists()

    return run


def test_reading_commands_never_ask_for_the_engine(results, without_engine):
    run = stored(results, [model("a")], [point("a")])
    Path("theirs.md").write_text(LLAMA_BENCH, encoding="utf-8")
    for words, sign in (
        (["import", "theirs.md"], "2,000"),
        (["compare", run, run], "Unchanged"),
        (["profile", "build"], "coder"),
        (["profile", "show"], "coder"),
        (["profile", "export", "--for", "aider"], "aider"),
        (["report"], "report.html"),
    ):
        done, was_tried = without_engine(*words)
        assert (sign in done.stdout, was_tried) == (True, False), done.stderr
        assert done.returncode == 0


def test_the_block_reaches_the_worker(without_engine):
    done, was_tried = without_engine("sweep", "standin:tiny-dense", "--ctx", "1k")
    assert (done.returncode, was_tried) == (4, True)
