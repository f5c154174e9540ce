"""Imported only once a command runs, since the observer's records would slow the help down."""

import click

from bench.measure.observer import Observer


class Notices(Observer):
    def notice(self, text: str) -> None:
        click.echo(text, err=True)
