"""A conversation in one context, with plain prefix reuse: no checkpoints, and nothing parked."""

from collections.abc import Sequence

import numpy as np

from bench.engine.messages import Answer, EngineError, Timing
from bench.engine.native.context import Context
from bench.engine.native.model import Tokens


class Slot:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._held: Tokens = np.empty(0, np.int32)

    def answer(self, messages: Sequence[tuple[str, str]], reply: str) -> Answer:
        context, tokenize = self._context, self._context.model.tokenize
        # Piece by piece, so that a reply comes back as the very tokens that it was.
        pieces = [text for role, said in messages for text in (f"\n\n{role}:\n", said) if text]
        prompt = np.concatenate([tokenize(text) for text in (*pieces, "\n\nassistant:\n")])
        whole = np.concatenate([context.model.opening(prompt), tokenize(reply)])
        if len(whole) > context.launch.ctx:
            raise EngineError("unsupported", f"{len(whole):,} tokens do not fit in the window")
        cached, step = self._reusable(whole[: len(prompt) - 1]), context.launch.batch_tokens
        prefill_s = sum(
            context.evaluate(whole[start : min(start + step, len(prompt))], start)
            for start in range(cached, len(prompt), step)
        )
        decode_s = sum(
            context.evaluate(whole[n : n + 1], n) for n in range(len(prompt), len(whole))
        )
        context.logits()
        self._held = whole
        return Answer(len(prompt), cached, prefill_s, Timing(len(whole) - len(prompt), decode_s))

    def _reusable(self, wanted: Tokens) -> int:
        length = min(len(wanted), len(self._held))
        differences = np.flatnonzero(wanted[:length] != self._held[:length])
        shared = int(differences[0]) if len(differences) else length
        if shared == len(self._held) or (shared and self._context.truncate(shared)):
            return shared
        self._context.clear()
        return 0
