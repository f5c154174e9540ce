"""A comparison as Markdown, for a CI job's summary or an issue."""

import re
from collections.abc import Collection, Iterable, Sequence

from bench.records.comparison import Comparison
from bench.reporting.comparison_words import WORDY, comparison_words

# Beside markup: what GitHub would make a mention, a formula, a link, an emoji or a list of.
SPECIAL = re.compile(r"[\\`*_\[\]<|~#&@$]|(?<!-)>|:(?=\S)|(?<=www)\.|^[-+](?= )")
LIST_NUMBER = re.compile(r"^(\d+)([.)] )")


def escaped(text: str) -> str:
    return LIST_NUMBER.sub(r"\1\\\2", SPECIAL.sub(r"\\\g<0>", " ".join(text.split())))


def comparison_markdown(comparison: Comparison) -> str:
    words = comparison_words(comparison)
    blocks = [
        f"**{escaped(words.headline)}**",
        markdown_list(words.worst),
        words.changes_title,
        markdown_list(words.changes),
        markdown_table(words.rows),
        "Unmatched:" * bool(words.unmatched),
        markdown_list(words.unmatched),
        *map(escaped, words.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)


def markdown_table(rows: Sequence[dict[str, str]], wordy: Collection[str] = WORDY) -> str:
    if not rows:
        return ""
    rule = ["---" if name in wordy else "--:" for name in rows[0]]
    lines = [list(rows[0]), rule, *([escaped(cell) for cell in row.values()] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
