"""The real engine throughout. Where a verdict hangs on speed, its samples take scripted times."""

import json
import shutil
import sys
from pathlib import Path

import pynvml
import pytest

import bench
import fake_nvml
from bench.engine import supervisor
from bench.health import idle
from bench.machine import sampler
from bench.machine.troubles import Trouble
from gguf_files import rewrite
from judged_runs import changes, point, run, verdicts

TINY = "standin:tiny-dense"
QUICK = {"ctx": "1k", "depth": 0}


@pytest.fixture(autouse=True)
def short_rest(monkeypatch):
    monkeypatch.setattr(idle, "WATCH_S", 0.1)


@pytest.fixture
def pace(monkeypatch):
    def set_to(prefill=1000, decode=700):
        script = str(Path(__file__).with_name("scripted_gpu.py"))
        table = json.dumps({"0": [prefill, decode, 0]})
        monkeypatch.setattr(supervisor, "WORKER_COMMAND", [sys.executable, script, table])

    set_to()
    return set_to


@pytest.fixture
def pinned(sweep, pace):
    """A baseline of one point, in its run's one process."""
    return bench.save_baseline("old", sweep(TINY, **QUICK), processes=1)


def test_a_baseline_holds_fresh_processes_and_outlives_its_run(cli, sweep, pace):
    source = sweep(TINY, ctx="1k", kv="q8_0", replay=True)
    saved = json.loads(cli("baseline", "save", "v1.0", "--processes", 3, "--json").stdout)
    logs = [point["log"] for point in saved["run"]["points"]]
    assert (len(logs), len(set(logs)), saved["processes"]) == (6, 3, 3)
    assert bench.runs() == [source]
    shutil.rmtree(source.folder)
    assert len(bench.load("v1.0")) == 6
    assert "v1.0" in cli("baseline", "list").stdout
    assert "700 ±0.0%" in cli("baseline", "show", "v1.0").stdout

    Path("bench.toml").write_text('results = "runs"\n[sweep]\nkv = "f16"\nctx = "2k"\n')
    result = cli("check", "--json")
    document, [made] = json.loads(result.stdout), bench.runs()
    assert (result.exit_code, document["verdict"], document["changes"]) == (0, "unchanged", [])
    assert [point.key for point in made.points] == [point.key for point in source.points]
    stored = bench.load_comparison()
    assert stored.model_dump(mode="json") == document
    assert verdicts(stored).keys() == {"prefill", "decode", "ram", "loss", "hit_rate"}
    assert "unchanged" in cli("runs").stdout
    assert cli("runs", "latest").stdout.startswith("Unchanged")
    assert (cli("baseline", "remove", "v1.0").exit_code, bench.baselines()) == (0, [])


def test_a_slower_driver_fails_the_check_and_is_named(cli, sweep, pace, monkeypatch):
    fake_nvml.install(monkeypatch, fake_nvml.rtx5070(load=0))
    source = sweep(TINY, **QUICK)
    bench.save_baseline("old", processes=3)
    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: "590.1")
    pace(decode=500)
    result, found = cli("check", "old", "--markdown"), bench.load_comparison()
    assert (result.exit_code, changes(found)) == (1, {"driver": ("580.65", "590.1")})
    assert (verdicts(found)["prefill"], verdicts(found)["decode"]) == ("unchanged", "regressed")
    assert "decode -28.6%" in result.stdout
    assert len({point.log for point in bench.runs("latest")[0].points}) == 3

    with pytest.raises(bench.InputError, match=r"have changed: driver\. Sweep again"):
        bench.save_baseline("old", source, replace=True)
    assert [baseline.processes for baseline in bench.baselines()] == [3]


def test_a_model_that_is_as_fast_and_wrong_has_regressed(sweep, pace, tiny_file):
    bench.save_baseline("old", sweep(tiny_file, **QUICK), processes=1)
    louder = lambda name, data: data * 8 if name == "output_norm.weight" else data  # noqa: E731
    rewrite(tiny_file, Path("new.gguf"), change=louder).replace(tiny_file)
    found = bench.check()
    assert (verdicts(found)["loss"], verdicts(found)["decode"]) == ("regressed", "unchanged")
    assert list(changes(found)) == ["model file"]


def test_a_point_that_no_longer_runs_has_regressed(pinned, inject):
    inject("abort", "decode")
    [figure] = bench.check().points[0].figures
    assert figure.verdict == "regressed"
    assert figure.reason.startswith("no longer runs: crashed")
    with pytest.raises(bench.InputError, match=r"No baseline was saved.*crashed"):
        bench.save_baseline("new", "old")
    assert [folder.name for folder in pinned.run.folder.parent.iterdir()] == ["old"]


def test_memory_that_another_program_holds_is_no_regression(pinned, ram, monkeypatch):
    ram(2**20)
    assert bench.check().verdict == "regressed"
    monkeypatch.setattr(idle, "host_memory", lambda: (2**34, 2**20))
    found = bench.check()
    assert (found.verdict, "does_not_fit" in found.reasons[0]) == ("inconclusive", True)


