"""Expected figures are read off the public files. The other tables here are made up."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

import bench
from bench.comparing.importing import files

HEADER = """\
| model      |     size |  params | backend | ngl |          test |            t/s |
| ---------- | -------: | ------: | ------- | --: | ------------: | -------------: |
"""
TABLE = f"""{HEADER}\
| llama 1B Q8 | 1.22 GiB | 1.24 B | CUDA    |  99 |         pp512 | 1500.25 ± 15.00 |
| llama 1B Q8 | 1.22 GiB | 1.24 B | CUDA    |  99 |         tg128 |   80.50 ± 0.40 |

build: abc1234 (42)
"""
FIELDS = {
    "build_commit": "abc1234", "build_number": 42, "backends": "CUDA", "model_type": "llama 1B Q8",
    "model_filename": "/home/ann/one.gguf", "model_size": 1313251456, "n_gpu_layers": 99,
    "use_mmap": True, "tensor_split": "0.00",
}  # fmt: skip
ROWS = [
    FIELDS | {"n_prompt": 512, "n_gen": 0, "avg_ns": 341276454, "avg_ts": 1500.25, "stddev_ts": 15},
    FIELDS | {"n_prompt": 0, "n_gen": 128, "avg_ns": 1590062112, "avg_ts": 80.5, "stddev_ts": 0.4},
]
JSON, JSONL = json.dumps(ROWS, indent=2), "".join(json.dumps(row) + "\n" for row in ROWS)


def as_csv(rows=ROWS, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def imported(text, **options):
    Path("file").write_bytes(text if isinstance(text, bytes) else text.encode())
    return bench.import_results("file", **options)


def speeds(run):
    return [round(tps, 6) for p in run.points for tps in (p.prefill_tps, p.decode_tps) if tps]


@pytest.fixture
def public(shared_data):
    return lambda start: next((shared_data / "results").glob(f"{start}*"))


@pytest.mark.parametrize(
    ("start", "count", "first", "last"),
    [
        ("gb10_decode", 42, 89.57, None),
        ("gb10_prefill", 77, 329.75, 3166.41),
        ("gb10_gpt-oss", 24, 8658.33, 44.19),
        ("regress1_before", 2, 1710.76, 72.34),
        ("regress1_after_rocm7-", 2, 816.54, 73.67),
        ("regress1_after_rocm7.2", 2, 548.07, 73.66),
        ("regress3", 8, 26.74, 10.07),
        ("rtx3060", 4, 445.85, 36.23),
        ("rtx3090ti", 4, 4035.47, 59.99),
        ("rtx5070_ternary", 4, 1281.55, 53.31),
        ("strixhalo_gpt-oss", 5, 726.986671, 478.24726),
        ("strixhalo_step3.5", 12, 306.036165, 14.159513),
    ],
)
def test_every_public_file_of_a_supported_tool_gives_its_figures(public, start, count, first, last):
    found = speeds(run := bench.import_results(public(start)))
    assert (len(found), found[0], last and found[-1]) == (count, first, last)
    if printed := re.findall(r"(?:pp|tg)[^|]*\| +([\d.]+) ±", public(start).read_text("utf-8")):
        assert found == list(map(float, printed))
    assert bench.runs(run.run_id)[0].points == run.points
    assert bench.compare(public(start), run.run_id).verdict == "unchanged"


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("deepseek", "llama-sweep-bench"),
        ("vulkan", "llama-batched-bench"),
        *((start, "JSON from llmfit") for start in ("gb10_61", "m4pro", "rtx5070_40")),
        *((start, "a table of another kind") for start in ("rtx4070", "rtx5070_qwen")),
        ("strixhalo_killed", "line 3: this is the log of a run that was killed"),
    ],
)
def test_every_other_public_file_gets_one_line_that_says_what_it_is(cli, public, start, cause):
    result = cli("import", public(start))
    [line] = result.stderr.splitlines()
    assert (result.exit_code, cause in line, public(start).name in line) == (2, True, True)
    assert not bench.runs()


def test_points_are_labelled_and_what_the_file_does_not_say_is_null(cli, public):
    document = json.loads(cli("import", public("strixhalo_step3.5"), "--json").stdout)
    deepest = document["points"][-1]
    expected = {"depth": 131072, "ctx": None, "gpu_layers": 999, "cpu_moe": 0, "kv_type": "f16"}
    expected |= {"imported": "llama-bench", "status": "ok", "vram_bytes": None, "fill": None}
    assert {name: deepest[name] for name in expected} == expected
    assert "Imported, not measured" in cli("runs", document["run_id"]).stdout
    assert list(bench.load().depth) == [0, 8192, 16384, 32768, 65536, 131072]


def test_rows_that_differ_in_a_fork_s_column_or_in_concurrency_stay_apart(public):
    old = bench.import_results(public("rtx3090ti")).points
    assert [point.other_settings for point in old] == [{"nkvo": "0"}, {"nkvo": "1"}]
    second = bench.import_results(public("gb10_gpt-oss")).points[1]
    assert second.other_settings == {"concurrency": "5", "prompt": "4096"}


def test_a_build_line_belongs_to_the_table_above_it(public):
    run = bench.import_results(public("regress3"), build=3713)
    assert (speeds(run), run.engine.commit) == ([76.24, 10.08], "24c010b3 (3713)")
    with pytest.raises(bench.InputError, match=r"no build 9\. Choose from 09764678 \(3715\)"):
        bench.import_results(public("regress3"), build=9)


def among_logs(text):
    lines = text.splitlines()
    noise = "ggml_vulkan: 0 = Radeon (radv) | uma: 1 | fp16: 1 | bf16: 0 | warp: 64 | dot: 1,"
    noise += ' {"level": "info"}, [1/2]'
    return "\n".join(["$ llama-bench -p 512,1024", noise, *lines[:1], noise, *lines[1:], noise])


FORMS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "title": lambda text: f"# Results, 2 May\n\n{text}",
    "quoted": lambda text: re.sub(r"(?m)^", "> > ", text),
    "fenced": lambda text: f"Here:\n```\n{text}\n```\nThanks",
    "blank rows": lambda text: text.replace("\n", "\n\n"),
    "ci log": lambda text: re.sub(r"(?m)^", "2026-05-07T05:42:58.123Z \x1b[0m", text),
    "web page": lambda text: text.replace(" ", "\xa0"),
    "logs": among_logs,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("text", [TABLE, as_csv(), JSON, JSONL], ids=["md", "csv", "json", "jsonl"])
def test_each_format_reads_the_same_however_it_was_saved(text, form):
    run = imported(FORMS[form](text))
    [point] = run.points
    assert (speeds(run), point.model, point.gpu_layers) == ([1500.25, 80.5], "llama 1B Q8", 99)
    assert point.prefill_spread == pytest.approx(0.01, rel=0.01)
    assert run.engine.commit == "abc1234 (42)"
    assert "home" not in (run.folder / "manifest.json").read_text("utf-8")


def resaved(**cells):
    return as_csv([ROWS[0] | cells, ROWS[1] | {"model_size": cells.get("model_size", 1313251456)}])


@pytest.mark.parametrize(
    "text",
    [
        as_csv(delimiter=";").replace(".", ",").replace("True", "TRUE"),
        as_csv(delimiter="\t"),
        "Results,,,,,,,,,,,,,,\n" + as_csv().replace("\n", ",\n") + ",,,,,,,,,,,,,,\n",
        resaved(avg_ts="1,500.25", avg_ns="3.41E+08", model_size="1.31E+09", tensor_split=0),
        TABLE.replace("±", "Â±").replace("1500.25", "**1500.25").replace("15.00", "15.00**"),
        TABLE.replace("| llama", "......| llama") + "| NVIDIA-SMI 580.65 | Driver |\n",
        re.sub(r"(?m)^\| | \|$", "", TABLE),
        TABLE.replace("±", "+/-").replace("| model", "| Model"),
    ],
)
def test_a_spreadsheet_s_or_a_forum_s_copy_gives_the_same_figures(text):
    assert speeds(imported(text)) == [1500.25, 80.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "a llama-bench table with a header and no rows"),
        (as_csv().splitlines()[0], "a header and no rows"),
        ("", "no results"),
        (TABLE[: TABLE.index("tg128")], "line 4: this row has 5 cells.*killed"),
        (TABLE[: TABLE.index("0.50 ±")], "line 4: this row is cut short"),
        (as_csv()[:-30], "line 3: this row has"),
        (TABLE + "Killed\n", "line 7: this is the log of a run that was killed"),
        (JSON[:-30], "broken, as when a run is killed"),
        (JSON[:-1], "never closed"),
        (TABLE.replace("80.50", "nan"), "line 4: t/s 'nan ± 0.40' is not a number"),
        (TABLE.replace("80.50", "0.00"), "is not a speed"),
        (TABLE.replace("tg128", "warm"), "'warm' is not a test"),
        (resaved(avg_ts="1,500"), "a decimal mark or a thousands separator"),
        (resaved(avg_ts="1500250000"), "contradicts avg_ns"),
        (TABLE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(text, cause):
    with pytest.raises(bench.InputError, match=f"file.*{cause}"):
        imported(text)


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MOST_CHARACTERS", 2**20)
    with pytest.raises(bench.InputError, match="over 1 MiB"):
        imported(TABLE + " " * 2**20)


def test_other_tables_and_mixed_tests_are_named_and_skipped(caplog):
    mixed = "| llama 1B Q8 | 1.22 GiB | 1.24 B | CUDA | 99 | pp512+tg128 | 300.00 ± 1.00 |\n"
    other = "\n| a | b | c | d | e | f | g |\n|---|---|---|---|---|---|---|\n|1|2|3|4|5|6|7|\n"
    assert speeds(imported(TABLE.replace("\n\n", f"\n{mixed}\n") + other)) == [1500.25, 80.5]
    assert re.search("a table of another kind.*line 9.*neither prefill.*line 5", caplog.text)


def test_two_files_of_one_kind_and_quant_get_two_names():
    run = imported(as_csv([ROWS[0], ROWS[0] | {"model_filename": "two.gguf"}]))
    assert [p.model for p in run.points] == ["llama 1B Q8 (one.gguf)", "llama 1B Q8 (two.gguf)"]


def test_llama_benchy_s_json_and_csv_agree():
    test = {"concurrency": 1, "context_size": 4096, "prompt_size": 2048, "response_size": 32}
    test |= {"pp_throughput": {"mean": 900.5, "std": 9}, "tg_throughput": {"mean": 40, "std": 1}}
    tests = [test | {"is_context_prefill_phase": phase} for phase in (True, False)]
    report = {"version": "0.4.0", "latency_mode": "api", "model": "org/m", "benchmarks": tests}
    table = "model,test_name,t_s_mean,t_s_std,ttfr_mean\n"
    table += "org/m,pp2048 @ d4096,900.5,9,2000\norg/m,tg32 @ d4096,40,1,\n"
    [point] = imported(json.dumps(report)).points
    assert (point,) == imported(table).points
    assert (point.imported, point.depth, point.decode_tps) == ("llama-benchy", 4096, 40)
