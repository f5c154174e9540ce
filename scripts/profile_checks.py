"""Check a profile against what its exported server and harness really do.

    uv run scripts/profile_checks.py [turns] [defaults] [--rounds 3]

It uses the llama-server that `bench` finds, which should be `build_llama_server.py`'s.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx

import bench
from bench.conversations.backends import Chat
from bench.conversations.corpus import Corpus
from bench.conversations.hosting import server_at
from bench.conversations.player import Player
from bench.conversations.script import Step
from bench.records import store
from bench.records.profile import Route
from bench.records.replay import Turn
from bench.records.settings import SweepSettings
from bench.records.turn import NEW_TOKENS, REPLY_TOKENS
from bench.records.workload import reference_text
from bench.routing.harnesses import configured
from bench.servers.local import server_program
from bench.servers.process import Guarded, clean_environment, free_port
from bench.trials.harnesses import UNATTENDED_AIDER
from bench.trials.outcome import tally
from bench.trials.proxy import Proxy
from bench.trials.recorder import Recorder
from bench.trials.workspace import Workspace
from bench.workflows.serving import reach
from install_peers import install
from prepare_models import prepare
from verdicts import Verdict, ratio_verdict, report

SOURCE = Path(bench.__file__).parent / "records"
# Each names something else, as a user's questions do.
QUESTIONS = (
    "In one sentence, what is spread_of for?",
    "In one sentence, what is format_bytes for?",
    "In one sentence, what is load_profile for?",
    "In one sentence, what is read_workload for?",
)
TOKENS_TO_SPARE = 96


def measured_route(model: Path, ctx: int) -> Route:
    shutil.rmtree("runs", ignore_errors=True)
    Path("bench.toml").write_text(f'results = "runs"\n[roles.coder]\nctx = {ctx}\n')
    bench.sweep(model, ctx=ctx, replay=False)
    return bench.load_profile().role("coder")


@contextmanager
def started(command: Sequence[object], port: int) -> Iterator[str]:
    url, words = f"http://127.0.0.1:{port}", list(map(str, command))
    with closing(Guarded(words, clean_environment(Path.cwd()), Path("server.log"))) as server:
        while server.wait(0.2) is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"{url}/health", trust_env=False).is_success:
                    break
        yield url


def exported_server() -> tuple[list[Path], int]:
    [export] = bench.export_profile("llama-server", port=(port := free_port()))
    return [export.folder / "bench-coder.sh"], port


def cold_and_warm_turn(url: str, ctx: int) -> list[Turn]:
    """Both end with the window full. The second keeps all but the last 1,000 tokens."""
    size, turns = ctx - REPLY_TOKENS - TOKENS_TO_SPARE, []
    cold = Step(size, REPLY_TOKENS, system_tokens=size - NEW_TOKENS)
    with (
        reach(SweepSettings(server=url), [], None, print) as [endpoint],
        closing(store.RunWriter(bench.runs()[0].folder)) as writer,
        server_at(endpoint, writer) as hosted,
    ):
        player = Player(Chat(hosted.backend, Corpus(reference_text())), "coder", turns.append)
        player.play([cold, replace(cold, kept_tokens=size - NEW_TOKENS)], 1)
    for turn in turns:
        print(turn.model_dump_json(exclude_none=True, exclude={"misses"}), flush=True)
    return turns


def check_turns(rounds: int) -> Iterator[Verdict]:
    for name in ("smollm2", "granite"):
        colds, warms = [], []
        for _ in range(rounds):
            route = measured_route(prepare(name), 4096)
            with started(*exported_server()) as url:
                cold, warm = cold_and_warm_turn(url, route.ctx)
            colds.append(route.figures.cold_turn_s / cold.total_s)
            warms.append(route.figures.warm_turn_s / warm.total_s)
        yield ratio_verdict(f"{name}, cold turn, predicted / replayed", colds, 0.15)
        yield ratio_verdict(f"{name}, warm turn, predicted / replayed", warms, 0.15)


def converse(url: str, route: Route, is_exported: bool) -> str:
    with tempfile.TemporaryDirectory() as work:
        workspace, recorder = Workspace(SOURCE, Path(work)), Recorder(Path(work), False)
        # Without a list of prices, aider would go online for one.
        (caches := workspace.home / ".aider" / "caches").mkdir(parents=True)
        (caches / "model_prices_and_context_window.json").write_text('{"none": {}}')
        recorder.begin("questions", route.served_as, route.ctx, is_new_server=True)
        with closing(Proxy(url, None, recorder.record)) as proxy:
            command = [str(install("aider")), *UNATTENDED_AIDER, "--chat-mode", "ask"]
            variables = {"OPENAI_API_BASE": f"{proxy.url}/v1", "OPENAI_API_KEY": "none"}
            variables["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
            if is_exported:
                command, variables = configured(command, replace(route, url=proxy.url), Path(work))
            else:
                command += ["--model", f"openai/{route.served_as}", "--no-show-model-warnings"]
            began = time.perf_counter()
            subprocess.run(
                command,
                input="\n".join(QUESTIONS) + "\n",
                cwd=workspace.clone,
                env=workspace.environment | variables,
                text=True,
                stdout=2,
                check=True,
            )
            wall_s = time.perf_counter() - began
        found = tally(responses := list(recorder.responses()))
    waited_s = sum(response.first_token_s or 0 for response in responses)
    return (
        f"{found['responses']} responses, {found['prompt_tokens']} prompt tokens, hit rate "
        f"{found['hit_rate']:.0%}, {waited_s:.0f} s before first tokens, "
        f"{found['reply_tokens']} reply tokens, {wall_s:.0f} s in all"
    )


def check_defaults() -> Iterator[Verdict]:
    route, port = measured_route(model := prepare("smollm2"), 8192), free_port()
    plain = [server_program("llama-server"), "-m", model, "--port", port, "-a", route.served_as]
    for is_exported, server in ((False, (plain, port)), (True, exported_server())):
        with started(*server) as url:
            name = "exported settings" if is_exported else "defaults"
            yield Verdict(f"aider and llama-server, {name}", converse(url, route, is_exported))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", default=["turns", "defaults"])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        checks = {"turns": check_turns(given.rounds), "defaults": check_defaults()}
        raise SystemExit(report(verdict for name in given.checks for verdict in checks[name]))
