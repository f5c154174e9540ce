import pytest

from bench.records.errors import InputError
from bench.records.settings import SweepSettings
from bench.records.units import format_bytes, format_tokens, parse_bandwidth, parse_bytes


def parse(**options):
    return SweepSettings.parse(options)


@pytest.mark.parametrize(
    ("text", "windows"),
    [
        ("8k..128k", (8192, 16384, 32768, 65536, 131072)),
        ("8K..32K:8K", (8192, 16384, 24576, 32768)),
        (" 8k, 24k ,", (8192, 24576)),
        ("8k..24k", (8192, 16384, 24576)),
        ("8k..8k", (8192,)),
        ("1.5k,1536,1m", (1536, 1048576)),
        ([4096, "8k..16k"], (4096, 8192, 16384)),
        (4096, (4096,)),
    ],
)
def test_windows_are_values_lists_or_ranges(text, windows):
    assert parse(ctx=text).ctx == windows


def test_count_ranges_step_by_one_unless_told():
    assert parse(gpu_layers="10..12,ALL").gpu_layers == (10, 11, 12, "all")
    assert parse(cpu_moe="0..20:8").cpu_moe == (0, 8, 16)


def test_words_may_be_in_any_case_and_switches_may_be_booleans():
    settings = parse(kv="F16,Q8_0", flash_attn=[True, False], fill="REAL")
    assert (settings.kv, settings.flash_attn) == (("f16", "q8_0"), ("on", "off"))
    assert settings.fill == "real"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ctx": "128k..8k"}, "--ctx: the range 128k..8k is reversed. Write 8k..128k"),
        ({"ctx": "8k..16k:0"}, "step of 0"),
        ({"ctx": "lots"}, "not a number of tokens"),
        ({"ctx": "8.192"}, "not a whole number"),
        ({"ctx": "32,000"}, "commas separate values"),
        ({"ctx": "8"}, "256"),
        ({"ctx": ""}, "no value"),
        ({"ctx": "1k..60m:1"}, "over 10,000 points"),
        ({"ctx": "999m"}, "past the limit"),
        ({"depth": "0..8k"}, "cannot double from 0"),
        ({"gpu_layers": "-1"}, "--gpu-layers: '-1' is not a whole number"),
        ({"threads": "0"}, "--threads: 0"),
        ({"kv": "q9"}, "q8_0"),
        ({"rpc": "somewhere"}, "HOST:PORT"),
        ({"samples": "0"}, "--samples"),
        ({"windows": "8k"}, "no such setting"),
    ],
)
def test_a_bad_value_is_named_with_its_option(options, message):
    with pytest.raises(InputError, match=message):
        parse(**options)


def test_stored_settings_read_back_the_same():
    settings = parse(ctx="3000,8k", depth="0,1k,full", gpu_layers="0,all", rpc="127.0.0.1:9")
    assert SweepSettings.model_validate_json(settings.model_dump_json()) == settings


def test_sizes_are_written_in_the_unit_that_they_name():
    assert format_bytes(12226 * 2**20) == "11.94 GiB"
    assert [format_tokens(n) for n in (0, 3000, 7680, 131072)] == ["0", "3000", "7.5k", "128k"]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("12GB", 12_000_000_000),
        ("12GiB", 12_884_901_888),
        ("12g", 12_884_901_888),
        ("11.5 GiB", 12_348_030_976),
        (" 512 mb ", 512_000_000),
    ],
)
def test_sizes_mean_what_they_say(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["672", "672GB/s", "672 gb/s", "0.672 TB/s"])
def test_a_bandwidth_is_in_makers_units(text):
    assert parse_bandwidth(text) == 672e9
