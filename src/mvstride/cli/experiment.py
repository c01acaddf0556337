"""`mvstride init`, `demo`, `run`, `fetch`, `chain` and `clean`."""

import os
from contextlib import chdir
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mvstride.cli.options import WITH_OVERRIDES
from mvstride.errors import UserError

if TYPE_CHECKING:
    from mvstride.pipeline.plan import Plan

app = typer.Typer()

DEMO = Path("recipes/demo/pipeline.yaml")
Pipeline = Annotated[Path, typer.Argument(help="A pipeline file, followed by any --key value overrides.")]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="STAGE...", help="Leave out sft, cold_start or grpo.")
]
Name = Annotated[
    str | None, typer.Option(help="The run's folder in output_dir.", show_default="the file's name")
]
Slurm = Annotated[bool, typer.Option("--slurm", help="Submit the steps as dependent jobs.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the steps, or the jobs, and do nothing.")]


def _write_experiment(folder: Path) -> None:
    from mvstride.pipeline.experiment import write_experiment

    result = write_experiment(folder)
    if result.written or not result.edited:
        print(
            f"Wrote {len(result.written)} files to {folder}" if result.written else f"{folder} is up to date"
        )
    for name in result.edited:
        print(f"Kept your own {folder / name}; delete it to get the shipped one")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Your own files in it are kept.")],
) -> None:
    """Write the experiment folders: train/, recipes/, data/, rewards/ and scripts/."""
    _write_experiment(folder)


@app.command(context_settings=WITH_OVERRIDES)
def demo(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="Gets the experiment folders, and the runs.")] = Path(
        "mvstride-demo"
    ),
    ablation: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also run this file of recipes/ablations/, or all. Repeatable."),
    ] = None,
) -> None:
    """Build rooms, write questions, and train and evaluate a tiny model through all three stages.

    It needs no GPU and no download. Any --key value overrides a key of recipes/demo/pipeline.yaml.
    """
    from mvstride.pipeline.file import load_plan
    from mvstride.pipeline.runner import run_here
    from mvstride.settings import parse_overrides

    overrides = parse_overrides(context.args)
    _write_experiment(out)
    with chdir(out):
        files = {path.stem: path for path in sorted(Path("recipes/ablations").glob("*.yaml"))}
        names = list(files) if "all" in (ablation or ()) else [Path(name).stem for name in ablation or ()]
        if unknown := [name for name in names if name not in files]:
            raise UserError(f"--ablation: there is no '{unknown[0]}'; there are {', '.join(files)}")
        plans = [load_plan(DEMO, overrides)]
        plans += [load_plan(files[name], overrides | {"base": str(DEMO)}) for name in dict.fromkeys(names)]
        for plan in plans:
            run_here(plan)


def _split(arguments: list[str]) -> tuple[list[str], list[list[str]]]:
    """Bare words, and the words of each `--key value` or `--key=value`."""
    bare, pairs, words = [], [], iter(arguments)
    for word in words:
        if not word.startswith("--"):
            bare.append(word)
        else:
            pairs.append([word] if "=" in word else [word, *islice(words, 1)])
    return bare, pairs


@app.command(context_settings=WITH_OVERRIDES)
def run(
    context: typer.Context,
    pipeline: Pipeline,
    skip: Skip = None,
    slurm: Slurm = False,
    dry_run: DryRun = False,
    name: Name = None,
) -> None:
    """Train the stages in turn, evaluate after each, and write the report. Finished work is reused."""
    start(_plan(pipeline, context.args, skip, name), slurm, dry_run)


@app.command(context_settings=WITH_OVERRIDES)
def fetch(context: typer.Context, pipeline: Pipeline, skip: Skip = None, name: Name = None) -> None:
    """Download a pipeline's models, benchmarks and hub datasets, for nodes that have no internet.

    They go where the jobs will look: it first runs `set_up` of scripts/cluster.sh, as each job does.
    """
    from mvstride.pipeline.cluster import fetch as fetching

    fetching.fetch(_plan(pipeline, context.args, skip, name))


def _plan(pipeline: Path, arguments: list[str], skip: list[str] | None, name: str | None) -> "Plan":
    from mvstride.pipeline.file import load_plan
    from mvstride.settings import parse_overrides

    bare, pairs = _split(arguments)
    if bare and not skip:
        raise UserError(f"expected '--key value', got '{bare[0]}'")
    skipped = [stage.replace("-", "_") for text in [*(skip or ()), *bare] for stage in text.split(",")]
    overrides = parse_overrides([word for pair in pairs for word in pair])
    return load_plan(pipeline, overrides, skip=skipped, name=name)


@app.command(context_settings=WITH_OVERRIDES, options_metavar="[RECIPE_FOLDER] [--key value ...]")
def chain(context: typer.Context) -> None:
    """Submit a folder's stage1.yaml to stage3.yaml to Slurm, each after the one before, with no evaluation.

    The folder is recipes by default. An override goes to each stage that has its key.
    """
    from mvstride.pipeline.cluster.slurm import submit_recipes

    folders, pairs = _split(context.args)
    if folders[1:]:
        raise UserError(f"expected '--key value', got '{folders[1]}'")
    cluster = Path(os.environ.get("CLUSTER") or "scripts/cluster.sh")
    for stage, job in submit_recipes(Path(*folders or ["recipes"]), pairs, cluster).items():
        print(job, stage)


@app.command()
def clean(
    runs: Annotated[Path, typer.Argument(help="The folder that holds the runs and their store.")],
    delete: Annotated[bool, typer.Option("--delete", help="Remove what is listed.")] = False,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Also list the checkpoints of finished runs, but the best.")
    ] = False,
    also: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Search this for links and paths too. Repeatable."),
    ] = None,
) -> None:
    """List the stored results that nothing uses any more. Only --delete removes them."""
    from rich.filesize import decimal

    from mvstride.pipeline.cleaning import survey
    from mvstride.terminal import printable

    found = survey.clean(runs, delete=delete, checkpoints=checkpoints, also=also or ())
    lines = [f"{decimal(size):>10}  {path}" for path, size in found.unused.items()]
    lines += [f"{'kept':>10}  {path}: {reason}" for path, reason in found.kept.items()]
    total = decimal(sum(found.unused.values()))
    if not found.unused:
        lines.append("Nothing is unused.")
    elif delete:
        lines.append(f"Removed {total}.")
    elif found.busy:
        lines.append(f"{total} are unused so far, and cannot be removed while {found.busy[0]}.")
    else:
        lines.append(f"{total} are unused; --delete removes them.")
    if found.spare_checkpoints:
        spare = decimal(sum(found.spare_checkpoints.values()))
        lines.append(f"Finished runs have {spare} of checkpoints; see --checkpoints.")
    print("\n".join(line.replace(f"{Path.cwd()}/", "") for line in map(printable, lines)))


def start(plan: "Plan", slurm: bool, dry_run: bool) -> None:
    from mvstride.pipeline import runner
    from mvstride.pipeline.cluster import slurm as cluster

    if dry_run:
        print(cluster.describe_jobs(plan) if slurm else runner.describe(plan))
    elif slurm:
        ids = cluster.submit(plan)
        print("\n".join(f"{job:>10}  {step}" for step, job in ids.items()))
        print(f"Logs go to {plan.run / 'slurm'}, and the report to {plan.run / 'report'}.")
        print(f"To stop: scancel {' '.join(ids.values())}")
    else:
        runner.run_here(plan)
