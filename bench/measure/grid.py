"""From settings to the points of a sweep, ordered so that one load serves as many as it can."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from bench.records.errors import InputError
from bench.records.launch import Launch
from bench.records.point import Target
from bench.records.run import Model
from bench.records.settings import SweepSettings
from bench.records.units import MAX_POINTS, format_tokens


def check_grid(settings: SweepSettings, models: int) -> None:
    """Refuse a grid that is too large, or a depth that no window holds, before any work."""
    axes = (settings.ctx, settings.depth, settings.gpu_layers, settings.cpu_moe, settings.kv)
    more_axes = (settings.ubatch, settings.threads or (1,), settings.flash_attn)
    if (size := models * math.prod(map(len, axes + more_axes))) > MAX_POINTS:
        raise InputError(
            f"This grid has {size:,} points, and the limit is {MAX_POINTS:,}. "
            "Use fewer values or larger steps."
        )
    deepest = max(Launch(ctx=max(settings.ctx), ubatch=n).full_depth for n in settings.ubatch)
    for depth in settings.depth:
        if depth != "full" and depth > deepest:
            raise InputError(
                f"--depth {format_tokens(depth)} leaves no room for a sample in a "
                f"{format_tokens(max(settings.ctx))} window. Use `full` ({deepest}), or a "
                "larger --ctx."
            )


def targets(settings: SweepSettings, models: Sequence[Model], has_device: bool) -> list[Target]:
    return [
        Target(**dict(launch), model=model.name, depth=depth)
        for model in models
        for launch in _launches(settings, model, has_device)
        for depth in sorted({launch.full_depth if d == "full" else d for d in settings.depth})
        if depth <= launch.full_depth
    ]


def _launches(settings: SweepSettings, model: Model, has_device: bool) -> Iterator[Launch]:
    def up_to(limit: int, values: Sequence[int | str]) -> list[int]:
        counts = (min(value, limit) if isinstance(value, int) else limit for value in values)
        return list(dict.fromkeys(counts))

    assert settings.threads
    axes = {
        "gpu_layers": up_to(model.layers + 1 if has_device else 0, settings.gpu_layers),
        "cpu_moe": up_to(model.layers if model.experts else 0, settings.cpu_moe),
        "kv_type": settings.kv,
        "flash_attn": settings.flash_attn,
        "ubatch": settings.ubatch,
        "threads": settings.threads,
        "ctx": sorted(settings.ctx),
    }
    for values in product(*axes.values()):
        yield Launch.model_validate(dict(zip(axes, values, strict=True)))


def why_unsupported(target: Target, model: Model) -> str | None:
    if model.trained_ctx and target.ctx > model.trained_ctx:
        return f"past the model's trained window of {format_tokens(model.trained_ctx)}"
    if target.ctx < target.sample_tokens:
        return f"the window is smaller than one sample of {target.sample_tokens} tokens"
    return None
