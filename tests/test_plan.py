import json
import re
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

import bench
from bench.catalog import architectures
from bench.catalog.shapes import FULL_SIZE, MINIATURES, Latent
from bench.records.folders import cache_folder
from gguf_files import hollow
from plan_accuracy import speed_errors
from rpc_server import loopback_rpc_server

MIB, GIB = 2**20, 2**30
CONTRACT = "model ctx fits gpu_layers cpu_moe kv_type kv_bytes vram_bytes ram_bytes decode_tps"


def assert_plans_equal_loads(sweep, name, **options):
    points = sweep(f"standin:{name}", depth=0, **options).points
    plans = bench.plan(f"standin:{name}", threads=1, **options).plans
    assert [plan.launch for plan in plans] == [point.launch for point in points]
    for plan, point in zip(plans, points, strict=True):
        assert set(point.buffers) <= set(plan.buffers)
        for device, real in point.buffers.items():
            planned = plan.buffers[device]
            assert planned.total_bytes == pytest.approx(real.total_bytes, rel=0.01), plan
            # The engine logs each of many buffers to a hundredth of a MiB.
            assert dict(planned) == pytest.approx(dict(real), rel=0.01, abs=0.03 * MIB), plan


@pytest.mark.parametrize("name", MINIATURES)
def test_planned_bytes_equal_the_real_buffers_on_the_cpu(sweep, name):
    assert_plans_equal_loads(sweep, name, ctx="1k,5000,32k", kv="f16,q8_0")


@pytest.mark.parametrize("name", MINIATURES)
def test_planned_bytes_equal_the_real_buffers_when_split(sweep, rpc, name):
    placements = {"gpu_layers": "2,all", "cpu_moe": "0,1", "cpu_moe_from": "first,last"}
    options = {"ctx": "2k,16k", "kv": "f16,q4_0", "rpc": rpc[0], "device": "RPC0"}
    assert_plans_equal_loads(sweep, name, **placements, **options)


def test_planned_weights_and_caches_follow_the_layers_over_two_devices(sweep, rpc):
    with loopback_rpc_server() as (second, _):
        options = {"rpc": [rpc[0], second], "device": "RPC0,RPC1", "gpu_layers": 7, "ctx": "8k"}
        [plan] = bench.plan("standin:tiny-gemma3", **options).plans
        [point] = sweep("standin:tiny-gemma3", depth=0, **options).points
    for device in ("CPU", "RPC0", "RPC1"):
        planned, real = (dict(r.buffers[device].but(compute_bytes=0)) for r in (plan, point))
        assert planned == pytest.approx(real, abs=0.01 * MIB)


def logged(shared_data, name):
    text = (shared_data / "load-logs" / f"{name}.log").read_text(encoding="utf-8")
    sizes = {
        k: sum(map(float, re.findall(rf"{k} buffer size = +([\d.]+)", text))) for k in ("KV", "RS")
    }
    window, ubatch = (int(re.search(rf"{key} += (\d+)", text)[1]) for key in ("n_ctx", "n_ubatch"))
    return sizes["KV"] * MIB, sizes["RS"] * MIB, {"ctx": window, "ubatch": ubatch, "kv": "f16"}


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("qwen3-coder-30b_q8_a100_ctx64k", "qwen3-coder-30b"),
        ("qwen3-coder-30b_q4kxl_vulkan_8slots", "qwen3-coder-30b"),
        ("qwen3-30b-a3b_q4km_2gpu_experts-on-cpu_no-fa", "qwen3-coder-30b"),
        ("gpt-oss-20b_rtx4070_experts-on-cpu_ctx128k", "gpt-oss-20b"),
        ("qwen3-next-80b_q4kxl_vulkan_ctx128k", "qwen3-coder-next"),
        ("gemma3-12b_q8kxl_rocm_ctx4k", "gemma-3-12b"),
        ("llama3.1-8b_rtx4080-vulkan_ctx16k", "llama-3.1-8b"),
    ],
)
def test_cache_sizes_match_the_public_logs(shared_data, log, name):
    kv_bytes, recurrent_bytes, options = logged(shared_data, log)
    [plan] = bench.plan(f"standin:{name}", machine="gb10", **options).plans
    assert plan.kv_bytes == pytest.approx(kv_bytes, abs=1000)
    assert plan.buffers["CUDA0"].recurrent_bytes == pytest.approx(recurrent_bytes, abs=1000)


