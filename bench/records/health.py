"""Whether a machine is fit for a run."""

from collections.abc import Sequence
from typing import Literal

from pydantic import computed_field

from bench.records.base import Record

Verdict = Literal["pass", "warn", "fail"]
MODEL_CHECKS = ("offload", "output", "speed", "full window")


class Check(Record):
    name: str
    verdict: Verdict | Literal["not_checked"]
    detail: str
    remedy: str | None = None


def overall(checks: Sequence[Check]) -> Verdict:
    verdicts = {check.verdict for check in checks}
    return "fail" if "fail" in verdicts else "warn" if "warn" in verdicts else "pass"


class Smoke(Record):
    """How a model answered the smoke questions."""

    model: str
    server: str
    passed: int
    total: int
    calls_tools: bool


class Stretch(Record):
    """A part of a soak."""

    decode_tps: float
    prefill_tps: float
    clock_mhz: float | None
    temperature_c: int | None


class Soak(Record):
    seconds: float
    first: Stretch
    steady: Stretch


class WatchedCommand(Record):
    exit_code: int
    seconds: float
    checks: tuple[Check, ...]
    """Of the machine, while the command ran."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def healthy(self) -> bool:
        return overall(self.checks) != "fail"


class Qualification(Record):
    checks: tuple[Check, ...]
    run_id: str | None = None
    """The run that holds the telemetry, if a model was loaded or a command run."""
    soak: Soak | None = None
    command: WatchedCommand | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        return overall(self.checks)
