"""The look of terminal tables. All text goes in as Text, so that no name is read as markup."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from rich import box
from rich.table import Table
from rich.text import Text

# The columns that give way in a narrow terminal.
WORDY = ("name", "models", "placement")


def table(rows: Sequence[Mapping[str, str | Text]], left: Collection[str] = ()) -> Table:
    """A column with nothing to say, such as VRAM on a CPU, would only crowd the others."""
    headers = [name for name in rows[0] if any(row[name] for row in rows)]
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in headers:
        side: Literal["left", "right"] = "left" if name in left else "right"
        made.add_column(Text(name), justify=side, overflow="fold", no_wrap=name not in WORDY)
    for row in rows:
        made.add_row(*(Text(c) if isinstance(c := row[name], str) else c for name in headers))
    return made
