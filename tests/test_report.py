"""What a report says, and what it makes of bad input."""

import csv
import json
import shlex
from pathlib import Path

import pytest

import bench
from bench.cli import main
from bench.records.comparison import write_comparison
from bench.records.run import Machine
from bench.records.settings import ConversationSettings
from bench.reporting.gathering import gather
from bench.reporting.page.document import document_of
from bench.reporting.privacy import shareable
from bench.reporting.repeat import repeat_command
from made_reports import conversation, failed, trial
from made_runs import ENGINE, model, point, stored

REFERENCE = Path(__file__).parents[1] / "results" / "reference"
HOSTILE = '=_$x^$ <img src=x onerror="alert(1)"> | *b* [a](b) 模型'
LLAMA_BENCH = """\
| model | size | params | backend | ngl | test | t/s |
| --- | ---: | ---: | --- | --: | ---: | ---: |
| llama 8B Q4_0 | 4.33 GiB | 8.03 B | CUDA | 99 | pp512 @ d4096 | 2000.00 ± 10.00 |
| llama 8B Q4_0 | 4.33 GiB | 8.03 B | CUDA | 99 | tg128 @ d4096 | 60.00 ± 1.00 |
"""


@pytest.fixture
def said(results):
    """The report's content, with nothing drawn."""
    return lambda *names: document_of(gather(names, results))


def section(document, title):
    return next(each for each in document.sections if each.title == title)


def test_opens_with_the_machine_the_model_its_window_and_a_turn(results, said):
    stored(
        results, [model("big", 30), model("small", 3)], [point("big"), point("small", decode=99)]
    )
    [answer] = said().answers
    assert "RTX" in answer.machine
    # 1,000 tokens at 1,000 a second, and 300 at 50.
    assert "run big with a window of 64k" in answer.advice[0]
    assert "about 7.0 s" in answer.advice[0]
    assert "worker, run small" in answer.advice[-1]
    assert said().troubles == []


def test_roles_are_those_of_bench_toml(results, said):
    stored(results, [model("big", 30), model("small", 3)], [point("big"), point("small")])
    with Path("bench.toml").open("a") as config:
        config.write('[roles.coder]\nprefer = "small"\n')
    [table, _] = section(said(), "Routing").tables
    assert (table.rows[0]["name"], table.rows[0]["why"]) == ("small", "it is earlier in `prefer`")


def test_with_no_role_filled_it_answers_from_the_points(results, said):
    stored(
        results, [model("toy", standin=True)], [point("toy", 4096), point("toy", 8192, decode=30)]
    )
    advice = " ".join(said().answers[0].advice)
    assert "toy (stand-in) ran with a window of 8k" in advice
    assert "With 8k of context, an agent's turn takes about 11 s" in advice
    assert "never routed to" in advice


def test_each_machine_gets_an_answer_and_is_not_judged_against_the_other(results, said):
    first = stored(results, [model("a")], [point("a")])
    other = {"machine": Machine(cpu="Other CPU", ram_bytes=2**36), "devices": []}
    second = stored(results, [model("a")], [point("a", decode=5)], **other)
    document = said(first, second)
    assert ["Other CPU" in answer.machine for answer in document.answers] == [True, False]
    [table] = section(document, "Side by side").tables
    assert [row["model"] for row in table.rows] == ["a on RTX", "a on Other CPU"]
    assert document.troubles == []


def test_the_second_of_two_runs_is_judged_against_the_first(results, said):
    before = stored(results, [model("a")], [point("a")])
    after = stored(results, [model("a")], [point("a", decode=25)], engine=ENGINE.but(commit="fff"))
    [trouble] = said(before, after).troubles
    assert all(part in trouble for part in ("Regressed", "decode -50.0%", "engine build"))
    assert said(after, before).troubles == []


