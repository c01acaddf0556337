from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def generate(
    scenes: Annotated[list[Path], typer.Argument(help="Scene folders, or folders of them.")],
    out: Annotated[Path, typer.Option(help="The folder for stage1, stage2, stage3 and test.jsonl.")],
    seed: Annotated[int | None, typer.Option(help="0 unless the settings say otherwise.")] = None,
    settings: Annotated[Path | None, typer.Option(help="A file like data/generator.yaml.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as total.level3=20000."),
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. The output is the same.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a different dataset.")] = False,
) -> None:
    """Write questions of all three levels about the scenes, split by scene."""
    from rich.console import Console
    from rich.progress import Progress

    from mvstride.questions import generate as generation
    from mvstride.questions.report import print_summary
    from mvstride.questions.settings import GeneratorSettings
    from mvstride.settings import merge, parse_overrides, read_yaml, validate

    values = merge(
        read_yaml(settings) if settings else {}, parse_overrides([f"--{c}" for c in changes or ()])
    )
    if seed is not None:
        values["seed"] = seed
    chosen = validate(GeneratorSettings, values, settings or "--set")
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Scenes")
        summary = generation.generate(
            scenes,
            out,
            chosen,
            workers=workers,
            overwrite=overwrite,
            progress=lambda done, count: bar.update(task, completed=done, total=count),
        )
    print_summary(summary, chosen, out)
