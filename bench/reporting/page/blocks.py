"""A report's content, before it takes a format. All of its text is plain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.reporting.figures.chart import Drawing

Row = Mapping[str, str]

FIGURES = "report-figures"
# The columns that hold words. The rest hold figures, and sort as such.
WORDY = frozenset(
    {"model", "name", "role", "run", "kind", "started", "machine", "engine", "driver", "result"}
    | {"placement", "status", "notes", "where", "figure", "verdict", "why", "passed over"}
    | {"cause", "fix", "check", "detail", "remedy", "what", "from", "to", "task", "source"}
)


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Row]
    is_detail: bool = False
    """The page folds it away, and Markdown leaves it out."""

    @property
    def columns(self) -> list[str]:
        """Those with something to say."""
        return [name for name in self.rows[0] if any(row[name] for row in self.rows)]


@dataclass(frozen=True)
class Section:
    title: str
    intro: str = ""
    points: Sequence[str] = ()
    drawings: Sequence[Drawing] = ()
    tables: Sequence[Table] = ()
    commands: Sequence[str] = ()

    @property
    def filled_tables(self) -> list[Table]:
        return [table for table in self.tables if table.rows]

    def __bool__(self) -> bool:
        return bool(self.points or self.drawings or self.filled_tables or self.commands)


@dataclass(frozen=True)
class Answer:
    machine: str
    advice: Sequence[str]
    """The first is the headline."""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    answers: Sequence[Answer]
    troubles: Sequence[str]
    sections: Sequence[Section]


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def at_most(most: int, lines: Sequence[str], where: str) -> list[str]:
    rest = len(lines) - most
    return [*lines[:most], f"And {rest:,} more; see {where}."] if rest > 1 else list(lines)
