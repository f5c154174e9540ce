"""The report as Markdown, short enough for a forum or an issue."""

from collections.abc import Iterable, Iterator

from bench.reporting.comparison_markdown import escaped, markdown_list, markdown_table
from bench.reporting.page.blocks import FIGURES, WORDY, Document, Section
from bench.reporting.privacy import shareable

MOST_ROWS = 30


def page_markdown(document: Document) -> str:
    blocks = [f"# {document.title}", document.subtitle]
    for answer in document.answers:
        blocks += [f"**{_text(answer.machine)}**", _list(answer.advice)]
    if document.troubles:
        blocks += ["## What went wrong", _list(document.troubles)]
    for section in document.sections:
        if body := list(filter(None, _body(section))):
            blocks += [f"## {section.title}", _text(section.intro), *body]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    return escaped(shareable(text))


def _list(lines: Iterable[str]) -> str:
    return markdown_list(map(shareable, lines))


def _body(section: Section) -> Iterator[str]:
    yield _list(section.points)
    yield "\n".join(f"![{_text(d.description)}]({FIGURES}/{d.name}.png)" for d in section.drawings)
    for table in section.filled_tables:
        if not table.is_detail:
            cut = f" (the first {MOST_ROWS} rows)" * (len(table.rows) > MOST_ROWS)
            yield f"**{_text(table.title)}**{cut}"
            columns, rows = table.columns, table.rows[:MOST_ROWS]
            yield markdown_table([{n: shareable(row[n]) for n in columns} for row in rows], WORDY)
    if section.commands:
        # Indented, since a name could close a fence.
        yield "**To repeat it**"
        yield "\n".join(f"    {shareable(command)}" for command in section.commands)
