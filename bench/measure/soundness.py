"""Judge a real model's loss on the reference text: fast and wrong is no result."""

import math

# Guessing scores ln(vocabulary), and broken arithmetic scores about that or worse.
CHANCE_SHARE = 0.9
MOST_RISE_AT_DEPTH = 2.5


def why_unsound(loss: float, empty_loss: float, vocabulary: int) -> str | None:
    chance = math.log(vocabulary)
    if not loss < CHANCE_SHARE * chance:
        return f"a loss of {loss:.1f} on the reference text is no better than chance ({chance:.1f})"
    if loss > empty_loss + MOST_RISE_AT_DEPTH:
        return f"the loss rose from {empty_loss:.1f} with an empty context to {loss:.1f}"
    return None
