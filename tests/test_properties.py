"""What must hold of any range, size, record or imported file, tried on seeded random ones."""

import csv
import io
import json
import random
import types
from contextlib import closing, suppress
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest

from bench.comparing.importing.files import read_results
from bench.records import store, units
from bench.records.base import Record
from bench.records.errors import InputError
from bench.records.point import Point
from bench.records.settings import SweepSettings
from bench.records.telemetry import Reading
from made_runs import point, stored

LETTERS = 'ab Z09é模🙂"\\/\n\r\t\x00\x85\u2028{}[],:'


@pytest.fixture
def dice():
    return random.Random(0)


def spelt(dice, tokens):
    ways = [str(tokens), f" {tokens} "]
    if tokens % 256 == 0:
        ways += [f"{tokens / 1024}k", f"{tokens / 1024} K"]
    return dice.choice(ways)


def any_tokens(dice):
    return dice.choice([dice.randint(256, 200_000), 256 * dice.randint(1, 4096)])


def test_a_doubling_range_keeps_both_ends_and_doubles_between(dice):
    for _ in range(500):
        first, last = sorted([any_tokens(dice), any_tokens(dice)])
        values = units.token_series(f"{spelt(dice, first)}..{spelt(dice, last)}")
        assert (values[0], values[-1]) == (first, last)
        assert all(after == min(2 * before, last) > before for before, after in pairwise(values))


def test_a_stepped_range_goes_as_far_as_its_step_allows(dice):
    for _ in range(500):
        (first, last), step = sorted([any_tokens(dice), any_tokens(dice)]), any_tokens(dice)
        text = f"{spelt(dice, first)}..{spelt(dice, last)}:{spelt(dice, step)}"
        values = units.token_series(text)
        assert values[0] == first
        assert last - step < values[-1] <= last
        assert all(after - before == step for before, after in pairwise(values))


def test_a_list_keeps_its_order_and_drops_repeats_however_spelt(dice):
    for _ in range(500):
        values = dice.choices([any_tokens(dice) for _ in range(4)], k=6)
        found = units.token_series(",".join(spelt(dice, value) for value in values))
        assert found == sorted(set(values), key=values.index)


def test_a_printed_size_can_be_typed_back(dice):
    for _ in range(2000):
        tokens = dice.choice([1, 512]) * dice.randint(0, 131072)
        assert units.parse_tokens(units.format_tokens(tokens)) == tokens
        size = round(2 ** dice.uniform(20, 42))
        assert units.parse_bytes(units.format_bytes(size)) == pytest.approx(size, rel=0.05)
        seconds = 10 ** dice.uniform(0, 5)
        typed = units.parse_duration(units.format_seconds(seconds))
        assert typed == pytest.approx(seconds, rel=0.25)


