"""Turn a response's bytes into a reply as they arrive: server-sent events, NDJSON or plain JSON."""

import json
from time import perf_counter

from bench.servers.chat import Reply
from bench.servers.protocols import Reader

MOST_UNPARSED_BYTES = 16 * 2**20
ERROR_CHARACTERS = 300


class ReplyReader:
    """Create it as the request is sent."""

    def __init__(self, read: Reader) -> None:
        self.reply, self.started = Reply(), perf_counter()
        self._read, self._line, self._unparsed = read, b"", bytearray()
        self._said = (0, 0, 0, 0)

    def feed(self, chunk: bytes) -> None:
        # Not splitlines(): a JSON string may hold Unicode's other line breaks.
        *lines, self._line = (self._line[:MOST_UNPARSED_BYTES] + chunk).split(b"\n")
        for line in lines:
            self._take(line)

    def end(self) -> Reply:
        self._take(self._line)
        self._take(bytes(self._unparsed))  # A plain response may span many lines.
        self.reply.total_s = perf_counter() - self.started
        return self.reply

    def _take(self, line: bytes) -> None:
        text, reply = line.removeprefix(b"data:").strip(), self.reply
        if text == b"[DONE]":
            reply.finished = True
        elif text and not text.startswith((b":", b"event:", b"id:", b"retry:")):
            try:
                event = json.loads(text.decode(errors="replace"))
                if event.get("error") or event.get("object") == "error":
                    reply.error = error_text(event)
                else:
                    reply.model = event.get("model") or reply.model
                    self._read(event, reply)
            except (ValueError, AttributeError, TypeError, KeyError):
                self._unparsed += text[: max(0, MOST_UNPARSED_BYTES - len(self._unparsed))]
            self._clock_tokens()

    def _clock_tokens(self) -> None:
        reply, calls = self.reply, self.reply.tool_calls
        said = (
            len(reply.text),
            len(reply.reasoning),
            len(calls),
            len(calls[-1].arguments) if calls else 0,
        )
        if said != self._said:
            self._said, reply.last_token_s = said, perf_counter() - self.started
            reply.first_token_s = reply.first_token_s or reply.last_token_s


def error_text(body: object) -> str:
    """The message in an error's JSON, however it is nested."""
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail") or json.dumps(body)
    printable = "".join(filter(str.isprintable, " ".join(str(body).split())))
    return printable[:ERROR_CHARACTERS]