def test_a_hot_machine_is_inconclusive_and_is_not_measured(cli, pinned, monkeypatch):
    fake_nvml.install(monkeypatch, fake_nvml.rtx5070(load=0, events=0x20, temperature=91))
    result = cli("check")
    assert (result.exit_code, bench.runs("latest")[0].points) == (3, ())
    assert "nothing was measured: thermal slowdown" in result.stdout
    assert bench.check(allow_flag="throttled").verdict == "unchanged"


def test_a_neighbour_during_the_samples_is_inconclusive(pinned, pace, monkeypatch):
    busy = Trouble("competing load", "load", "contended", "other processes use 2 cores", "")
    monkeypatch.setattr(sampler, "find_troubles", lambda span: [busy])
    pace(decode=300)
    found = bench.check()
    assert (found.verdict, "use 2 cores" in found.reasons[0]) == ("inconclusive", True)
    with pytest.raises(bench.InputError, match=r"on repeating.*--allow-flag contended"):
        bench.save_baseline("new", "old", processes=2)


def test_a_flag_is_allowed_only_by_its_own_name(cli, results):
    stuck = point(flags=["throttled"], troubles=["stuck clock: 700 MHz at 96% load"])
    run(stuck, point(depth=4096, status="crashed"), results=results)
    for allowed, code in (("paging", 2), ("throttled", 0)):
        result = cli("baseline", "save", "old", "--processes", 1, "--allow-flag", allowed)
        assert (result.exit_code, "700 MHz" in result.stderr) == (code, bool(code))
    assert "Left out: 1" in result.stderr
    assert bench.compare("old", run(point())).verdict == "unchanged"


def test_a_gb10_whose_clock_sticks_is_flagged_and_refused(sweep, rpc, inject, monkeypatch):
    card = fake_nvml.install(monkeypatch, fake_nvml.gb10(clock=700))
    inject("gb10", "connect")
    sweep(TINY, rpc=rpc[0], device="", gpu_layers=2, samples=20, **QUICK)
    with pytest.raises(bench.InputError, match=r"flagged throttled \(stuck clock: 700 MHz at 96%"):
        bench.save_baseline("old")
    card.update(clock=2400)
    repeated = bench.save_baseline("old", processes=2, allow_flag="throttled").run.points[-1]
    assert (repeated.gpu_layers, repeated.buffers["CUDA0"].weights_bytes > 0) == (2, True)


def test_a_gpu_that_is_gone_stops_the_check_before_measuring(cli, results):
    models, settings = [{"name": TINY, "source": TINY}], {"gpu_layers": 0}
    source = run(point(model=TINY), models=models, settings=settings, results=results)
    bench.save_baseline("old", source, processes=1)
    result = cli("check")
    assert (result.exit_code, "no longer finds the RTX 5060" in result.stderr) == (4, True)


def test_saving_over_a_name_takes_replace(results):
    first, second = (run(point(decode=tps), results=results) for tps in (70, 50))
    bench.save_baseline("old", first, processes=1)
    with pytest.raises(bench.InputError, match="--replace"):
        bench.save_baseline("old", second, processes=1)
    assert bench.runs("old")[0].points == first.points
    bench.save_baseline("old", second, processes=1, replace=True)
    assert bench.runs("old")[0].points == second.points


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("baseline save latest", "cannot name a baseline"),
        ("baseline save ../up", "cannot name a baseline"),
        ("baseline save new --processes 0", "--processes"),
        ("baseline remove ..", "There is no baseline .."),
        ("check odl", "Choose from old"),
        ("check", "was imported, so bench cannot repeat it"),
    ],
)
def test_bad_usage_exits_2(cli, results, words, message):
    bench.save_baseline("old", run(point(), kind="import", settings=None, results=results))
    result = cli(*words.split())
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_server_that_stops_caching_has_regressed(cli, fake_server):
    server = fake_server("plain", key="secret")
    options = {"api_key": "secret", "server": server.url, "samples": 1, **QUICK}
    bench.save_baseline("old", bench.sweep(**options), processes=2, api_key="secret")
    assert verdicts(bench.check(api_key="secret"))["hit_rate"] == "unchanged"
    server.slots = 0
    assert verdicts(bench.check(api_key="secret"))["hit_rate"] == "regressed"
    assert cli("check").exit_code == 4


def test_a_sweep_through_llama_server_is_repeated_on_fresh_servers(llama_server, sweep):
    source = sweep(TINY, server="llama-server", ctx="1k,2k", depth="full", kv="q8_0", replay=True)
    points = bench.save_baseline("old", processes=2).run.points
    assert [point.key for point in points] == [point.key for point in source.points] * 2
    assert (len({p.log for p in points}), {p.server_ctx for p in points}) == (2, {2048})
    found = bench.check(threshold="90%")
    assert (found.changes, found.unmatched, len(found.points)) == ((), (), 3)