def test_a_size_is_exact_in_either_kind_of_unit(dice):
    factors = {"kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
    factors |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
    for _ in range(2000):
        number, unit = f"{dice.uniform(0, 999):.{dice.randint(0, 4)}f}", dice.choice([*factors])
        text = dice.choice([str, str.lower, str.upper])(number + dice.choice(["", " "]) + unit)
        assert units.parse_bytes(text) == int(Fraction(number) * factors[unit])


def test_any_text_gives_settings_that_read_back_or_else_an_input_error(dice):
    pieces = [*"0189kKm.,: -+e_", "..", "512", "8k", "GB", "GiB", "all", "full", "٣", "²", "inf"]
    pieces += ["9" * 15, "9" * 5000, "0.000001", "s", "h"]
    options = ["ctx", "depth", "gpu_layers", "cpu_moe", "ubatch", "threads", "vram", "timeout"]
    accepted = 0
    for _ in range(10_000):
        text = "".join(dice.choices(pieces, k=dice.randint(0, 4)))
        try:
            settings = SweepSettings.parse({dice.choice(options): text})
        except InputError:
            continue
        accepted += 1
        assert SweepSettings.model_validate_json(settings.model_dump_json()) == settings, text
    assert accepted > 200


def test_any_length_of_time_reads_back_from_a_stored_run(dice):
    for _ in range(500):
        number, (unit, seconds) = dice.randint(1, 999), dice.choice([("m", 60), ("h", 3600)])
        settings = SweepSettings.parse({"timeout": f"{number / 10}{unit}"})
        assert SweepSettings.model_validate_json(settings.model_dump_json()) == settings
        assert settings.timeout == number * seconds // 10


def made_up(dice, kind):
    """Any value of a record's field, from its annotation."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return made_up(dice, parts[0])
    if origin is Literal:
        return dice.choice(parts)
    if origin in (Union, types.UnionType):
        return made_up(dice, dice.choice(parts))
    if origin is tuple:
        kinds = parts[:1] * dice.randint(1, 3) if parts[-1] is ... else parts
        return tuple(made_up(dice, each) for each in kinds)
    if origin is dict:
        return {made_up(dice, parts[0]): made_up(dice, parts[1]) for _ in range(dice.randint(0, 2))}
    if issubclass(kind, Record):
        fields = {n: made_up(dice, field.annotation) for n, field in kind.model_fields.items()}
        if kind is Point:  # What is unknown is written as null.
            fields |= {"unknown": ()} | dict.fromkeys(dice.sample(["ctx", "threads"], k=1))
        return kind(**fields)
    return {
        types.NoneType: None,
        bool: dice.random() < 0.5,
        int: dice.randint(1, 2 ** dice.randint(1, 62)),
        float: 10 ** dice.uniform(-7, 10),
        str: "".join(dice.choices(LETTERS, k=dice.randint(0, 8))),
    }[kind]


@pytest.fixture
def folder(results):
    return results / stored(results, [], [])


@pytest.mark.parametrize("kind", store.LOGS, ids=store.LOGS.values())
def test_any_record_comes_back_from_disk_as_it_was(dice, folder, kind):
    records = tuple(made_up(dice, kind) for _ in range(30))
    with closing(store.RunWriter(folder)) as writer:
        for record in records:
            writer.add(record)
    assert getattr(store.read_run(folder), store.LOGS[kind]) == records


def test_any_reading_comes_back_from_disk_as_it_was(dice, folder):
    readings = [made_up(dice, Reading) for _ in range(100)]
    with closing(store.RunWriter(folder)) as writer:
        writer.add_readings(readings)
    assert store.read_telemetry(folder) == readings


@pytest.mark.parametrize("name", ["coder", "modèle-模型"])
def test_a_log_cut_at_any_byte_keeps_its_whole_points_and_takes_more(dice, folder, name):
    first, second = point(name, depth=0), point(name)
    whole, line = (each.model_dump_json().encode() + b"\n" for each in (first, second))
    at_name = line.index(name.encode())
    for cut in [*dice.sample(range(len(line) - 1), 20), *range(at_name, at_name + 16)]:
        (folder / store.POINTS).write_bytes(whole + line[:cut])
        assert store.read_run(folder).points == (first,)
        with closing(store.RunWriter(folder)) as writer:
            writer.add(second)
        assert store.read_run(folder).points == (first, second)


def any_results(dice):
    """Rows as llama-bench would give them, and each point's layers, depth and two speeds."""
    rows, points = [], []
    for layers in dice.sample(range(100), dice.randint(1, 3)):
        for depth in dice.sample([0, 512, 4096, 131072], dice.randint(1, 3)):
            speeds = [round(10 ** dice.uniform(-1, 4.5), 2) for _ in range(2)]
            points.append((layers, depth, *speeds))
            for (prompt, generated), speed in zip([(512, 0), (0, 128)], speeds, strict=True):
                row = {"build_commit": "abc1234", "model_type": "llama 8B", "n_gpu_layers": layers}
                row |= {"n_prompt": prompt, "n_gen": generated, "n_depth": depth}
                row |= {"avg_ns": round((prompt + generated) / speed * 1e9), "avg_ts": speed}
                rows.append(row | {"stddev_ts": round(speed / 50, 2)})
    return rows, points


def as_markdown(rows):
    lines = ["| model | ngl | test | t/s |", "| --- | --: | ---: | --: |"]
    for row in rows:
        test = f"pp{row['n_prompt']}" if row["n_prompt"] else f"tg{row['n_gen']}"
        test += f" @ d{row['n_depth']}" if row["n_depth"] else ""
        speed = f"{row['avg_ts']:.2f} ± {row['stddev_ts']:.2f}"
        lines.append(f"| {row['model_type']} | {row['n_gpu_layers']} | {test} | {speed} |")
    return "\n".join(lines) + "\n"


def as_csv(rows):
    print(",".join(rows[0]), file=(text := io.StringIO()))
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(map(dict.values, rows))
    return text.getvalue()


FORMATS = {
    "md": as_markdown,
    "csv": as_csv,
    "json": lambda rows: json.dumps(rows, indent=2),
    "jsonl": lambda rows: "".join(json.dumps(row) + "\n" for row in rows),
}


def imported(text):
    Path("file").write_text(text, encoding="utf-8")
    return read_results(Path("file"), None, lambda notice: None)


def figures(run):
    return [
        (p.gpu_layers, p.depth, *(tps and round(tps, 6) for tps in (p.prefill_tps, p.decode_tps)))
        for p in run.points
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_any_results_import_to_their_own_figures(dice, form):
    for _ in range(50):
        rows, points = any_results(dice)
        assert figures(imported(FORMATS[form](rows))) == points


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_cut_anywhere_is_refused_or_gives_only_true_figures(dice, form):
    for _ in range(300):
        rows, points = any_results(dice)
        text = FORMATS[form](rows)
        with suppress(InputError):
            *whole, last = figures(imported(text[: dice.randrange(len(text))]))
            true = points[len(whole)]
            assert (whole, last in (true, (*true[:3], None))) == (points[: len(whole)], True)


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_file_is_refused_in_one_line_or_gives_a_run_that_can_be_stored(dice, form):
    scraps = [*'|,;"{}[]:-\n\t 0.', "", "e99", "e-99", "NaN", "null", "±", "9" * 30, r"\ud800", "٣"]
    refusals = []
    for _ in range(500):
        text = FORMATS[form](any_results(dice)[0][:4])
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(text))
            text = text[:at] + dice.choice(scraps) + text[at + dice.choice([0, 1, 5]) :]
        try:
            run = imported(text)
        except InputError as error:
            refusals.append(str(error))
        else:
            assert all(Point.model_validate_json(p.model_dump_json()) == p for p in run.points)
    assert 0 < len(refusals) < 500
    assert all(line.startswith("file") and line.isprintable() for line in refusals)
