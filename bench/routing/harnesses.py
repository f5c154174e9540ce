"""Point a harness's command at one route."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bench.records.profile import Profile, Route
from bench.routing.exports import EXPORTERS
from bench.routing.exports.bundle import Bundle

KNOWN = {"aider": "aider", "claude": "claude-code", "opencode": "opencode"}
KEY_VARIABLES = (
    "OPENAI_API_KEY",
    "AIDER_OPENAI_API_KEY",
    "AIDER_ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
)


def configured(
    command: Sequence[str], profile: Profile, role: str, route: Route, folder: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and the variables to add. Every harness gets the plain variables as well."""
    alone = replace(profile, roles={role: route}, resident_groups=((role,),))
    variables: dict[str, str] = {}
    arguments: list[str] = []
    for target in filter(None, ["env", KNOWN.get(Path(command[0]).stem.lower())]):
        bundle = Bundle(alone, folder / target, role)
        EXPORTERS[target](bundle)
        bundle.write()
        variables |= bundle.environment
        arguments += bundle.arguments
    if route.api_key_env:
        variables |= dict.fromkeys(KEY_VARIABLES, os.environ.get(route.api_key_env, ""))
    return [command[0], *arguments, *command[1:]], variables
