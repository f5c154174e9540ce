from pathlib import Path

import pytest

from bench.records.config import read_config
from bench.records.errors import InputError
from bench.records.workload import read_workload

CODE = "".join(f"def step_{n}(value):\n    return value + {n}\n" for n in range(100))


def test_the_reference_text_is_frozen():
    assert (
        read_workload(None).id.sha256
        == "4b9dafec4f4970cb43f679e046e56b46b1139caa1d1541c5af4e39cce41a8d83"
    )


def test_paths_in_the_config_are_beside_it_from_any_subfolder(tmp_path, monkeypatch):
    Path("bench.toml").write_text('results = "kept"\nmodels = ["a.gguf", "standin:tiny-moe"]')
    Path("deep/er").mkdir(parents=True)
    monkeypatch.chdir("deep/er")
    config = read_config()
    assert config.results == tmp_path / "kept"
    assert config.models == (str(tmp_path / "a.gguf"), "standin:tiny-moe")


def test_a_config_saved_by_notepad_and_spelt_as_options_is_read():
    Path("bench.toml").write_bytes(b"\xef\xbb\xbf[Sweep]\r\nGPU-Layers = 4\r\n")
    assert read_config().sweep == {"gpu_layers": 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("result = 'x'", "bench.toml: unknown key result"),
        ("[sweep]\nctx = '9k..2k'", "bench.toml: sweep.ctx: the range"),
        ("[sweep]\nctxx = 1", "sweep.ctxx: there is no such setting"),
        ("[sweep]\ncpu-moe = 1\ncpu_moe = 2", "set twice"),
        ("models = [3]", "models takes paths"),
        ("[sweep]\nctx = 8k", "line 2"),
    ],
)
def test_a_bad_config_names_the_file_and_the_key(text, message):
    Path("bench.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config()


def test_options_win_over_the_config(sweep):
    Path("bench.toml").write_text(
        'results = "runs"\nmodels = "standin:tiny-moe"\n'
        '[sweep]\nctx = "4k"\nkv = "q8_0"\ndevice = "none"'
    )
    [point] = sweep(ctx="1k", depth=0).points
    assert (point.model, point.ctx, point.kv_type) == ("standin:tiny-moe", 1024, "q8_0")


def test_line_endings_and_a_byte_order_mark_do_not_change_the_workload():
    Path("unix.py").write_bytes(CODE.encode())
    Path("windows.py").write_bytes(CODE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_workload("unix.py").id.sha256 == read_workload("windows.py").id.sha256


def test_a_folder_gives_its_text_files_but_not_hidden_or_binary_ones():
    Path("src/.git").mkdir(parents=True)
    Path("src/main.py").write_text(CODE)
    Path("src/.env").write_text("hidden")
    Path("src/.git/config").write_text("hidden")
    Path("src/logo.png").write_bytes(b"\x89PNG\0")
    assert read_workload("src").text.strip() == CODE.strip()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be read"), (b"x = 1", "5 characters"), (CODE.encode("utf-16"), "not UTF-8")],
    ids=["missing", "short", "utf-16"],
)
def test_an_unusable_text_is_refused(content, message):
    if content:
        Path("code.py").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_workload("code.py")
