"""Real llama-server, Ollama, aider and LiteLLM take a real profile's exports, unedited."""

import json
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

import bench
from bench.records.profile import ROLE_WINDOWS
from bench.servers.process import Guarded, clean_environment, free_port
from gguf_files import rewrite

QUIET_AIDER = (
    "--yes-always --no-git --no-check-update --no-analytics --no-show-release-notes --no-pretty"
)
HELLO = {"messages": [{"role": "user", "content": "Say hi."}], "max_tokens": 4}


@pytest.fixture
def profile(smollm2, sweep, request):
    """SmolLM2 in every role, from a folder whose name no format likes."""
    folder, ctx = Path("it's $HOME; #1"), getattr(request, "param", 1280)
    folder.mkdir()
    (folder / "smol.gguf").symlink_to(smollm2)
    with Path("bench.toml").open("a") as config:
        config.writelines(f"[roles.{role}]\nctx = {ctx}\n" for role in ROLE_WINDOWS)
    sweep(folder / "smol.gguf", ctx=ctx, depth="full", threads=2, kv="q8_0", ubatch=256)
    return bench.load_profile()


@pytest.fixture
def start(tmp_path):
    """Run a server with a clean environment until the test ends. Returns a client for it."""
    with ExitStack() as stack:

        def run(command, port, route, **variables):
            log, environment = tmp_path / f"{port}.log", clean_environment(tmp_path) | variables
            process = stack.enter_context(
                closing(Guarded(list(map(str, command)), environment, log))
            )
            http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
            deadline = time.monotonic() + 120
            while process.wait(0.1) is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if http.get(route).is_success:
                        return stack.enter_context(closing(http))
            pytest.fail(log.read_text())

        yield run


def ask_aider(aider, folder):
    command = [aider, "--config", folder / ".aider.conf.yml", *QUIET_AIDER.split()]
    command += ["--chat-mode", "ask", "--message", "Say hi."]
    done = subprocess.run(
        command, env=clean_environment(Path.cwd()), capture_output=True, text=True, timeout=300
    )
    assert re.search(r"Tokens: \S+ sent, [1-9]", done.stdout), done.stdout + done.stderr
    assert not re.search("(?i)warning|error loading", done.stdout.partition("Tokens:")[0][:400])


