"""`mvstride geoug`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli import evaluation, geoug_data, geoug_depth
from mvstride.cli.experiment import WITH_OVERRIDES, DryRun, Slurm, start
from mvstride.cli.options import ImageRoot, MaxImageTokens, MaxNewTokens, Precision, settings_of
from mvstride.cli.report import report

app = typer.Typer(help="Generate geometry, and learn when to measure it.", no_args_is_help=True)
app.add_typer(geoug_data.app)
app.add_typer(geoug_depth.app)


@app.command()
def traces(
    model: Annotated[str, typer.Argument(help="The model that drafts: a folder or a hub id.")],
    data: Annotated[Path, typer.Argument(help="Comparison questions, such as stage2.jsonl of `geoug data`.")],
    out: Annotated[Path, typer.Option(help="The .jsonl file for the traces.")],
    depth: Annotated[
        str, typer.Option(help="What the traces measure on: stored, own or a model.")
    ] = "stored",
    boxes: Annotated[bool, typer.Option(help="Locate each thing by a box as well as a point.")] = True,
    drafts: Annotated[
        bool, typer.Option(help="Without, the model learns to decide before it answers.")
    ] = True,
    max_new_tokens: MaxNewTokens = None,
    max_image_tokens: MaxImageTokens = None,
    precision: Precision = None,
    image_root: ImageRoot = None,
    on_engine_change: evaluation.EngineChange = "refuse",
) -> None:
    """Write draft, decide and measure traces from a model's own drafts, for the cold start."""
    from mvstride.geoug.gate.trace_data import Traces, write_traces

    settings = settings_of(
        Traces,
        depth=depth,
        boxes=boxes,
        drafts=drafts,
        max_new_tokens=max_new_tokens,
        max_image_tokens=max_image_tokens,
        precision=precision,
        image_root=image_root,
        on_engine_change=on_engine_change,
    )
    counts = write_traces(model, data, out, settings)
    print(f"{out}: {counts}" if counts else f"This rank is done. The last one to finish writes {out}.")


@app.command(context_settings=WITH_OVERRIDES)
def compare(
    context: typer.Context,
    pipeline: Annotated[Path, typer.Argument(help="A pipeline file, followed by any --key value overrides.")],
    tasks: Annotated[str, typer.Option(help="The names of its generation sources.")] = "depth,view,ego",
    slurm: Slurm = False,
    dry_run: DryRun = False,
) -> None:
    """Co-train with each generation task and with none, on equal text tokens, and report the differences."""
    from mvstride.geoug.pipeline.compare import comparison_plans
    from mvstride.settings import parse_overrides

    plans = comparison_plans(
        pipeline, [task.strip() for task in tasks.split(",")], parse_overrides(context.args)
    )
    for plan in plans:
        start(plan, slurm, dry_run)
    runs = [plan.run for plan in plans]
    if slurm or dry_run:
        print(f"\n# When all have ended: {shlex.join(['mvstride', 'report', *map(str, runs)])}")
    else:
        report(runs)
