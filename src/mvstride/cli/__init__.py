"""The `mvstride` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from mvstride.cli import captures, evaluation, experiment, geoug, questions, report, review, scenes, training
from mvstride.errors import plain_errors
from mvstride.machine import set_up_process

app = typer.Typer(
    help="Teach a vision-language model multi-view spatial reasoning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
scenes.app.add_typer(captures.app)
app.add_typer(scenes.app, name="scenes")
app.add_typer(geoug.app, name="geoug")
for group in (experiment, questions, review, training, evaluation, report):
    app.add_typer(group.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"mvstride {version('mvstride')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    set_up_process()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with plain_errors():
        app()
