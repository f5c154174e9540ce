"""An agent's turn: new prompt tokens, then a reply."""

NEW_TOKENS = 1000
REPLY_TOKENS = 300


def turn_seconds(prefill_tps: float, decode_tps: float) -> float:
    """With everything before the new tokens already in the cache."""
    return NEW_TOKENS / prefill_tps + REPLY_TOKENS / decode_tps
