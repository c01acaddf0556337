"""`mvstride geoug data` and `mvstride geoug audit`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def data(
    scenes: Annotated[list[Path], typer.Argument(help="Scene folders, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for the data files.")],
    seed: Annotated[int | None, typer.Option(help="0 unless the settings say otherwise.")] = None,
    settings: Annotated[Path | None, typer.Option(help="A YAML file; see docs/geoug-data.md.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as questions.per_scene=20."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. The output is the same.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a different dataset.")] = False,
) -> None:
    """Write depth, new-view and first-person records, and cue-balanced questions, split by scene."""
    from rich.console import Console
    from rich.progress import Progress

    from mvstride.geoug.data.build import build
    from mvstride.geoug.data.report import print_summary
    from mvstride.geoug.data.settings import DataSettings
    from mvstride.settings import merge, parse_overrides, read_yaml, validate

    overrides = parse_overrides([f"--{change}" for change in changes or ()])
    overrides |= {} if seed is None else {"seed": seed}
    chosen = validate(
        DataSettings, merge(read_yaml(settings) if settings else {}, overrides), settings or "--set"
    )
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Scenes")
        summary = build(
            scenes,
            out,
            chosen,
            workers=workers,
            overwrite=overwrite,
            progress=lambda done, count: bar.update(task, completed=done, total=count),
        )
    print_summary(summary, chosen, out)


@app.command()
def audit(
    benchmark: Annotated[
        str, typer.Argument(help="A file of records, a benchmark's name, or NAME=PATH for a local copy.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score the 2D rule, which sees only where things lie in the image. 50% is balanced."""
    import json

    from mvstride.evaluation import cues
    from mvstride.evaluation.tables import print_tables

    result = cues.audit_benchmark(benchmark)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_tables([cues.audit_table(benchmark, result)])
