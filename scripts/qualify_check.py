"""On an idle machine, `bench qualify` must never fail, and must catch real neighbours.

uv run scripts/qualify_check.py
"""

import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import psutil

import bench
from prepare_models import prepare
from verdicts import Verdict, report

RUNS = 10


def complaints(model: str | None = None, **options: str) -> dict[str, str]:
    with TemporaryDirectory() as results:
        checks = bench.qualify(model, results=results, **options).checks
    return {f"{c.name} {c.verdict}": c.detail for c in checks if c.verdict in ("warn", "fail")}


def beside(name: str, script: str, expected: str, *model: str, **options: str) -> Verdict:
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as neighbour:
        try:
            neighbour.stdout.readline()
            found = complaints(*model, **options)
        finally:
            neighbour.kill()
    named = [key for key, detail in found.items() if f"pid {neighbour.pid}" in detail]
    is_caught = any(key.startswith(expected) for key in named)
    return Verdict(name, ", ".join(named) or "not named", "named", is_caught)


def checks() -> Iterator[Verdict]:
    smollm2 = str(prepare("smollm2"))
    for name, model in (("no model", None), ("SmolLM2", smollm2)):
        found = [key for _ in range(RUNS) for key in complaints(model)]
        failed = any(key.endswith("fail") for key in found)
        yield Verdict(
            f"{RUNS} idle runs, {name}", ", ".join(found) or "all pass", "no failure", not failed
        )
    spin = "import threading, hashlib, os\ndef spin():\n while 1: hashlib.sha256(bytes(2**20))\n"
    spin += "for _ in range(os.cpu_count() // 2): threading.Thread(target=spin).start()\nprint()"
    yield beside("a neighbour on half of the cores", spin, "load fail")
    size = psutil.virtual_memory().available - 3 * 2**30
    hog = f"import time; held = b'x' * {size}; print(); time.sleep(600)"
    yield beside("a hog that leaves 3 GiB", hog, "RAM")
    yield beside("the same, with Granite at 64k", hog, "fit fail", str(prepare("granite")))


if __name__ == "__main__":
    raise SystemExit(report(checks()))
