"""Turn the engine's last words into a status and a cause."""

import re
from collections.abc import Sequence

from bench.engine.messages import EngineError
from bench.records.point import Status

OUT_OF_MEMORY = re.compile(
    r"out of memory|failed to allocate|unable to allocate|cannot allocate memory|bad_alloc"
    r"|insufficient memory|OutOf(Device|Host)?Memory|MemoryError|ALLOC_FAILED",
    re.IGNORECASE,
)
UNSUPPORTED = re.compile(
    r"unknown model architecture|unknown pre-tokenizer|unsupported model|requires flash.att"
    r"|does not divide|does not support",
    re.IGNORECASE,
)
FATAL = re.compile(r"GGML_ASSERT|\.(c|cpp|cu|m):\d+: |CUDA error|what\(\)|^\w*Error\b")


def explain_refusal(errors: Sequence[str], step: str) -> EngineError:
    """The engine returned an error. Its first line names the cause, and its last is generic."""
    known: dict[Status, re.Pattern[str]] = {
        "out_of_memory": OUT_OF_MEMORY,
        "unsupported": UNSUPPORTED,
    }
    for status, pattern in known.items():
        if line := next(filter(pattern.search, errors), None):
            return EngineError(status, line, certain=True)
    return EngineError("crashed", errors[0] if errors else f"{step} failed", certain=True)


def explain_death(ending: str, last_lines: Sequence[str], killed_for_memory: bool) -> EngineError:
    if killed_for_memory:
        return EngineError("out_of_memory", "the kernel ended the worker for lack of memory", True)
    fatal = next(filter(FATAL.search, last_lines), None)
    # A failed allocation can be a mere warning, such as of pinned memory, before some other death.
    if fatal and (line := next(filter(OUT_OF_MEMORY.search, last_lines), None)):
        return EngineError("out_of_memory", _without_source_path(line), certain=True)
    return EngineError("crashed", f"{ending}: {_without_source_path(fatal)}" if fatal else ending)


def _without_source_path(line: str) -> str:
    return re.sub(r"^\S*[/\\](?=[\w.-]+:\d+: )", "", line.strip())