def test_a_stored_check_is_reported_unasked(results, said):

    before = stored(results, [model("a")], [point("a")])
    check = stored(results, [model("a")], [point("a", decode=25)], kind="check", planned_points=2)
    assert "it has no verdict" in said().troubles[0]
    write_comparison(results / check, bench.compare(before, check).but(run_id=check))
    assert [line.split(":")[0] for line in said().troubles] == ["Regressed"]
    assert section(said(), "How it was measured").commands[0] == f"bench check {before}"


def test_imported_figures_are_labelled_and_never_advised(results, said):
    Path("theirs.md").write_text(LLAMA_BENCH, encoding="utf-8")
    bench.import_results("theirs.md")
    assert "Imported from llama-bench" in said().answers[0].advice[-1]
    stored(results, [model("ours")], [point("ours")])
    [answer], [table] = said().answers, section(said(), "Side by side").tables
    assert "llama" not in " ".join(answer.advice)
    assert {row["model"]: row["window"] for row in table.rows} == {
        "ours": "64k",
        "llama 8B Q4_0, imported": "",
    }


def test_a_trial_is_a_table_by_model(results, said):
    trial(results, ("a", "b"))
    [table] = section(said(), "Trials").tables
    assert [(r["model"], r["attempts passed"]) for r in table.rows] == [
        ("a", "2 of 2"),
        ("b", "1 of 2"),
    ]
    assert said().troubles == ["Attempt 1 of b: timed out."]


@pytest.mark.parametrize(
    ("points", "planned", "trouble"),
    [
        ([], 0, "holds no measurements"),
        ([], 4, "it has 0 of 4 points"),
        ([point("a")], 4, "bench sweep --resume"),
        ([failed("a", 8192), failed("a", 16384)], 2, "a ran out of memory at 8k, 16k: no room"),
        ([point("a", flags=["throttled"])], 1, "a is flagged throttled at 64k"),
    ],
)
def test_a_run_that_went_badly_gives_a_page_that_says_so(results, points, planned, trouble):
    run = stored(results, [model("a")], points, planned_points=planned)
    with (results / run / "points.jsonl").open("a") as log:
        log.write('{"ctx": 81')  # It is still being written.
    page = bench.report().page.read_text("utf-8")
    assert trouble in page
    assert "bench sweep a.gguf" in page


@pytest.mark.parametrize("file", ["manifest.json", "points.jsonl", "telemetry.jsonl"])
@pytest.mark.parametrize("are_named", [False, True])
def test_what_cannot_be_read_is_named_and_skipped(results, said, file, are_named):
    runs = [stored(results, [model(name)], [point(name)]) for name in "ab"]
    (results / runs[0] / file).write_text("{oops\n")
    document = said(*runs * are_named)
    [trouble] = document.troubles
    assert trouble.startswith(f"Skipped in run {runs[0]}: {file}")
    assert "run b with" in " ".join(document.answers[0].advice)


def test_nothing_to_report_is_bad_input(results, cli):
    assert "holds no runs" in cli("report").stderr
    run = stored(results, [model("a")], [point("a")])
    assert cli("report", run, "misspelt").exit_code == 2
    (results / run / "points.jsonl").write_text("{oops\n")
    done = cli("report", run)
    assert (done.exit_code, "damaged" in done.stderr) == (2, True)


def test_a_name_is_text_in_every_format(results, cli):
    records = [point(HOSTILE), *conversation(HOSTILE, 2)]
    stored(results, [model(HOSTILE, source="x.gguf")], records)
    written = json.loads(cli("report", "--out", "shared", "--json").stdout)
    assert "<img" not in Path(written["page"]).read_text("utf-8")
    markdown = Path(written["markdown"]).read_text("utf-8")
    assert r"=\_\$x^\$ \<img src=x" in markdown
    assert r"\| \*b\* \[a\](b)" in markdown
    assert "=_$x^$ &lt;img" in Path("shared/report-figures/decode.svg").read_text("utf-8")
    with Path("shared/points.csv").open(encoding="utf-8-sig") as sheet:
        [row] = csv.DictReader(sheet)
    assert (row["model"], row["ctx"], row["decode_tps"]) == (f"'{HOSTILE}", "65536", "50.0")