def test_llama_server_s_script_serves_the_launch_to_aider_and_litellm(
    profile, start, llama_server, aider, litellm
):
    port, front = free_port(), free_port()
    server, harness, proxy = bench.export_profile("llama-server,aider,litellm", port=port)
    http = start([server.folder / "bench-coder.sh"], port, "/health")
    props = http.get("/props").json()
    assert (props["default_generation_settings"]["n_ctx"], props["total_slots"]) == (1280, 1)
    ask_aider(aider, harness.folder)
    command = [
        litellm,
        "--config",
        proxy.folder / "config.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        front,
    ]
    key, offline = f"sk-{secrets.token_hex(32)}", {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    through = start(command, front, "/health/liveliness", LITELLM_MASTER_KEY=key, **offline)
    through.headers["authorization"] = f"Bearer {key}"
    answer = through.post("/v1/chat/completions", json=HELLO | {"model": "reviewer"}).json()
    assert 0 < answer["usage"]["completion_tokens"] <= 4


def test_the_router_loads_the_presets(profile, start, llama_server):
    [export] = bench.export_profile("llama-server", port=(port := free_port()))
    http = start([export.folder / "router.sh"], port, "/health")
    assert http.post("/v1/chat/completions", json=HELLO | {"model": "bench-coder"}).is_success
    assert (
        http.get("/props?model=bench-coder").json()["default_generation_settings"]["n_ctx"] == 1280
    )
    [words] = [
        m["status"]["args"] for m in http.get("/models").json()["data"] if m["id"] == "bench-coder"
    ]
    asked = {
        "--cache-type-k": "q8_0",
        "--ubatch-size": "256",
        "--n-gpu-layers": "0",
        "--device": "none",
    }
    assert {flag: words[words.index(flag) + 1] for flag in asked} == asked


def test_ollama_serves_the_modelfile_to_aider(profile, start, ollama, aider, tmp_path):
    server, harness = bench.export_profile("ollama,aider", port=(port := free_port()))
    http = start([server.folder / "serve.sh"], port, "/api/version", OLLAMA_NO_CLOUD="1")
    subprocess.run(
        [server.folder / "create.sh"],
        env=clean_environment(tmp_path),
        check=True,
        capture_output=True,
    )
    ask_aider(aider, harness.folder)
    assert http.post("/v1/chat/completions", json=HELLO | {"model": "bench-coder"}).is_success
    [loaded] = http.get("/api/ps").json()["models"]
    assert (loaded["context_length"], loaded["size_vram"]) == (1280, 0)
    log = (tmp_path / f"{port}.log").read_text()
    assert log.count("starting runner") - log.count("--ollama-engine") == 1  # It never reloaded.
    assert re.search(r"BatchSize:256.*KvCacheType:q8_0", log)


def test_profile_run_starts_the_server_configures_the_command_and_cleans_up(
    profile, llama_server, cli
):
    script = (
        "import httpx, json, os, sys; e = os.environ\n"
        f"body = {HELLO!r} | {{'model': e['OPENAI_MODEL']}}\n"
        "r = httpx.post(e['OPENAI_BASE_URL'] + '/chat/completions', json=body, trust_env=False)\n"
        "json.dump([r.json()['model'], e['BENCH_CTX'], e['OPENAI_API_KEY']], open('seen', 'w'))\n"
        "sys.exit(5)"
    )
    before = psutil.Process().children()
    assert cli("profile", "run", "worker", "--", sys.executable, "-c", script).exit_code == 5
    assert json.loads(Path("seen").read_text()) == ["bench-coder", "1280", "none"]
    assert psutil.Process().children() == before


def test_qualify_tells_a_weak_model_from_a_broken_server_and_can_update(profile, llama_server, cli):
    found = json.loads(cli("qualify", "--profile", "--update", "--json").stdout)
    verdicts = {c["name"].removeprefix("bench-coder: "): c["verdict"] for c in found["checks"]}
    assert {
        verdicts[name] for name in ("profile", "fit", "server", "window", "speed", "cache")
    } == {"pass"}
    assert (verdicts["tools"], verdicts["smoke"], found["verdict"]) == ("warn", "warn", "warn")
    updated = bench.load_profile().role("reviewer")
    assert (updated.figures.source.split()[0], updated.status, updated.tool_calls) == (
        "llama-server",
        "unproven",
        False,
    )
    assert min(updated.figures.cold_start_s, updated.figures.hit_rate) > 0
    assert updated.launch == profile.role("reviewer").launch
    assert (
        bench.build_profile().profile.role("coder").figures.decode_tps == updated.figures.decode_tps
    )


def test_a_profile_knows_a_changed_file_driver_engine_or_machine(profile, tiny_file, cli):
    path = bench.build_profile().path
    text = path.read_text()

    def complaints(old="", new=""):
        path.write_text(text.replace(old, new))
        return [
            (c.verdict, c.detail) for c in bench.qualify_profile().checks if c.name == "profile"
        ]

    Path("it's $HOME; #1/smol.gguf").unlink()
    rewrite(tiny_file, Path("it's $HOME; #1/smol.gguf"))
    driver, engine, file = complaints('engine = "llama', 'gpu_driver = "1.0"\nengine = "other')
    assert ("driver was 1.0" in driver[1], "engine was other" in engine[1]) == (True, True)
    assert (file[0], "has changed" in file[1]) == ("fail", True)
    assert "another machine" in complaints('machine_id = "', 'machine_id = "x')[0][1]
    assert "Stale: it was measured on another machine" in cli("profile", "show").stdout


@pytest.mark.parametrize(
    ("fault", "failures"),
    [(None, {}), ("plateau", {"window": "truncated"}), (500, {"server": "500"})],
)
def test_a_role_on_a_running_server_is_checked_there(fake_server, fault, failures):
    def script(body):
        asked = body["messages"][-1]["content"]
        answers = {
            "READY": "READY.",
            "rename": "total = price * n",
            "JSON": '{"name": "parser", "lines": 12}',
        }
        return next(
            (text for key, text in answers.items() if key in asked and len(asked) < 100),
            " foo" * 65,
        )

    server = fake_server("plain", script=script, token_s=1e-4)
    Path("bench.toml").write_text('results = "runs"\n[roles.coder]\nctx = "4k"')
    bench.sweep(server=server.url, ctx="4k", samples=2)
    server.fault = fault
    checks = {c.name.removeprefix("coder: "): c for c in bench.qualify_profile(update=True).checks}
    failed = {name: check.detail for name, check in checks.items() if check.verdict == "fail"}
    assert failed.keys() == failures.keys()
    assert all(failures[name] in detail for name, detail in failed.items())
    assert checks["smoke"].detail.startswith("the server failed" if fault == 500 else "3 of 5")


@pytest.mark.parametrize("profile", [1792], indirect=True)
def test_a_trial_of_real_aider_has_the_real_server_s_counts(profile, llama_server, aider):
    options = ["--map-tokens", "0", "--no-auto-commits", "--no-auto-lint"]
    run = bench.trial("bugfix", harness_arguments=options, yes=True)
    [attempt], [log] = run.attempts, (run.folder / "logs").iterdir()
    # The first request is a greeting of our own.
    computed, generated = (
        sum(map(int, re.findall(rf"{kind} time.*/ +(\d+) tokens", log.read_text())[1:]))
        for kind in ("prompt eval", "  eval")
    )
    assert attempt.outcome in ("failed", "empty")
    assert min(computed, attempt.ram_bytes) > 0
    assert (attempt.prompt_tokens - attempt.cached_tokens, attempt.reply_tokens) == (
        computed,
        generated,
    )
