"""A sweep's settings, checked, from text as typed or from Python values."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from bench.records.base import Record
from bench.records.errors import InputError
from bench.records.launch import Fill, FlashAttention, KvType
from bench.records.units import count_series, token_series, word_series

CPU_ONLY = "none"


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_as_text, value))
    return str(value)


def _series(parse: Callable[..., object], *words: str) -> BeforeValidator:
    def validate(value: object) -> object:
        try:
            return parse(_as_text(value), words)
        except InputError as error:
            raise ValueError(str(error)) from None

    return BeforeValidator(validate)


def _names(value: object) -> list[str]:
    names = (name.strip() for name in _as_text(value).split(","))
    return list(dict.fromkeys(name for name in names if name))


def _endpoints(value: object) -> list[str]:
    for endpoint in _names(value):
        match = re.fullmatch(r"[\w.-]+:([0-9]{1,5})", endpoint)
        if not match or not 0 < int(match[1]) < 65536:
            raise ValueError(f"{endpoint!r} is not HOST:PORT, such as 127.0.0.1:50052.")
    return _names(value)


Layers = Annotated[tuple[int | Literal["all"], ...], _series(count_series, "all")]
Threads = Annotated[tuple[Annotated[int, Field(ge=1, le=512)], ...], _series(count_series)]
Windows = Annotated[tuple[Annotated[int, Field(ge=256)], ...], _series(token_series)]


class SweepSettings(Record):
    """Each field is the `bench sweep` option of the same name."""

    model_config = ConfigDict(extra="forbid")

    ctx: Windows = (8192, 16384, 32768, 65536, 131072)
    depth: Annotated[tuple[int | Literal["full"], ...], _series(token_series, "full")] = (0, "full")
    gpu_layers: Layers = ("all",)
    cpu_moe: Layers = (0,)
    kv: Annotated[tuple[KvType, ...], _series(word_series, *get_args(KvType))] = ("f16",)
    ubatch: Annotated[tuple[Annotated[int, Field(ge=1)], ...], _series(token_series)] = (512,)
    threads: Threads | None = None
    flash_attn: Annotated[
        tuple[FlashAttention, ...], _series(word_series, *get_args(FlashAttention))
    ] = ("auto",)
    device: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    rpc: Annotated[tuple[str, ...], BeforeValidator(_endpoints)] = ()
    text: Annotated[str, BeforeValidator(str)] | None = None
    samples: Annotated[int, Field(ge=1, le=1000)] | None = None
    fill: Annotated[Fill, BeforeValidator(lambda value: str(value).lower())] = "copy"
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1800

    @classmethod
    def parse(cls, options: Mapping[str, Any], name_of: Callable[[str], str]) -> Self:
        """Check `options`. An error calls the faulty one `name_of(key)`."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                problem = f"there is no such setting. Choose from {', '.join(cls.model_fields)}."
            elif first["type"] == "value_error":
                problem = str(first["ctx"]["error"])
            else:
                problem = f"{first['input']!r} {first['msg'].removeprefix('Input ')}."
            raise InputError(f"{name_of(str(first['loc'][0]))}: {problem}") from None


def option_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")
