"""`mvstride check`."""

from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import WITH_OVERRIDES

app = typer.Typer()


@app.command(context_settings=WITH_OVERRIDES)
def check(
    context: typer.Context,
    recipe: Annotated[Path, typer.Argument(help="A recipe file, followed by any --key value overrides.")],
    gpus: Annotated[int, typer.Option(min=1, help="The number of GPUs to plan and estimate for.")] = 8,
) -> None:
    """Validate a recipe and all its data, and print the plan. Loads no weights."""
    from mvstride.settings import parse_overrides
    from mvstride.training.recipe import load_recipe

    loaded = load_recipe(recipe, parse_overrides(context.args))

    from mvstride.training.job import prepare
    from mvstride.training.summary import summary

    print("\n".join(summary(prepare(loaded, assume_gpu=True), gpus)))
