"""Answer the supervisor's requests until it goes away."""

import os
import pickle
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.engine.messages import CopyError, EngineError, NoScratchSpaceError
from bench.records.errors import BenchError


def _listen(requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        # The pipe closes even when the supervisor is killed, and this ends a step in progress.
        os._exit(0)


def _be_expendable() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the model.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_bytes(b"1000")


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the engine prints belongs in the log.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    _be_expendable()

    from bench.engine.native.session import Session

    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    session = Session()
    while True:
        step, arguments = requests.get()
        try:
            reply = getattr(session, step)(*arguments)
        except (BenchError, CopyError, EngineError, NoScratchSpaceError) as error:
            reply = error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    try:
        main()
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # A normal exit would wait for the listener's lock on stdin.
