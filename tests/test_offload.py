"""Layers and experts on a real second device: llama.cpp's RPC back end."""

import json
import socket

import pytest

import bench
from bench.catalog.standins import ensure_standin
from bench.engine.buffers import read_buffers
from gguf_files import tensor_bytes

MIB = 2**20


def about(size):
    return pytest.approx(size, abs=0.02 * MIB)  # The engine logs hundredths of a MiB.


def test_offloaded_layers_take_their_weights_and_their_cache_along(sweep, rpc):
    path = ensure_standin("standin:tiny-dense", print)
    run = sweep(path, rpc=rpc[0], device="rpc0", gpu_layers="0,2,all", depth="full")
    none, some, every = (point.buffers for point in run.points)
    assert [point.gpu_layers for point in run.points] == [0, 2, 3]

    assert none["CPU"].weights_bytes == about(tensor_bytes(path))
    assert "RPC0" not in none or none["RPC0"].weights_bytes == 0
    last_layer = tensor_bytes(path, lambda name: name.startswith(("blk.1.", "output")))
    assert some["RPC0"].weights_bytes == about(last_layer)
    assert some["CPU"].weights_bytes == about(tensor_bytes(path) - last_layer)
    assert some["RPC0"].kv_bytes == some["CPU"].kv_bytes == 2048 * 2 * 64 * 2
    assert every["CPU"].weights_bytes == about(tensor_bytes(path, lambda n: "token_embd" in n))
    assert (every["CPU"].kv_bytes, every["RPC0"].kv_bytes) == (0, MIB)
    assert [p.loss for p in run.points] == [pytest.approx(run.points[0].loss, abs=0.05)] * 3


@pytest.mark.parametrize("name", ["tiny-moe", "tiny-gpt-oss"])
def test_cpu_moe_moves_just_the_first_layers_experts(sweep, rpc, name):
    path = ensure_standin(f"standin:{name}", print)
    run = sweep(path, rpc=rpc[0], device="RPC0", cpu_moe="0,1,all", depth="full")
    none, first, every = (point.buffers for point in run.points)
    for buffers, prefix in ((first, "blk.0."), (every, "blk.")):
        moved = tensor_bytes(path, lambda n, prefix=prefix: n.startswith(prefix) and "_exps" in n)
        assert none["RPC0"].weights_bytes - buffers["RPC0"].weights_bytes == about(moved)
        assert buffers["CPU"].weights_bytes - none["CPU"].weights_bytes == about(moved)
        assert buffers["RPC0"].kv_bytes == none["RPC0"].kv_bytes > 0


def test_real_weights_score_the_same_when_split_over_two_devices(sweep, rpc, smollm2):
    cpu, split = sweep(smollm2, rpc=rpc[0], device="RPC0", gpu_layers="0,8", depth=600).points
    assert (split.status, split.fill) == ("ok", "copy")
    assert split.loss == pytest.approx(cpu.loss, abs=0.15)


def test_a_server_that_dies_costs_its_point_and_then_stops_the_sweep(sweep, rpc):
    class KillsTheServer(bench.Observer):
        def finished(self, point):
            rpc[1].kill()
            rpc[1].wait()

    options = {"ctx": "1k,2k", "gpu_layers": "all", "rpc": rpc[0], "device": "RPC0"}
    with pytest.raises(bench.InfrastructureError, match=r"No llama\.cpp RPC server answers"):
        sweep("standin:tiny-dense", observer=KillsTheServer(), **options)
    good, lost = bench.runs("latest")[0].points
    assert (good.status, lost.status) == ("ok", "crashed")
    assert "RPC" in lost.cause


def test_a_server_that_is_not_there_exits_4(cli):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = cli("sweep", "--rpc", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert result.exit_code == 4
    assert "No llama.cpp RPC server answers" in result.stderr


def test_a_server_that_is_named_is_used_without_more_ado(cli, rpc, results):
    results.with_name("bench.toml").write_text('results = "runs"')
    result = cli("sweep", "standin:tiny-dense", "--rpc", rpc[0], "--ctx", "512", "--json")
    [point] = json.loads(result.stdout)["points"]
    assert point["buffers"]["RPC0"]["weights_bytes"] > 0


def test_a_public_cuda_log_gives_its_bytes_by_device(shared_data):
    log = shared_data / "load-logs" / "gpt-oss-20b_rtx4070_experts-on-cpu_ctx128k.log"
    buffers = read_buffers(log.read_text(encoding="utf-8"), {"CUDA0": "CUDA0"})
    assert set(buffers) == {"CPU", "CUDA0"}
    assert buffers["CUDA0"].kv_bytes == (3072 + 18) * MIB
    assert buffers["CUDA0"].weights_bytes == about(1242.03 * MIB)
    assert buffers["CPU"].compute_bytes == about((263.15 + 0.77) * MIB)
