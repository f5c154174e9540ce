"""The real llama-server and Ollama."""

import hashlib
import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import bench
from bench.records.launch import Launch
from bench.servers import llama_server as llama_server_words
from bench.servers.local import LocalServer
from bench.servers.serving import Serving
from bench.workflows import survey
from test_replay import CAUSES, causes

SMALL = {"ctx": 768, "turns": 3, "threads": 2}


def computed_by_its_log(run):
    [log] = (run.folder / "logs").iterdir()
    return list(map(int, re.findall(r"prompt eval time.*/ +(\d+) tokens", log.read_text())))


def times_of(folder):
    return {p: (p.stat().st_mtime_ns, p.stat().st_ctime_ns) for p in Path(folder).rglob("*")}


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_llama_server_s_counts_equal_its_log_s_turn_by_turn(llama_server, smollm2, api):
    before = psutil.Process().children()
    run = bench.replay(smollm2, server="llama-server", api=api, **SMALL)
    assert [t.prompt_tokens - t.cached_tokens for t in run.turns] == computed_by_its_log(run)[-3:]
    assert {turn.cached_source for turn in run.turns} == {"server"}
    assert (run.hit_rate > 0.5, causes(run)) == (True, [])
    assert psutil.Process().children() == before


def test_each_event_is_named_on_llama_server(llama_server, monkeypatch):
    monkeypatch.setattr("bench.workflows.serving.parking_bytes", lambda free: 0)
    run = bench.replay(
        "standin:tiny-dense", server="llama-server", ctx="2k", events="all", threads=1
    )
    assert causes(run) == [[cause] for cause in CAUSES.values()]


def test_with_ram_to_park_prompts_in_a_side_request_costs_nothing(llama_server):
    options = {"ctx": "2k", "turns": 3, "events": "side-request", "threads": 1}
    assert causes(bench.replay("standin:tiny-dense", server="llama-server", **options)) == []


def test_a_hybrid_shows_its_real_misses(llama_server):
    options = {"ctx": "2k", "turns": 8, "events": "edit", "threads": 1}
    run = bench.replay("standin:tiny-qwen3next", server="llama-server", **options)
    assert [t.prompt_tokens - t.cached_tokens for t in run.turns] == computed_by_its_log(run)[-8:]
    [edited] = [turn for turn in run.turns if turn.misses]
    assert edited.cached_tokens <= edited.ideal_cached_tokens
    assert edited.misses[0].cause == "edit mid-history"


def test_a_sweep_through_llama_server_has_memory_and_a_cold_start(llama_server, sweep):
    run = sweep("standin:tiny-moe", server="llama-server", ctx="1k,2k", kv="q8_0", replay=True)
    assert [(p.depth, p.status, p.server_ctx) for p in run.points] == [
        (d, "ok", 2048) for d in (0, 512, 1536)
    ]
    deepest = run.points[-1]
    assert (deepest.server, deepest.kv_type) == ("llama-server", "q8_0")
    assert (
        min(deepest.ram_bytes, deepest.cold_start_s, deepest.decode_tps, run.replays[0].hit_rate)
        > 0
    )
    assert sweep(resume=True).points == run.points


def test_a_server_at_a_url_is_left_running_and_must_serve_the_model_named(llama_server, tiny_file):
    serving = Serving("tiny", Launch(ctx=2048), tiny_file)
    with closing(LocalServer("llama-server", serving, Path("server.log"), 60, print)) as server:
        url = server.start(None).client.url
        assert bench.replay(server=f"{url}/v1/messages", turns=2).settings.ctx == (2048,)
        [wrong] = bench.replay(server=url, model="coder").turns
        [clamped] = bench.replay(server=url, ctx="8k").turns
        assert server.process.wait(0) is None
    assert (wrong.cause, clamped.status) == ("tiny answered, not coder", "unsupported")


def test_the_last_layers_experts_are_named_in_words_that_llama_server_takes(
    llama_server, tiny_file
):
    launch = Launch(ctx=512, cpu_moe=1, cpu_moe_from="last", streaming=True)
    serving = Serving("a $name", launch, tiny_file, layers=2)
    assert llama_server_words.flags(serving, None)["override-tensor"].startswith("blk[.](1)[.]ffn_")
    with closing(LocalServer("llama-server", serving, Path("server.log"), 60, print)) as server:
        assert server.start(None).window() == 512


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_killing_bench_leaves_no_server(llama_server):
    words = [
        "replay",
        "standin:tiny-dense",
        "--server",
        "llama-server",
        "--ctx",
        "2k",
        "--events",
        "swap",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "bench", *words], stderr=subprocess.PIPE
    ) as process:
        assert any(b"turn 1" in line for line in process.stderr)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    alive = psutil.wait_procs(family, timeout=10)[1]
    assert (len(family), [p for p in alive if p.status() != psutil.STATUS_ZOMBIE]) == (2, [])


def test_ollama_s_hits_are_inferred_and_the_model_s_file_is_untouched(ollama, smollm2):
    before = times_of(smollm2.parent)
    run = bench.replay(smollm2, server="ollama", **SMALL | {"turns": 4, "ctx": 1024}, events="swap")
    assert (run.replays[0].cached_source, causes(run)) == ("inferred", [["model swap"]])
    assert [turn.cached_tokens > 300 for turn in run.turns] == [False, True, True, False]
    assert times_of(smollm2.parent) == before


def test_a_tag_that_our_engine_refuses_goes_through_ollama_whose_store_is_untouched(
    ollama, smollm2, sweep, monkeypatch
):
    def layer(kind, content):
        digest = hashlib.sha256(content).hexdigest()
        Path(f"OLLAMA_MODELS/blobs/sha256-{digest}").write_bytes(content)
        return {
            "mediaType": f"application/vnd.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(content),
        }

    manifest = Path("OLLAMA_MODELS/manifests/registry.ollama.ai/library/smol/135m")
    for folder in (manifest.parent, Path("OLLAMA_MODELS/blobs")):
        folder.mkdir(parents=True)
    config = layer("docker.container.image.v1+json", b'{"model_format": "gguf"}')
    layers = [layer("ollama.image.model", smollm2.read_bytes())]
    manifest.write_text(json.dumps({"schemaVersion": 2, "config": config, "layers": layers}))
    before = times_of("OLLAMA_MODELS")
    monkeypatch.setattr(survey, "_is_loadable", lambda found, inspector: False)
    run = sweep("smol:135m", ctx="1k", depth=0, threads=2)
    [point] = json.loads(run.model_dump_json())["points"]
    assert (point["status"], point["server"], point["gpu_layers"]) == ("ok", "ollama", None)
    assert point["server_ctx"] == 1024
    assert times_of("OLLAMA_MODELS") == before
