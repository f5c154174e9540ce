"""The `bench` command. Commands import their work when they run, so that help is instant."""

import io
import sys
from typing import Any

import click

from bench import __version__
from bench.cli.baseline import baseline
from bench.cli.check import check
from bench.cli.compare import compare
from bench.cli.completion import add_suggestions
from bench.cli.importing import import_results
from bench.cli.models import models
from bench.cli.plan import plan
from bench.cli.profile import profile
from bench.cli.qualify import qualify
from bench.cli.replay import replay
from bench.cli.report import report
from bench.cli.runs import runs
from bench.cli.sweep import sweep
from bench.cli.trial import trial
from bench.records.errors import BenchError

INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BenchError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bench")
def main() -> None:
    """Measure local GGUF models at the long contexts that coding agents use.

    \b
    Example:
      bench sweep model.gguf --ctx 8k..128k
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale has ± or a model's name.


for command in (
    sweep,
    plan,
    models,
    qualify,
    replay,
    profile,
    baseline,
    check,
    compare,
    import_results,
    trial,
    report,
    runs,
):
    main.add_command(command)
add_suggestions(main)
