"""A comparison as Markdown, for a CI job's summary or an issue."""

import re
from collections.abc import Iterable, Sequence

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
        _list(words.worst),
        words.changes_title,
        _list(words.changes),
        _table(words.rows),
        "Unmatched:" * bool(words.unmatched),
        _list(words.unmatched),
        *map(escaped, words.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)


def _table(rows: Sequence[dict[str, str]]) -> str:
    if not rows:
        return ""
    rule = ["---" if name in WORDY else "--:" for name in rows[0]]
    lines = [list(rows[0]), rule, *([escaped(cell) for cell in row.values()] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
