"""Depth by copying, on the real engine. Some tests load it in this process, to see its logits."""

import os
import shutil
import struct
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from bench.catalog.shapes import MINIATURES
from bench.catalog.standins import ensure_standin
from bench.engine import scratch
from bench.engine.client import Engine
from bench.engine.messages import CopyError, LoadRequest, NoScratchSpaceError
from bench.engine.native.context import PARTIAL, WHOLE
from bench.engine.native.session import Session
from bench.engine.state_layout import parse_block
from bench.records.folders import cache_folder
from bench.records.launch import Launch, Placement
from bench.records.workload import reference_text

CACHES = [{}, {"kv_type": "q8_0"}, {"flash_attn": "off"}]
ODD_DEPTH = 2345


def request(name):
    path = ensure_standin(f"standin:{name}", print)
    return LoadRequest(path, 0, (), Placement()), reference_text()


def opened(name, **launch):
    session = Session()
    session.connect([])
    session.load(*request(name))
    session.open(Launch(ctx=3072, **launch))
    return session


@pytest.mark.parametrize("cache", CACHES, ids=str)
@pytest.mark.parametrize("name", MINIATURES)
def test_a_copy_is_as_large_as_a_real_cache_and_samples_on_it_repeat_exactly(name, cache):
    session = opened(name, **cache)
    while session.context.positions()[1] < ODD_DEPTH - 1:
        session.fill_towards(ODD_DEPTH)
    real = session.context.state_bytes(WHOLE)

    session.copy_to(ODD_DEPTH)
    assert session.context.state_bytes(WHOLE) == real
    assert session.context.positions()[1] == ODD_DEPTH - 1
    loss = session.decode(0).loss
    session.prefill(1)
    assert session.decode(0).loss == loss
    assert np.isfinite(loss)


@pytest.mark.parametrize("cache", CACHES, ids=str)
def test_every_copied_entry_is_one_that_the_engine_computed(cache):
    session = opened("tiny-dense", **cache)
    session.copy_to(ODD_DEPTH)
    state = session.context.save(WHOLE), session.context.save(PARTIAL)
    copied = parse_block(*state, ODD_DEPTH, ODD_DEPTH)

    session.clear()
    session.context.evaluate(session._model.opening(session._history[:32]), 0)
    far = parse_block(session.context.save(WHOLE), session.context.save(PARTIAL), 32, 32)
    for whole, block in zip(copied.strips, far.strips, strict=True):
        if size := far.entry_bytes(block):
            pattern = bytes(block.entries[4 * size :])
            filler = bytes(whole.entries[: -32 * size])
            assert filler == (pattern * 100)[: len(filler)]


@pytest.mark.parametrize("name", ["tiny-gemma3", "tiny-qwen35"])
def test_an_abandoned_warm_up_leaves_nothing_behind(name, monkeypatch):
    session = opened(name)
    loss = session.decode(0).loss
    monkeypatch.setattr("bench.engine.native.context.TOUCH_S", 0.002)
    session.touch_buffers()
    assert session.decode(0).loss == loss


def test_every_architecture_is_copied_with_layers_on_a_second_device(sweep, rpc):
    models = [f"standin:{name}" for name in MINIATURES]
    run = sweep(models, rpc=rpc[0], device="RPC0", gpu_layers=2, depth=1600, ctx=2304, kv="q8_0")
    assert [(p.status, p.fill) for p in run.points] == [("ok", "copy")] * len(models)
    assert all(point.buffers["RPC0"].kv_bytes for point in run.points)


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        ("unknown_layout", "more than one attention cache"),
        ("lose_cells", "did not take the whole"),
        ("refuse", "invalid input batch"),
    ],
)
def test_a_copy_that_cannot_be_trusted_is_replaced_by_a_real_prefill(sweep, inject, fault, note):
    inject(fault, "copy_to")
    [point] = sweep("standin:tiny-dense", depth="full").points
    assert (point.status, point.fill, point.cold_prefill_estimated) == ("ok", "real", False)
    assert note in point.fill_note


def test_a_state_cut_short_at_any_point_is_not_mistaken_for_a_layout():
    cells = b"".join(struct.pack("=iII", position, 1, 0) for position in range(8))
    keys = struct.pack("=IIIIiQ", 0, 1, 0, 0, 1, 16) + bytes(8 * 16)
    state = memoryview(bytes(8) + struct.pack("=II", 1, 8) + cells + keys)
    assert len(parse_block(state, state[:8], 8, 8).cells) == 8
    for end in range(9, len(state)):
        with pytest.raises(CopyError):
            parse_block(state[:end], state[:8], 8, 8)


def test_a_copy_does_not_hold_the_cache_twice():
    with closing(Engine(Path("log"), 60)) as engine:
        engine.connect([])
        engine.load(*request("tiny-dense"))
        cache_bytes = engine.open(Launch(ctx=262144, kv_type="f32")).buffers["CPU"].kv_bytes
        worker, copied = psutil.Process(engine.pid), threading.Event()
        sizes = [worker.memory_info().rss]

        def watch():
            while not copied.wait(0.002):
                sizes.append(worker.memory_info().rss)

        threading.Thread(target=watch).start()
        try:
            engine.copy_to(260000)
        finally:
            copied.set()
        # The engine stages one layer's keys, which in this two-layer model is a quarter.
        assert max(sizes) - sizes[0] < cache_bytes / 2
        assert not [file for file in worker.open_files() if "scratch" in file.path]
    assert not list(cache_folder("scratch").iterdir())


def test_the_disk_is_checked_before_anything_is_written(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    pieces = iter([b"unread"])
    with (
        pytest.raises(NoScratchSpaceError, match=r"3\.00 GiB of disk"),
        scratch.scratch_file(pieces, 3 * 2**30),
    ):
        pass
    assert list(pieces) == [b"unread"]


def test_when_ram_is_short_the_file_is_flushed_as_it_is_written(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(free=0))
    monkeypatch.setattr(scratch, "FLUSH_BYTES", 1000)
    flushes = []
    monkeypatch.setattr(os, "fsync", flushes.append)
    with scratch.scratch_file([b"a" * 2000, b"b" * 2000], 4000) as path:
        assert Path(path).read_bytes() == b"a" * 2000 + b"b" * 2000
    assert len(flushes) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="tmpfs is Linux's")
def test_a_large_copy_refuses_a_folder_in_ram(monkeypatch):
    mount = SimpleNamespace(mountpoint=str(cache_folder("scratch")), fstype="tmpfs")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
    with pytest.raises(NoScratchSpaceError, match="itself in RAM"), scratch.scratch_file([], 2**30):
        pass
