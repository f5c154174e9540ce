"""Options and output that every command shares."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

    from bench.records.run import Run

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
results_option = click.option(
    "--results",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Where runs are kept. Default: bench.toml's, else your data folder.",
)


def show(renderable: "RenderableType") -> None:
    from rich.console import Console

    console = Console(highlight=False)
    console.print(renderable, width=None if console.is_terminal else 200)


def show_json(document: object) -> None:
    import json

    click.echo(json.dumps(document, indent=2))


def show_run(run: "Run", as_json: bool) -> None:
    from bench.records.store import PLOT
    from bench.report.tables import run_report

    if as_json:
        return show_json(run.model_dump(mode="json"))
    show(run_report(run))
    if (run.folder / PLOT).exists():
        click.echo(f"Plot:   {run.folder / PLOT}")
    click.echo(f"Folder: {run.folder}")
