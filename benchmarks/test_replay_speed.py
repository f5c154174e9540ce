import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import bench
from bench.servers.chat import Message, Request
from bench.servers.client import Client
from bench.servers.endpoint import Endpoint
from fake_server import FakeServer

TOKENS_IN_A_CHUNK = 3


@pytest.mark.parametrize("api", ["openai", "anthropic", "ollama"])
def test_the_client_s_time_for_a_token(benchmark, api):
    """An upper bound: the fake shares this process, and each chunk counts as one token."""
    chunks, request = 5000, (Message("user", "Go on."),)
    with FakeServer("ollama") as server, closing(Client(server.url, None, 60, print)) as client:
        endpoint = Endpoint(client, "coder", api)
        benchmark.pedantic(endpoint.chat, (Request(request, chunks * TOKENS_IN_A_CHUNK),), rounds=5)
    print(f"{benchmark.stats['median'] / chunks * 1000:.3f} ms for each token")
    assert benchmark.stats["median"] / chunks < 0.001


def test_reading_a_200_mb_log(benchmark):
    usage = {"input_tokens": 9, "cache_read_input_tokens": 40_000, "output_tokens": 3}
    with Path("session.jsonl").open("w") as log:
        while (size := log.tell()) < 200e6:
            reply = {"id": f"m{size}", "usage": usage, "content": [{"text": "word " * 200}]}
            log.write(json.dumps({"type": "assistant", "message": reply}) + "\n")
            log.write(json.dumps({"type": "user", "message": {"content": "line\n" * 500}}) + "\n")
    script = (
        "import pathlib, psutil; from bench.conversations.traces import read_trace\n"
        "held = psutil.Process().memory_info; before = held().rss\n"
        "found = read_trace(pathlib.Path('session.jsonl')); print(len(found), held().rss - before)"
    )
    output = benchmark.pedantic(
        subprocess.check_output, ([sys.executable, "-c", script],), rounds=3
    )
    requests, growth = map(int, output.split())
    print(f"{requests} requests, {growth / 2**20:.0f} MiB")
    assert (requests > 40_000, growth < 32 * 2**20) == (True, True)


@pytest.mark.parametrize(("ctx", "turns"), [("8k", 10), ("128k", 300)])
@pytest.mark.parametrize("interface", ["command", "Python"])
def test_a_replay_s_own_cost_on_a_server_that_takes_no_time(timed, command, interface, ctx, turns):
    with FakeServer("mlx_lm", slots=1) as server:
        if interface == "command":
            timed(
                1.5 + turns / 20,
                command,
                "replay",
                server.url,
                "--ctx",
                ctx,
                "--turns",
                turns,
                rounds=2,
            )
        else:
            timed(0.5 + turns / 20, bench.replay, server.url, ctx=ctx, turns=turns, rounds=2)