def test_the_latent_cache_is_the_public_log_s_without_the_v_half_that_b5331_kept(shared_data):
    """Since then, llama.cpp reads MLA's 512 values from within its 576 keys."""
    kv_bytes, _, options = logged(shared_data, "deepseek-v3_mla_q2kxl_4gpu_ctx16k")
    latent = Latent(query_rank=1536, kv_rank=512)
    shape = replace(MINIATURES["tiny-deepseek2"], layers=61, heads=128, latent=latent)
    keys = architectures.header_keys(shape) | {"vocab_size": shape.vocabulary}
    path = hollow(Path("v3.gguf"), "deepseek2", keys, architectures.tensors(shape))
    [plan] = bench.plan(path, machine="gb10", **options).plans
    assert plan.kv_bytes == pytest.approx(kv_bytes * 576 / (576 + 512), abs=1000)


def test_heads_listed_by_layer_from_zero_give_the_cache_of_the_layers_that_have_them():
    heads, width = [0, 0, 8, 0, 0, 8, 0, 0, 8, 0, 8, 0, 8, 0, 8, 0], 512
    keys = {
        "block_count": 16, "context_length": 128000, "embedding_length": width, "vocab_size": 256,
        "feed_forward_length": 64, "attention.head_count": 8, "attention.head_count_kv": heads,
        "attention.layer_norm_rms_epsilon": 1e-5, "shortconv.l_cache": 3,
    }  # fmt: skip
    square = (width, width)
    shared = {"attn_norm": (width,), "ffn_norm": (width,), "ffn_down": (64, width)}
    shared |= dict.fromkeys(["ffn_gate", "ffn_up"], (width, 64))
    attention = dict.fromkeys(["attn_q", "attn_k", "attn_v", "attn_output"], square)
    attention |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (64,))
    convolution = {"conv": (3, width), "in_proj": (width, 3 * width), "out_proj": square}
    convolution = {f"shortconv.{name}": size for name, size in convolution.items()}
    tensors = {"token_embd.weight": (width, 256), "token_embd_norm.weight": (width,)}
    for layer, count in enumerate(heads):
        parts = shared | (attention if count else convolution)
        tensors |= {f"blk.{layer}.{name}.weight": size for name, size in parts.items()}
    path = hollow(Path("lfm2.gguf"), "lfm2", keys, tensors)
    [plan] = bench.plan(path, ctx="32k", machine="rtx5070", gpu_layers=6).plans
    assert plan.kv_bytes == 384 * MIB
    assert plan.buffers["CUDA0"].kv_bytes == 128 * MIB  # Of layers 11 to 15, two attend.


def test_estimated_speeds_are_near_the_published_ones(shared_data):
    errors = speed_errors(shared_data / "results")
    assert {error.machine for error in errors} == {"rtx5070", "gb10", "m4pro"}
    assert median(abs(error.error) for error in errors) <= 0.25


def test_a_30b_moe_on_a_12_gb_card_gives_up_experts_as_the_window_grows(cli):
    result = cli("plan", "standin:qwen3-coder-30b", "--machine", "rtx5070", "--json")
    plans = json.loads(result.stdout)["plans"]
    assert set(CONTRACT.split()) <= set(plans[0])
    assert [plan["kv_bytes"] for plan in plans] == [768 * MIB << n for n in range(5)]
    experts = [plan["cpu_moe"] for plan in plans]
    assert experts == sorted(set(experts))
    for plan in plans:
        # One more layer's experts, at most 373 MiB, would eat into the margin of 512.
        assert 512 * MIB <= plan["headroom_bytes"]["CUDA0"] < 900 * MIB
        assert plan["vram_bytes"] > sum(plan["buffers"]["CUDA0"].values())
        assert plan["quantized"]["decode_tps"] > plan["decode_tps"]
    assert not list(cache_folder("standins").glob("qwen3-coder-30b*"))


