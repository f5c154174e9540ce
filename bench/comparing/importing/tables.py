"""Find Markdown and CSV tables among log lines and prose."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bench.comparing.importing.findings import BadRowError, Findings, Row, Tool, printable

SEPARATORS = "|,;\t"
RATE_COLUMN = re.compile(r"t/s|avg.ts|t.s.mean", re.IGNORECASE)
TEST_CELL = re.compile(r"ctx_(pp|tg)|(pp|tg) ?\d", re.IGNORECASE)
RULE = re.compile(r"[\s:+-]*\|[\s|:+-]*")
BUILD = re.compile(r"\bbuild: (\w+) \((\d+)\)", re.IGNORECASE)
# As CUDA and ROCm, Vulkan, and Metal announce a device.
DEVICE = re.compile(r"(?:\bDevice (\d+): |ggml_vulkan: (\d+) = |GPU name: +)([^,|]+)")


@dataclass
class _Table:
    line: int
    separator: str
    columns: list[str]
    tool: Tool | None
    devices: str
    is_closed: bool = False
    """Whether its rows start and end with a bar."""
    is_finished: bool = False
    rows: list[Row] = field(default_factory=list)


def read_tables(lines: Sequence[str]) -> Findings:
    tables: list[_Table] = []
    devices: dict[str, str] = {}
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if table := _header(number, line, following, ", ".join(devices.values())):
            tables.append(table)
        elif tables and (row := _row(tables[-1], number, line)):
            tables[-1].rows.append(row)
        elif device := DEVICE.search(line):
            index = device[1] or device[2] or "0"
            devices = (devices if index != "0" else {}) | {index: printable(device[3])}
        elif tables and (build := BUILD.search(line)):  # It follows its table.
            tables[-1].is_finished = True
            for row in tables[-1].rows:
                row.cells = {"build_commit": build[1], "build_number": build[2]} | row.cells
    return Findings([row for table in tables for row in table.rows], list(_unread(tables)))


def _cells(line: str, separator: str) -> list[str]:
    if separator == "|" and '"|"' not in line:
        cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
        return [printable(cell.replace("\\|", "|")).strip("*`") for cell in cells]
    try:
        return list(map(printable, next(csv.reader([line], delimiter=separator), [])))
    except csv.Error:  # A line so long is no row.
        return []


def _tool(columns: Sequence[str]) -> Tool | None:
    names = set(columns)
    if {"test_name", "t_s_mean"} <= names or {"model", "test", "ttfr (ms)"} <= names:
        return "llama-benchy"
    if "avg_ts" in names or {"model", "test", "t/s"} <= names:
        return "llama-bench"
    return None


def _header(number: int, line: str, following: str, devices: str) -> _Table | None:
    if RATE_COLUMN.search(line):
        for separator in SEPARATORS:
            names = _cells(line.lower(), separator)
            columns = [name if "(" in name else name.replace(" ", "_") for name in names]
            if len(columns) > 2 and (tool := _tool(columns)):
                named = [name for name in columns if name]
                if twice := [name for name in named if named.count(name) > 1]:
                    raise BadRowError(number, f"two columns are called {twice[0]}. Keep one.")
                is_closed = line.strip()[0] == line.strip()[-1] == "|"
                return _Table(number, separator, columns, tool, devices, is_closed)
    if "|" in line and "--" in following and RULE.fullmatch(following):
        columns = _cells(line, "|")
        if len(columns) == len(_cells(following, "|")):  # Some log lines have bars too.
            return _Table(number, "|", columns, None, devices)
    return None


def _is_row(table: _Table, line: str, cells: Sequence[str]) -> bool:
    """Log lines have bars and commas too, and a spreadsheet pads titles to the table's width."""
    filled = sum(map(bool, cells))
    if filled > 2 and any(map(TEST_CELL.match, cells)):
        return True
    if table.is_closed:
        return filled > 0 and line.lstrip().startswith("|") and not table.is_finished
    if table.separator == "|" and DEVICE.search(line):
        return False
    return filled > len(table.columns) / 2 or (line.startswith('"') and filled > 2)


def _row(table: _Table, number: int, line: str) -> Row | None:
    if not table.tool or table.separator not in line or RULE.fullmatch(line):
        return None
    # Progress dots, or a log line with no end, can run into the start of a row.
    text = line[line.index("|") :] if table.is_closed else line
    cells, wanted = _cells(text, table.separator), len(table.columns)
    if not _is_row(table, line, cells):
        return None
    if len(cells) < len(_without_padding(table.columns)) or any(cells[wanted:]):
        raise BadRowError(
            number,
            f"this row has {len(cells)} cells and its header has {wanted}, as when a run is "
            "killed or a log line breaks in. Mend or remove the row.",
        )
    if table.is_closed and not line.rstrip().endswith("|"):
        raise BadRowError(number, "this row is cut short, as when a run is killed. Remove it.")
    named = {name: cell for name, cell in zip(table.columns, cells, strict=False) if name}
    return Row(table.tool, number, table.line, {"gpu_info": table.devices} | named)


def _without_padding(columns: list[str]) -> list[str]:
    return columns[: max(index for index, name in enumerate(columns) if name) + 1]


def _unread(tables: Sequence[_Table]) -> Iterator[str]:
    for table in tables:
        names = {name.lower() for name in table.columns}
        if table.tool:
            what = "" if table.rows else f"a {table.tool} table with a header and no rows"
        elif {"pp", "tg", "n_kv"} <= names:
            what = f"a llama-{'batched' if 'b' in names else 'sweep'}-bench table"
        else:
            what = f"a table of another kind ({', '.join(table.columns)[:60]})"
        if what:
            yield f"{what} at line {table.line}"
