"""What a file holds, before any of it is understood."""

from dataclasses import dataclass, field
from typing import Literal

from bench.records.errors import InputError

Tool = Literal["llama-bench", "llama-benchy"]


class BadRowError(InputError):
    """Names the line, the cause and the next step. The file's name is added later."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass
class Row:
    """One test. Its cells have lower-case names, as the tool spells them in that format."""

    tool: Tool
    line: int
    table: int
    cells: dict[str, str]


@dataclass
class Findings:
    rows: list[Row] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Whatever else looks like results, in words."""


def printable(text: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    words = " ".join(str(text).split())
    return words if words.isprintable() else "".join(filter(str.isprintable, words))
