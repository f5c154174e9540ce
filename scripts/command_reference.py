"""Write docs/commands.md from the commands' own help.

uv run scripts/command_reference.py
"""

from collections.abc import Iterator
from pathlib import Path

import click

from bench.cli import main

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
OPENING = """# Commands

`scripts/command_reference.py` writes this page from `--help`. For shell completion, add
`eval "$(_BENCH_COMPLETE=bash_source bench)"` to `~/.bashrc`, or the same with `zsh_source` to
`~/.zshrc`. In fish it is `_BENCH_COMPLETE=fish_source bench | source`.
"""


def contexts(
    command: click.Command = main, name: str = "bench", parent: click.Context | None = None
) -> Iterator[click.Context]:
    yield (
        context := click.Context(
            command, parent, name, terminal_width=100, **command.context_settings
        )
    )
    for child_name, child in getattr(command, "commands", {}).items():
        yield from contexts(child, child_name, context)


def page() -> str:
    sections = (f"## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in contexts())
    return "\n".join([OPENING, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
