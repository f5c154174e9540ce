"""One small exporter for each program."""

from collections.abc import Callable

from bench.routing.exports import (
    aider,
    claude_code,
    litellm,
    llama_server,
    llama_swap,
    ollama,
    opencode,
    plain,
)
from bench.routing.exports.bundle import Bundle

EXPORTERS: dict[str, Callable[[Bundle], None]] = {
    "llama-server": llama_server.export,
    "ollama": ollama.export,
    "llama-swap": llama_swap.export,
    "litellm": litellm.export,
    "aider": aider.export,
    "claude-code": claude_code.export,
    "opencode": opencode.export,
    "env": plain.export_environment,
    "json": plain.export_json,
}
