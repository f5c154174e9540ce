"""The artifacts decide, never the exit code."""

from collections.abc import Sequence
from typing import Any

from bench.records.replay import CacheSummary, ResponseTimes
from bench.records.trial import Graded, Outcome, Response
from bench.trials.recorder import TRUNCATED, WRONG_MODEL


def judge(
    responses: Sequence[Response], checks: Sequence[Graded], has_changed: bool, hit_cap: bool
) -> tuple[Outcome, str | None]:
    for response in responses:
        if (response.cause or "").startswith(WRONG_MODEL):
            return "infrastructure", response.cause
    failed = [check for check in checks if not check.passed]
    if has_changed and not failed and any(response.status == "ok" for response in responses):
        return "passed", None
    # An outage or an overflow counts if it ended a stage, and not if the harness got past it.
    endings = {r.stage: r for r in responses if r.status != "timed_out"}.values()
    for last in endings:
        if last.status == "crashed":
            return "infrastructure", last.cause
    if hit_cap:
        return "timed_out", "it reached the time cap"
    if responses and not endings:
        return "timed_out", "the harness gave up waiting for every reply"
    unseen = (response for response in responses if response.cause == TRUNCATED)
    for response in (*unseen, *(endings if has_changed else responses)):
        if response.status == "unsupported" or response.filled_window:
            return "context_overflow", response.cause or "the window ran out during a reply"
    if not responses:
        return "empty", "the harness made no request"
    if not has_changed or not failed:
        return "empty", "nothing was changed" if not has_changed else "no request was answered"
    return "failed", f"{failed[0].name}: {failed[0].detail}"


def tally(responses: Sequence[Response]) -> dict[str, Any]:
    """Fields of an attempt."""
    answered = [response for response in responses if response.status == "ok"]
    # A retry finds its own first try in the cache, which is no credit to the server.
    summary = CacheSummary.of("", [response for response in answered if not response.retry])

    def total(field: str) -> int | None:
        counts = [getattr(response, field) for response in answered]
        return sum(counts) if counts and None not in counts else None

    return {
        "responses": len(answered),
        "retries": sum(response.retry for response in responses),
        "tool_calls": sum(response.tool_calls for response in answered),
        "compactions": sum(miss.cause == "compaction" for r in answered for miss in r.misses),
        "hit_rate": summary.hit_rate,
        "misses": summary.misses,
        "response": ResponseTimes.of([response.total_s or 0 for response in answered]),
    } | {field: total(field) for field in ("prompt_tokens", "cached_tokens", "reply_tokens")}
