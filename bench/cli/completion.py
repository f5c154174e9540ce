"""Shell completion, from what each parameter's help already shows."""

import re

import click
from click.shell_completion import CompletionItem

PATHS = re.compile(r"MODELS?|FILE|PATH|RUN|TASK|PROFILE|BEFORE|AFTER")
CHOICE = re.compile(r"(?<![\w/-])[a-z][a-z0-9-]*(?=\||$)")


class _Suggesting(click.types.StringParamType):
    """Values are checked by the workflows, which Python callers reach too."""

    def __init__(self, metavar: str) -> None:
        self._metavar = metavar

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from bench.records.profile import ROLE_WINDOWS

        if PATHS.search(self._metavar):
            return [CompletionItem(incomplete, type="file")]
        words = ROLE_WINDOWS if self._metavar == "ROLE" else CHOICE.findall(self._metavar)
        return [CompletionItem(word) for word in words if word.startswith(incomplete)]


def add_suggestions(command: click.Command) -> None:
    for param in command.params:
        if param.type is click.STRING:
            param.type = _Suggesting(param.metavar or (param.name or "").upper())
    for child in getattr(command, "commands", {}).values():
        add_suggestions(child)
