"""Five small questions: can the model follow an instruction, write JSON, and call a tool?"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bench.servers.chat import Reply, Tool


def _taking(name: str, kind: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


TOOLS = (
    Tool("read_file", "Return the text of a file in the project.", _taking("path", "string")),
    Tool(
        "run_tests",
        "Run the project's tests, with a number of workers.",
        _taking("workers", "integer"),
    ),
)


@dataclass(frozen=True)
class Question:
    name: str
    text: str
    is_right: Callable[[Reply], bool]
    tools: tuple[Tool, ...] = ()


def _said(reply: Reply) -> str:
    return reply.text.rpartition("</think>")[2].strip()


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return json.loads(re.sub(r"^```(json)?|```$", "", text))
    return None


def _says(expected: str) -> Callable[[Reply], bool]:
    return lambda reply: _said(reply).strip(".`*\"'") == expected


def _calls(name: str, **arguments: object) -> Callable[[Reply], bool]:
    return lambda reply: (
        [(c.name, _parsed(c.arguments)) for c in reply.tool_calls] == [(name, arguments)]
    )


QUESTIONS = (
    Question("one word", "Reply with the single word READY, and nothing else.", _says("READY")),
    Question(
        "a rename",
        "In the line `total = price * count`, rename count to n. Reply with the new line only.",
        lambda reply: "total = price * n" in _said(reply) and "count" not in _said(reply),
    ),
    Question(
        "JSON",
        'Reply with only a JSON object with "name" set to "parser" and "lines" to the number 12.',
        lambda reply: _parsed(_said(reply)) == {"name": "parser", "lines": 12},
    ),
    Question(
        "a tool call", "Read the file setup.cfg.", _calls("read_file", path="setup.cfg"), TOOLS
    ),
    Question(
        "the right tool", "Run the tests with 3 workers.", _calls("run_tests", workers=3), TOOLS
    ),
)
