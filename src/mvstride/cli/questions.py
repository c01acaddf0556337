"""`mvstride generate` and `mvstride audit`."""

from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import (
    DatasetSeed,
    DatasetWorkers,
    Overwrite,
    Scenes,
    Url,
    UrlSettings,
    dataset_settings,
    endpoint_of,
)
from mvstride.errors import UserError
from mvstride.terminal import progress_bar

app = typer.Typer()


@app.command()
def generate(
    scenes: Scenes,
    out: Annotated[Path, typer.Option(help="The folder for stage1, stage2, stage3 and test.jsonl.")],
    seed: DatasetSeed = None,
    settings: Annotated[Path | None, typer.Option(help="A file like data/generator.yaml.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as total.level3=20000."),
    ] = None,
    workers: DatasetWorkers = None,
    overwrite: Overwrite = False,
) -> None:
    """Write questions of all three levels about the scenes, split by room."""
    from mvstride.questions import api
    from mvstride.questions.generation.report import print_summary
    from mvstride.questions.settings import GeneratorSettings

    chosen = dataset_settings(GeneratorSettings, settings, changes, seed)
    with progress_bar("scenes") as progress:
        summary = api.generate(scenes, out, chosen, workers=workers, overwrite=overwrite, progress=progress)
    print_summary(summary, chosen, out)


@app.command()
def audit(
    folder: Annotated[Path, typer.Argument(help="The --out of `mvstride generate`.")],
    sample: Annotated[int, typer.Option(min=1, help="Level III items of each type to guess.")] = 6000,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    judge: Annotated[str | None, typer.Option(metavar="MODEL", help="A vision model at --endpoint.")] = None,
    judge_sample: Annotated[int, typer.Option(min=1, help="Records that the judge is shown.")] = 200,
    endpoint: Url = None,
    endpoint_settings: UrlSettings = None,
) -> None:
    """Count a dataset's records, and score baselines that see no image or only one."""
    import json

    from mvstride.questions.audit import checks as auditing
    from mvstride.questions.generation.report import print_audit
    from mvstride.questions.review import judge as judging

    if bool(judge) != bool(endpoint):
        raise UserError("--judge MODEL and --endpoint URL go together")
    server = endpoint_of(judge, endpoint, endpoint_settings) if judge and endpoint else None
    result = auditing.audit(folder, sample)
    judgement = judging.judge(folder, server, judge_sample) if server else None
    if as_json:
        print(json.dumps(vars(result) | {"judge": judgement}, default=vars, indent=2))
    else:
        print_audit(result)
        if judgement:
            print("\n" + judging.describe(judgement))
