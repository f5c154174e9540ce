import json
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.records.workload import reference_text
from gguf_files import rewrite, tensor_bytes

CONTRACT = (
    "model ctx depth gpu_layers cpu_moe kv_type fill status prefill_tps decode_tps vram_bytes "
    "ram_bytes swap_bytes"
)


def test_with_no_model_the_stand_ins_run_and_the_way_to_a_real_one_is_shown(cli, results):
    result = cli("sweep", "--ctx", "1k..2k", "--json", "--out", "plots")
    assert result.exit_code == 0
    run = json.loads(result.stdout)
    assert [(p["model"], p["ctx"], p["depth"], p["status"]) for p in run["points"]] == [
        (f"standin:tiny-{kind}", ctx, depth, "ok")
        for kind in ("dense", "moe")
        for ctx in (1024, 2048)
        for depth in (0, ctx - 512)
    ]
    last = run["points"][-1]
    assert set(CONTRACT.split()) <= set(last)
    assert (last["prefill"]["tokens"], last["decode"]["tokens"]) == (512, 32)
    assert len(last["prefill"]["samples_s"]) > 1
    assert last["prefill_spread"] > 0
    assert (last["fill"], last["cold_prefill_estimated"], last["vram_bytes"]) == (
        "copy",
        True,
        None,
    )
    assert last["ram_bytes"] > last["buffers"]["CPU"]["weights_bytes"] > 0
    assert "bench sweep path/to/model.gguf" in result.stderr
    for plot in (results / run["run_id"] / "sweep.png", Path("plots", run["run_id"] + ".png")):
        assert plot.read_bytes().startswith(b"\x89PNG")


def test_one_load_serves_every_launch_with_the_same_placement(sweep):
    run = sweep("standin:tiny-moe", ctx="1k,2k", kv="f16,q8_0", threads="1,2", cpu_moe="0,1")
    assert [point.status for point in run.points] == ["ok"] * 32
    assert len({(point.cpu_moe, point.log) for point in run.points}) == 2
    assert (run.folder / run.points[0].log).read_text().count("loaded meta data") == 1