def test_a_report_holds_no_user_name_home_path_or_key(results):
    served = "/home/alice/models/served.gguf"
    cause = r"C:\Users\alice smith\x.gguf: Bearer s3cret was refused"
    models = [model("a", source="/mnt/alice/a.gguf"), model(served, source=served)]
    points = [point(served), failed("a", 8192, "crashed", cause=cause)]
    stored(results, models, points, settings={"text": f"{Path.home()}/alice/code"})
    trial(results, ("a",))
    written = bench.report()
    for path in (written.page, written.markdown, *written.csv, *written.figures[1::2]):
        text = path.read_text("utf-8")
        assert not [word for word in ("alice", "s3cret", str(results)) if word in text], path
    assert "x.gguf" in written.page.read_text("utf-8")


@pytest.mark.parametrize(
    "text",
    ["hf:org/repo:Q4_K_M", "http://127.0.0.1:8080/v1/messages", "9 tok/s", "org/a/b", "~5 s"],
)
def test_what_is_no_path_is_left_alone(text):
    assert shareable(text) == text


def test_a_figure_of_an_earlier_report_is_not_left_behind(results):
    full, empty = stored(results, [model("a")], [point("a")]), stored(results, [model("a")], [])
    figures = bench.report(full).figures
    assert figures
    bench.report(empty)
    assert not any(path.exists() for path in figures)


@pytest.mark.parametrize(
    ("fields", "command"),
    [
        (
            {"settings": {"ctx": "8k,24k", "cpu_moe": "2..3", "kv": "q8_0", "replay": False}},
            "bench sweep 'a b.gguf' --ctx 8k,24k --gpu-layers all --cpu-moe 2,3 --kv q8_0 "
            "--no-replay",
        ),
        (
            {
                "settings": {"ctx": "32k", "server": "http://127.0.0.1:1", "samples": 1},
                "kind": "replay",
                "conversation": ConversationSettings(events="edit", trace="~/logs/s.jsonl"),
            },
            "bench replay --model 'a b' --ctx 32k --server http://127.0.0.1:1 --events edit "
            "--trace s.jsonl",
        ),
    ],
)
def test_the_command_that_repeats_a_run(results, fields, command):
    [run] = bench.runs(stored(results, [model("a b")], [], **fields))
    assert repeat_command(run) == command


@pytest.mark.parametrize("folder", sorted(REFERENCE.iterdir()), ids=lambda folder: folder.name)
def test_a_real_run_s_command_is_one_that_bench_takes(folder):
    [run] = bench.runs(folder)
    _, name, *words = shlex.split(repeat_command(run))
    parsed = main.commands[name].make_context(name, words).params
    assert run.settings.parse({"ctx": parsed["ctx"]}).ctx == run.settings.ctx


def test_a_fault_or_a_flag_is_told_even_if_another_placement_wins(results, said):
    losers = [point("a", cpu_moe=2, status="crashed"), point("a", cpu_moe=4, flags=["contended"])]
    stored(results, [model("a")], [point("a", cpu_moe=8), *losers])
    assert said().troubles == ["a crashed at 64k.", "a is flagged contended at 64k."]


def test_another_build_thread_count_or_cap_shows_in_a_line_s_label(results):
    stored(results, [model("a"), model("b")], [point("a"), point("b")])
    stored(results, [model("c")], [point("c", threads=1)], engine=ENGINE.but(features="none"))
    stored(results, [model("a")], [point("a")], {"vram": "8GiB"})
    a, b, c, capped = (line.label for line in gather((), results).series)
    assert (a, b, capped) == ("a", "b", "a, within 8.00 GiB of VRAM")
    assert c.startswith("c, threads 1, build ")


def test_a_windows_home_seen_from_wsl_is_hidden():
    assert shareable("/mnt/c/Users/Some Name/models/x.gguf") == "x.gguf"
