import gc
import json
from contextlib import closing
from pathlib import Path
from statistics import median
from time import perf_counter

import httpx
import psutil
import pytest

from bench.trials.proxy import Proxy
from bench.trials.recorder import Recorder
from fake_server import FakeServer


@pytest.fixture
def route():
    """The URLs of a server that takes no time, and of the proxy before it."""
    recorder = Recorder(Path(), keep_prompts=False)
    recorder.begin("stage", "coder", 2**17, is_new_server=True)
    with (
        FakeServer("plain", slots=0) as server,
        closing(Proxy(server.url, None, recorder.record)) as proxy,
        httpx.Client(trust_env=False) as http,
    ):

        def first_token_s(through_proxy, text):
            said = [{"role": "system", "content": "Rules"}, {"role": "user", "content": text}]
            body = json.dumps({"model": "coder", "messages": said, "stream": True})
            url = f"{(proxy if through_proxy else server).url}/v1/chat/completions"
            started = perf_counter()
            with http.stream("POST", url, content=body) as response:
                times = [
                    perf_counter() - started for line in response.iter_lines() if "foo" in line
                ]
            server.requests.clear()
            server.counts.clear()
            return times[0]

        yield first_token_s


@pytest.mark.parametrize("tokens", [1000, 40_000])
def test_the_time_added_to_a_first_token(benchmark, route, tokens):
    added = []

    def pair():
        text = f"{len(added)}" + " word" * tokens
        added.append(-route(False, text) + route(True, text))

    benchmark.pedantic(pair, rounds=200)
    print(f"{1000 * median(added):.2f} ms")
    assert median(added) < 0.005


def test_memory_over_10_000_responses(benchmark, route):
    def held_after(count):
        for number in range(count):
            route(True, f"{count} {number}" + " word" * 1000)
        gc.collect()
        return psutil.Process().memory_info().rss

    settled = held_after(500)
    growth = benchmark.pedantic(held_after, (10_000,)) - settled
    print(f"{growth / 2**20:.1f} MiB")
    assert len(Path("responses.jsonl").read_bytes().splitlines()) >= 10_499
    assert growth < 2 * 2**20