def test_the_cache_has_the_size_that_its_type_and_window_give(sweep):
    run = sweep("standin:tiny-dense", ctx="32k", depth=0, kv="f16,q8_0")
    values = 32768 * 2 * 2 * 64  # Two layers of keys and values, with one head of 64.
    sizes = [point.buffers["CPU"].kv_bytes for point in run.points]
    assert sizes == [values * 2, values * 34 // 32]


def test_a_sample_is_whole_micro_batches_and_full_depth_leaves_room_for_one(sweep):
    run = sweep("standin:tiny-dense", ctx="8k", depth="full", ubatch="128,384,4k", samples=2)
    found = [(p.depth, p.prefill.tokens, len(p.prefill.samples_s)) for p in run.points]
    assert found == [(7680, 512, 2), (7424, 768, 2), (4096, 4096, 2)]


def test_a_depth_is_measured_in_the_windows_that_hold_it(sweep):
    run = sweep("standin:tiny-dense", ctx="1k,4k", depth="100,2k")
    assert [(p.ctx, p.depth) for p in run.points] == [(1024, 100), (4096, 100), (4096, 2048)]


def test_a_real_fill_gives_a_measured_cold_time(sweep):
    [point] = sweep("standin:tiny-qwen3next", ctx="4k", depth="full", fill="real").points
    assert (point.fill, point.cold_prefill_estimated) == ("real", False)
    assert point.prefill.median_s < point.cold_prefill_s <= point.fill_s + point.prefill.median_s


def test_flash_attention_is_recorded_as_the_engine_ran_it(sweep):
    run = sweep("standin:tiny-dense", depth=0, flash_attn="auto,off", kv="f16,q8_0")
    assert [(p.status, p.flash_attn_used) for p in run.points] == [
        ("unsupported", None),
        ("ok", True),
        ("ok", False),
        ("ok", True),
    ]
    assert "requires flash_attn" in run.points[0].cause


def test_a_window_past_the_trained_one_is_unsupported_and_alone_exits_1(cli):
    result = cli("sweep", "standin:tiny-dense", "--ctx", "256k", "--json")
    assert result.exit_code == 1
    points = json.loads(result.stdout)["points"]
    assert {(p["status"], p["prefill_tps"]) for p in points} == {("unsupported", None)}
    assert "trained window of 128k" in points[0]["cause"]


def test_a_split_model_is_measured_whole_whichever_part_is_named(sweep, tiny_file):
    rewrite(tiny_file, Path("split.gguf"), tensors_per_part=8)
    run = sweep("split-00002-of-00003.gguf", tiny_file, depth="full")
    assert [(model.name, model.size_bytes) for model in run.models] == [
        ("split", tensor_bytes(tiny_file)),
        ("tiny", tensor_bytes(tiny_file)),
    ]
    assert run.points[0].loss == run.points[1].loss


def test_models_are_told_apart_by_content_not_by_name(sweep, tiny_file):
    Path("other").mkdir()
    rewrite(tiny_file, Path("other/tiny.gguf"), keys={"general.name": "another"})
    Path("copy.gguf").write_bytes(tiny_file.read_bytes())
    run = sweep(tiny_file, "other/tiny.gguf", "copy.gguf", depth=0)
    assert len(run.points) == len({point.model for point in run.points}) == 2


def test_own_text_is_timed_but_not_stored_and_loss_stays_on_the_reference(sweep):
    Path("mine.py").write_text("private_name = compute(1, 2)\n" * 200)
    own, usual = (sweep("standin:tiny-moe", depth=0, text=text) for text in ("mine.py", None))
    assert own.workload.sha256 != usual.workload.sha256
    assert own.points[0].loss == usual.points[0].loss
    stored = b"".join(path.read_bytes() for path in own.folder.rglob("*.*"))
    assert b"private_name" not in stored


def test_names_with_markup_spaces_and_accents_stay_text(cli, tiny_file):
    name = "_[bold]é $x^{$ y"
    tiny_file.rename(f"{name}.gguf")
    result = cli("sweep", f"{name}.gguf", "--ctx", "1k", "--samples", 1)
    assert result.exit_code == 0
    assert name in result.stdout
    assert name in result.stderr
    assert name in cli("runs").stdout


def test_runs_are_listed_shown_and_loaded_as_frames(sweep, cli):
    first, second = sweep("standin:tiny-dense"), sweep("standin:tiny-moe")
    listed = json.loads(cli("runs", "--json").stdout)["runs"]
    assert [run["run_id"] for run in listed] == [first.run_id, second.run_id]
    assert "tiny-moe" in cli("runs", "latest").stdout
    assert "tiny-dense" in cli("runs", first.folder).stdout
    assert bench.runs(first.run_id) == [first]
    assert list(bench.load().decode_tps) == [point.decode_tps for point in second.points]
    assert bench.load_telemetry().ram_bytes.max() > 0


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bench", "qualify", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pandas", "matplotlib", "llama_cpp", "numpy", "pydantic", "rich"}


def test_real_weights_keep_a_sane_loss_at_a_copied_depth(sweep, smollm2):
    *beyond, empty, full = sweep(smollm2, ctx="8k,16k", threads=2).points
    assert (empty.status, full.status, full.fill) == ("ok", "ok", "copy")
    assert 1.5 < full.loss < empty.loss + 0.3 < 4.5
    assert [point.status for point in beyond] == ["unsupported"] * 2


def test_a_copy_that_ruins_real_output_is_bad_output(sweep, smollm2, inject):
    inject("zero_the_copies", "copy_to")
    [point] = sweep(smollm2, ctx="4k", depth="full", threads=2).points
    assert (point.status, point.prefill_tps) == ("bad_output", None)
    assert "--fill real" in point.cause


def test_noise_that_passes_for_a_real_model_is_bad_output(sweep, tiny_file):
    path = rewrite(tiny_file, Path("real.gguf"), keys={"bench.standin": None})
    [point] = sweep(path, depth=0).points
    assert point.status == "bad_output"
    assert "no better than chance" in point.cause


@pytest.mark.parametrize(
    ("tensor", "cause"), [("output.weight", "not finite"), ("output_norm.weight", "all equal")]
)
def test_even_a_stand_in_must_give_usable_logits(sweep, tiny_file, tensor, cause):
    def poison(name, data):
        # All bits set is NaN, both as a float and as a block's scale.
        return (data.view("uint8") | 255).view(data.dtype) if name == tensor else data

    path = rewrite(tiny_file, Path("nan.gguf"), change=poison)
    [point] = sweep(path, depth=0).points
    assert (point.status, point.cause) == ("bad_output", f"the model's logits are {cause}")


@pytest.mark.parametrize("kind", ["```python", '"type": "tool_use"', "The library lends"])
def test_the_reference_text_has_code_tool_calls_and_prose_from_its_first_sample(kind):
    assert kind in reference_text()[:1500]
