"""The real worker, which logs the size of each batch."""

import os

from bench.engine.native import __main__ as worker
from bench.engine.native.context import Context

evaluate = Context.evaluate


def counted(context, tokens, position):
    os.write(2, f"evaluated {len(tokens)}\n".encode())
    return evaluate(context, tokens, position)


Context.evaluate = counted
worker.main()
