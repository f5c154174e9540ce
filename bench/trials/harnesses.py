"""The command line that makes each harness do one stage, unattended."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.records.errors import InfrastructureError, InputError
from bench.records.trial import TrialSettings
from bench.servers.process import find_program
from bench.trials.grading import fill_in
from bench.trials.task import Stage, split_command

INSTALL = {
    "aider": ("aider", "uv tool install --python 3.12 aider-chat"),
    "claude-code": ("claude", "npm install -g @anthropic-ai/claude-code"),
}
KEY = re.compile(r"(api[-_]key|(auth|access)[-_]token)[= ](?!none\b)|\bsk-[\w-]{16}", re.I)
UNATTENDED_AIDER = (
    "--yes-always", "--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-pretty",
    "--no-gitignore", "--no-detect-urls", "--no-fancy-input", "--disable-playwright",
)  # fmt: skip
# It refuses to skip its permissions altogether for root, so the tools are allowed by name.
UNATTENDED_CLAUDE = (
    "--print", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits",
    "--allowedTools", "Bash,Edit,Write,Read,Glob,Grep",
)  # fmt: skip


@dataclass(frozen=True)
class Harness:
    name: str
    words: tuple[str, ...]

    @classmethod
    def find(cls, settings: TrialSettings) -> "Harness":
        if KEY.search(" ".join([settings.harness, *settings.harness_arguments])):
            raise InputError(
                "A harness's command is stored, so it may hold no key. Use bench's --api-key-env."
            )
        if (name := settings.harness.lower()) in INSTALL:
            program, install = INSTALL[name]
            if not (path := find_program(program)):
                raise InfrastructureError(f"{program} is not installed. Run `{install}`.")
            return cls(name, (path, *settings.harness_arguments))
        try:
            program, *arguments = split_command(settings.harness)
        except ValueError:
            raise InputError(
                "--harness is aider, claude-code or a command. Check its quotes."
            ) from None
        if not (path := shutil.which(program)):
            raise InputError(f"--harness: {program} is not a program on PATH. Give its path.")
        # It will run in the clone, where a relative path would not reach.
        return cls("command", (str(Path(path).absolute()), *arguments, *settings.harness_arguments))

    def command(self, stage: Stage, prompt_file: Path) -> list[str]:
        """The prompt is on its stdin as well."""
        program, *own = fill_in(self.words, {"prompt_file": str(prompt_file)})
        if self.name == "aider":
            files = [f"--file={name}" for name in stage.files]
            return [program, *UNATTENDED_AIDER, "--message-file", str(prompt_file), *files, *own]
        return [program, *(UNATTENDED_CLAUDE if self.name == "claude-code" else ()), *own]
