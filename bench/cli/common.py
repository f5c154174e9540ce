"""Options and output that every command shares."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

    from bench.measure.observer import Observer
    from bench.records.run import Run

NEGATIVE = 1

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
results_option = click.option(
    "--results",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Where runs are kept. Default: bench.toml's, else your data folder.",
)


def option_group(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


device_options = option_group(
    click.option("--device", metavar="NAMES", help="Such as CUDA0, or none. Default: every GPU."),
    click.option(
        "--rpc",
        metavar="HOST:PORT",
        multiple=True,
        callback=lambda _context, _option, servers: servers or None,
        help="A llama.cpp RPC server to use.",
    ),
)
launch_options = option_group(
    click.option("--ctx", metavar="SIZES", help="Windows to allocate. Default: 8k..128k."),
    click.option("--gpu-layers", metavar="COUNTS", help="Counts, all or auto. Default: auto."),
    click.option("--cpu-moe", metavar="COUNTS", help="Layers whose experts stay on the CPU."),
    click.option("--cpu-moe-from", metavar="first|last", help="Which layers those are."),
    click.option("--kv", metavar="TYPES", help="Cache types, such as f16,q8_0. Default: f16."),
    click.option("--ubatch", metavar="SIZES", help="Micro-batch sizes. Default: 512, or auto's."),
    click.option("--threads", metavar="COUNTS", help="Default: one for each performance core."),
    click.option("--flash-attn", metavar="MODES", help="Any of on, off, auto. Default: auto."),
    device_options,
)


def notices() -> "Observer":
    """An observer that prints notices on stderr."""
    from bench.measure.observer import Observer

    class Notices(Observer):
        def notice(self, text: str) -> None:
            click.echo(text, err=True)

    return Notices()


def show(renderable: "RenderableType") -> None:
    from rich.console import Console

    # A file or a pipe has no edge to wrap at.
    Console(highlight=False, width=None if Console().is_terminal else 200).print(renderable)


def show_json(document: object) -> None:
    import json

    click.echo(json.dumps(document, indent=2))


def show_run(run: "Run", as_json: bool) -> None:
    from bench.records.store import PLOT
    from bench.reporting.tables import run_report

    if as_json:
        return show_json(run.model_dump(mode="json"))
    show(run_report(run))
    if (run.folder / PLOT).exists():
        click.echo(f"Plot:   {run.folder / PLOT}")
    click.echo(f"Folder: {run.folder}")
