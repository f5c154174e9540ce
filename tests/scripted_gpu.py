"""The real worker, with the speeds and free memory of a table in place of its own.

The table maps `cpu_moe` to [prefill tok/s, decode tok/s, free bytes], or to "oom" at depth.
"""

import json
import sys
from dataclasses import replace

from bench.engine.messages import EngineError
from bench.engine.native import __main__ as worker
from bench.engine.native.session import Session

table = json.loads(sys.argv[1])


def row(session):
    return table[str(session.context.launch.cpu_moe)]


def scripted(step, column):
    def take(session, *arguments):
        sample = step(session, *arguments)
        if row(session) != "oom":
            return replace(sample, seconds=sample.tokens / row(session)[column], kernel_s=0)
        if session._depth:
            raise EngineError("out_of_memory", "CUDA error: out of memory", certain=True)
        return sample

    return take


Session.prefill, Session.decode = scripted(Session.prefill, 0), scripted(Session.decode, 1)
Session.free_bytes = lambda session: {"RPC0": row(session)[2]}
worker.main()
