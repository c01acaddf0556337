"""`mvstride check`, `inspect` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mvstride.cli.options import WITH_OVERRIDES

if TYPE_CHECKING:
    from mvstride.training.job import TrainingJob

app = typer.Typer()

RecipeFile = Annotated[Path, typer.Argument(help="A recipe file, followed by any --key value overrides.")]


def _checked(recipe: Path, overrides: list[str]) -> "TrainingJob":
    from mvstride.settings import parse_overrides
    from mvstride.training.recipe import load_recipe

    loaded = load_recipe(recipe, parse_overrides(overrides))

    from mvstride.pipeline.experiment import stage_script
    from mvstride.training.job import prepare
    from mvstride.training.launch import wiring_of

    return prepare(loaded, wiring_of(stage_script(loaded.stage)), assume_gpu=True)


@app.command(context_settings=WITH_OVERRIDES)
def check(
    context: typer.Context,
    recipe: RecipeFile,
    gpus: Annotated[int, typer.Option(min=1, help="The number of GPUs to plan and estimate for.")] = 8,
    gpu_gib: Annotated[
        float | None,
        typer.Option(min=1, help="Each GPU's memory: 22 for a 24 GB card. By default, an H100's."),
    ] = None,
) -> None:
    """Validate a recipe and all its data, and print the plan. Loads no weights."""
    job = _checked(recipe, context.args)

    from mvstride.training.objectives.hooks import try_hooks
    from mvstride.training.planning.summary import summary

    if job.recipe.grpo:
        try_hooks(job)
    print("\n".join(summary(job, gpus, gpu_gib)))


@app.command(context_settings=WITH_OVERRIDES)
def inspect(
    context: typer.Context,
    recipe: RecipeFile,
    id: Annotated[str | None, typer.Option(help="A record's id. By default, each source's first.")] = None,
    tokens: Annotated[bool, typer.Option("--tokens", help="List each token with its id.")] = False,
) -> None:
    """Show what the model is fed: a record's text, images, tokens and loss mask. Loads no weights."""
    job = _checked(recipe, context.args)

    from mvstride.training.planning.inspection import inspection

    print("\n".join(inspection(job, id, each_token=tokens)))


@app.command()
def export(
    checkpoint: Annotated[
        str, typer.Argument(help="A run's checkpoint-N; or a LoRA result or PEFT adapter, to merge.")
    ],
    out: Annotated[Path, typer.Option(help="A folder that is new or empty.")],
    base: Annotated[
        str | None, typer.Option(help="The model that it was trained from, if that has moved.")
    ] = None,
    precision: Annotated[
        Literal["bf16", "fp32"] | None,
        typer.Option(help="Of the written weights.", show_default="as trained"),
    ] = None,
) -> None:
    """Write a checkpoint as a plain Hugging Face model, like a run's final/."""
    from mvstride.training.run import checkpoint_models

    print(f"saved {checkpoint_models.export(checkpoint, out, base=base, precision=precision)}")
