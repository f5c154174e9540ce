"""Options and output that every command shares."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

    from bench.measure.observer import Observer
    from bench.records.run import Run

NEGATIVE, INCONCLUSIVE = 1, 3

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
vram_cap_option = click.option(
    "--vram", metavar="SIZE", help="The most to use on each GPU, such as 10GiB."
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


one_launch_options = option_group(
    click.option("--gpu-layers", metavar="COUNT", help="A count, all or auto. Default: auto."),
    click.option("--cpu-moe", metavar="COUNT", help="Layers whose experts stay on the CPU."),
    click.option("--cpu-moe-from", metavar="first|last", help="Which layers those are."),
    click.option("--kv", metavar="TYPE", help="The cache's type. Default: f16."),
    click.option("--ubatch", metavar="SIZE", help="The micro-batch. Default: 512."),
    click.option("--threads", metavar="COUNT", help="Default: one for each performance core."),
    click.option("--flash-attn", metavar="on|off|auto", help="Default: auto."),
    vram_cap_option,
    device_options,
)


api_option = click.option(
    "--api", metavar="openai|anthropic|ollama", help="Default: the server's own."
)
key_options = option_group(
    click.option(
        "--api-key-env", metavar="VARIABLE", help="The variable that holds the URL's key."
    ),
    click.option("--api-key", metavar="KEY", help="The key itself, which `ps` shows to others."),
)
server_options = option_group(
    click.option("--server", metavar="llama-server|ollama|URL", help="Go through this server."),
    click.option("--model", metavar="NAME", help="The model's name on the server at that URL."),
    api_option,
    key_options,
)


class CommandWithTail(click.Command):
    """What follows `--` is another program's command line, passed as `command`."""

    def __init__(self, *arguments: Any, tail: str = "COMMAND", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._tail = tail

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), f"[-- {self._tail}...]"]


def notices() -> "Observer":
    """An observer that prints notices on stderr."""
    from bench.cli.notices import Notices

    return Notices()


def show(renderable: "RenderableType", stderr: bool = False) -> None:
    from rich.console import Console

    # A file or a pipe has no edge to wrap at.
    width = None if Console(stderr=stderr).is_terminal else 200
    Console(stderr=stderr, highlight=False, width=width).print(renderable)


def show_json(document: object) -> None:
    import json

    click.echo(json.dumps(document, indent=2))


def show_run(run: "Run", as_json: bool) -> None:
    from bench.records.store import PLOT
    from bench.reporting.checklist import checklist
    from bench.reporting.replay_tables import replay_report
    from bench.reporting.tables import run_report
    from bench.reporting.trial_tables import trial_report

    if as_json:
        return show_json(run.model_dump(mode="json"))
    reports = {"replay": replay_report, "trial": trial_report}
    show(checklist(run.checks) if run.kind == "qualify" else reports.get(run.kind, run_report)(run))
    if (run.folder / PLOT).exists():
        click.echo(f"Plot:   {run.folder / PLOT}")
    click.echo(f"Folder: {run.folder}")
