"""The steps that a worker performs: load, open a context, reach a depth, take samples."""

import os
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import numpy as np

from bench.engine.buffers import read_buffers, read_host_weights, read_rehearsal
from bench.engine.messages import (
    Answer,
    Header,
    HostWeight,
    Inventory,
    Loaded,
    LoadRequest,
    Opened,
    Rehearsal,
    Sample,
    ScoredSample,
    Timing,
)
from bench.engine.native.bandwidth import weights_per_second
from bench.engine.native.context import PARTIAL, Context
from bench.engine.native.copying import BLOCK_TOKENS, copy_to_depth
from bench.engine.native.devices import DeviceHandle, engine_build, find_devices
from bench.engine.native.header import read_header
from bench.engine.native.model import LoadedModel, Tokens
from bench.engine.native.slot import Slot
from bench.records.errors import InfrastructureError, InputError
from bench.records.launch import DECODE_TOKENS, LEAST_PREFILL_TOKENS, Launch
from bench.records.workload import reference_text

DRY_MODELS_KEPT = 4


def _span(text: Tokens, start: int, count: int) -> Tokens:
    """The text is a loop: samples read on from its start, and the context leads up to there."""
    return text.take(np.arange(start, start + count) % len(text))


class Session:
    """The methods are documented on `bench.engine.client.Engine`, which calls them."""

    def __init__(self) -> None:
        self._devices: dict[str, DeviceHandle] = {}
        self._dry_models: dict[LoadRequest, LoadedModel] = {}
        self._context: Context | None = None
        self._depth = 0
        self._partial_state = memoryview(b"")

    @property
    def context(self) -> Context:
        assert self._context, "open() comes first"
        return self._context

    def connect(self, rpc: Sequence[str]) -> Inventory:
        self._devices = find_devices(rpc)
        return Inventory(engine_build(), tuple(found.device for found in self._devices.values()))

    def header(self, path: Path) -> Header:
        return read_header(path)

    @property
    def _device_of(self) -> dict[str, str]:
        return {found.buffer_name: name for name, found in self._devices.items()}

    def _handles(self, request: LoadRequest) -> list[DeviceHandle]:
        if lost := set(request.devices) - set(self._devices):
            raise InfrastructureError(f"The engine no longer sees {min(lost)}. Check its driver.")
        return [self._devices[name] for name in request.devices]

    def _dry_model(self, request: LoadRequest) -> LoadedModel:
        """The latest few are kept, since one load serves many windows."""
        like = next(
            (m for other, m in self._dry_models.items() if other.path == request.path), None
        )
        # The engine names a tensor's buffer only when it is overridden.
        to_cpu = None if request.placement.gpu_layers else "."
        kept = self._dry_models.pop(request, None)
        self._dry_models[request] = kept or LoadedModel(
            request, self._handles(request), dry=True, to_cpu=to_cpu, like=like
        )
        if len(self._dry_models) > DRY_MODELS_KEPT:
            self._dry_models.pop(next(iter(self._dry_models))).close()
        return self._dry_models[request]

    def host_weights(self, request: LoadRequest) -> tuple[HostWeight, ...]:
        return read_host_weights(self._dry_model(request).log)

    def rehearse(self, request: LoadRequest, launch: Launch) -> Rehearsal:
        context = Context(self._dry_model(request), launch)
        context.close()
        return read_rehearsal(context.model.log + context.log, self._device_of)

    def bandwidth(self, device: str, size_bytes: int, threads: int) -> float:
        return weights_per_second(self._devices.get(device), size_bytes, threads)

    def free_bytes(self) -> dict[str, int]:
        return {handle.device.name: handle.free_bytes() for handle in self._in_use}

    def load(self, request: LoadRequest, workload: str) -> Loaded:
        self._in_use = self._handles(request)
        started = perf_counter()
        self._model = LoadedModel(request, self._in_use)
        seconds = perf_counter() - started
        self._workload = self._model.tokenize(workload)
        self._reference = self._model.tokenize(reference_text())
        if len(self._workload) < 4 * DECODE_TOKENS:
            raise InputError(f"--text gives only {len(self._workload)} tokens. Name a longer text.")
        # Without the scored passage, which a deep context would otherwise give away.
        self._history = self._workload[2 * DECODE_TOKENS :]
        self._near_tokens = max(BLOCK_TOKENS, self._model.sliding_window)
        return Loaded(seconds, self._model.vocabulary)

    def open(self, launch: Launch) -> Opened:
        if self._context:
            self._context.close()
            self._context = None
        started = perf_counter()
        self._context = context = Context(self._model, launch)
        seconds = perf_counter() - started
        self.clear()
        buffers = read_buffers(self._model.log + context.log, self._device_of)
        return Opened(seconds, buffers, context.flash_attn)

    def clear(self) -> None:
        self.context.clear()
        self._depth, self._slot = 0, Slot(self.context)

    def touch_buffers(self) -> None:
        self.context.touch_buffers(_span(self._history, 0, self.context.launch.ubatch))

    def least_copied_depth(self) -> int:
        return self._near_tokens + LEAST_PREFILL_TOKENS

    def copy_to(self, depth: int) -> None:
        far = self._model.opening(_span(self._history, 0, BLOCK_TOKENS))
        near = self._model.opening(_span(self._history, -self._near_tokens, self._near_tokens))
        copy_to_depth(self.context, far, near, depth)
        self.settle(depth)

    def fill_towards(self, depth: int) -> Timing:
        count = min(self.context.launch.batch_tokens, depth - self._depth)
        tokens = self._continuing(_span(self._history, self._depth - depth, count))
        seconds = self.context.evaluate(tokens, self._depth)
        self._depth += count
        if self._depth == depth:
            self.settle(depth)
        return Timing(count, seconds)

    def prefill(self, sample: int) -> Sample:
        count = self.context.launch.sample_tokens
        tokens = self._continuing(_span(self._workload, sample * count, count))
        kernel_s = os.times().system
        seconds = self.context.evaluate(tokens, self._depth)
        kernel_s = os.times().system - kernel_s
        self.context.logits()
        self.context.rewind(self._depth, self._partial_state)
        return Sample(count, seconds, kernel_s)

    def decode(
        self, sample: int, reference: bool = False, count: int = DECODE_TOKENS
    ) -> ScoredSample:
        # Fresh text for each sample: a repeat would find its experts already in cache.
        text = self._reference if reference else self._workload
        tokens = self._continuing(_span(text, sample * LEAST_PREFILL_TOKENS, count + 1))
        seconds = loss = 0.0
        kernel_s = os.times().system
        for index in range(count):
            seconds += self.context.evaluate(tokens[index : index + 1], self._depth + index)
            logits = self.context.logits()
            top = logits.max()
            loss += float(np.log(np.exp(logits - top).sum()) + top - logits[tokens[index + 1]])
        kernel_s = os.times().system - kernel_s
        self.context.rewind(self._depth, self._partial_state)
        return ScoredSample(count, seconds, kernel_s, loss / count)

    def answer(self, messages: Sequence[tuple[str, str]], reply: str) -> Answer:
        return self._slot.answer(messages, reply)

    def _continuing(self, tokens: Tokens) -> Tokens:
        return tokens if self._depth else self._model.opening(tokens)

    def settle(self, depth: int) -> None:
        """Take the context as it stands to be at `depth`, for samples to return to."""
        self._depth = depth
        self._partial_state = self.context.save(PARTIAL)
