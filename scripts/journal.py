"""Long checks as small steps whose results are kept, so that a stopped script can go on."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any


class OutOfTimeError(Exception):
    """No new step may start in this call."""


class Journal:
    def __init__(self, path: Path | None, start_steps_for_s: float = float("inf")) -> None:
        self._path, self._deadline = path, monotonic() + start_steps_for_s
        self.results = json.loads(path.read_bytes()) if path and path.exists() else {}

    def step(self, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.results:
            if monotonic() > self._deadline:
                raise OutOfTimeError
            print(name, file=sys.stderr, flush=True)
            self.results[name] = work(*arguments)
            if self._path:
                draft = self._path.with_suffix(".partial")
                draft.write_text(json.dumps(self.results, indent=1), encoding="utf-8")
                draft.replace(self._path)
        return self.results[name]
