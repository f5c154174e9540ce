"""Text of any length, from the workload's own lines."""

import random
import secrets

LINES_IN_A_PASSAGE = 3
LEAST_TOKENS = 8


class Corpus:
    """Shuffled passages, so that any stretch has about as many tokens for its length."""

    def __init__(self, text: str) -> None:
        lines = [line for line in text.splitlines(keepends=True) if line.strip()]
        starts = range(0, len(lines), LINES_IN_A_PASSAGE)
        self._passages = ["".join(lines[n : n + LINES_IN_A_PASSAGE]) for n in starts]
        self._random = random.Random(0)
        self.characters_per_token = 3.0
        """Learned from the replies, since no tokenizer of ours is the server's."""

    def text(self, tokens: float) -> str:
        wanted = round(max(LEAST_TOKENS, tokens) * self.characters_per_token)
        parts, length = [], 0
        while length < wanted:
            parts.append(self._random.choice(self._passages))
            length += len(parts[-1])
        # Templates trim their messages, which must not make a reply differ from itself.
        return "".join(parts)[:wanted].strip()

    def fresh_text(self, tokens: float) -> str:
        """Its very first tokens are in no cache, not even from an earlier run."""
        return f"{secrets.token_hex(4)}\n{self.text(tokens - LEAST_TOKENS)}"