def test_the_largest_window_fits_and_the_next_does_not():
    options = {"machine": "rtx5070", "ram": "16GiB"}
    f16, q8_0 = bench.plan("standin:qwen3-coder-30b", ctx="8k", **options).largest
    assert f16.ctx < q8_0.ctx
    largest, beyond = bench.plan(
        "standin:qwen3-coder-30b", ctx=[f16.ctx, f16.ctx + 1024], **options
    ).plans
    assert (largest.fits, beyond.fits, beyond.streaming) == (True, False, False)
    assert "of RAM" in beyond.cause


def test_a_mac_keeps_the_gpu_under_its_working_set_and_everything_in_one_pool():
    options = {"machine": "m4pro", "ctx": "8k,128k"}
    short, long = bench.plan("standin:qwen3-coder-30b", ram="32GiB", **options).plans
    assert (short.cpu_moe, long.fits) == (0, False)
    [split] = bench.plan("standin:qwen3-coder-next", machine="m4pro", ctx="1k").plans
    assert split.cpu_moe > 0
    assert split.vram_bytes < 36 * GIB < 42 * GIB < split.ram_needed_bytes + split.streamed_bytes


def test_a_model_larger_than_memory_is_planned_as_streaming_and_says_so(cli):
    [streams] = bench.plan("standin:gpt-oss-120b", machine="m4pro", ctx="8k").plans
    [held] = bench.plan("standin:gpt-oss-120b", machine="m4pro", ctx="8k", ram="128GiB").plans
    assert (streams.fits, streams.streaming, held.streaming) == (True, True, False)
    assert (59 - 48) * GIB < streams.streamed_bytes < 20 * GIB
    assert streams.decode_tps < held.decode_tps / 5
    assert "streams from disk" in cli("plan", "standin:gpt-oss-120b", "--machine", "m4pro").stdout


def test_models_resident_together_share_the_card_and_the_dense_one_keeps_it():
    names = ["standin:qwen3-coder-30b", "standin:qwen3.5-9b"]
    alone = bench.plan(names, machine="rtx5070", ctx="16k").plans
    moe, dense = bench.plan(names, machine="rtx5070", ctx="16k", together=True).plans
    assert sum(plan.vram_bytes for plan in alone) > 12 * GIB > moe.vram_bytes + dense.vram_bytes
    assert moe.cpu_moe > alone[0].cpu_moe
    assert dense.gpu_layers == FULL_SIZE["qwen3.5-9b"].layers + 1


def test_sizes_and_bandwidths_describe_a_machine_of_one_s_own():
    def plan(**options):
        return bench.plan("standin:llama-3.1-8b", ctx="8k", ram="64GB", **options).plans[0]

    small, slow, fast = (
        plan(vram="4GiB"),
        *(plan(vram="24GB", vram_bandwidth=n) for n in (200, 1000)),
    )
    assert 0 < small.gpu_layers < slow.gpu_layers == 33
    assert small.vram_bytes < 4 * GIB
    assert 3.5 < fast.decode_tps / slow.decode_tps < 5
    assert plan(vram=0).vram_bytes is None


def test_this_machine_s_bandwidth_is_measured_and_nothing_fitting_exits_1(cli, ram):
    assert bench.plan("standin:tiny-dense").hardware.host.bandwidth_source == "measured"
    ram(4 * GIB)
    result = cli("plan", "standin:granite-3.1-1b", "--ctx", "128k,256k")
    assert result.exit_code == 1
    assert "of RAM" in result.stdout
    assert "past the model's trained window" in result.stdout
