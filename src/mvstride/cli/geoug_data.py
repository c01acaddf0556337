"""`mvstride geoug data` and `mvstride geoug audit`."""

from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import DatasetSeed, DatasetWorkers, Overwrite, Scenes, dataset_settings
from mvstride.terminal import progress_bar

app = typer.Typer()


@app.command()
def data(
    scenes: Scenes,
    out: Annotated[Path, typer.Option(help="The folder for the data files.")],
    seed: DatasetSeed = None,
    settings: Annotated[Path | None, typer.Option(help="A YAML file; see docs/geoug-data.md.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as questions.per_scene=20."),
    ] = None,
    workers: DatasetWorkers = None,
    overwrite: Overwrite = False,
) -> None:
    """Write depth, new-view and first-person records, and cue-balanced questions, split by room."""
    from mvstride.geoug.data.build import build
    from mvstride.geoug.data.report import print_summary
    from mvstride.geoug.data.settings import DataSettings

    chosen = dataset_settings(DataSettings, settings, changes, seed)
    with progress_bar("scenes") as progress:
        summary = build(scenes, out, chosen, workers=workers, overwrite=overwrite, progress=progress)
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

    from mvstride.evaluation.tables import print_tables
    from mvstride.geoug.evaluation import cues

    result = cues.audit_benchmark(benchmark)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_tables([cues.audit_table(benchmark, result)])
