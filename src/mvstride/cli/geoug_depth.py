"""`mvstride geoug depth`, `cloud`, `view` and `score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import FieldOfView, ImageRoot
from mvstride.terminal import printable

app = typer.Typer()

DepthModel = Annotated[
    str, typer.Argument(help="A model with a generation head, or a metric depth model: a folder or a hub id.")
]
Picture = Annotated[Path, typer.Argument(help="An image file.")]


@app.command()
def depth(
    model: DepthModel,
    images: Annotated[list[Path], typer.Argument(help="Image files.")],
    out: Annotated[Path, typer.Option(help="A folder for NAME.npy and NAME-colour.png.")],
) -> None:
    """Turn pictures into depth maps: arrays in metres, and coloured pictures with a scale."""
    from mvstride.geoug.exports import write_depths

    written = list(write_depths(model, images, out))
    what = written[0] if len(written) == 1 else f"{len(written):,} depth maps to {out}"
    print(printable(f"Wrote {what}, in metres, with coloured pictures beside"))


@app.command()
def cloud(
    model: DepthModel,
    image: Picture,
    out: Annotated[Path, typer.Option(help="A .ply file.")],
    fov: FieldOfView = None,
) -> None:
    """Turn a picture into a coloured point cloud, in metres: x right, y down, z forward."""
    from mvstride.geoug.exports import write_cloud

    print(printable(f"Wrote {write_cloud(model, image, out, fov):,} points to {out}"))


@app.command()
def view(
    model: Annotated[str, typer.Argument(help="A model with a generation head.")],
    image: Picture,
    instruction: Annotated[str, typer.Option(help="A camera motion, worded as in the model's training.")],
    out: Annotated[Path, typer.Option(help="A .png, .jpg or .webp file.")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Draw the view after a camera motion, or the view of a person in the picture."""
    from mvstride.geoug.exports import write_view

    write_view(model, image, instruction, out, seed)
    print(printable(f"Wrote {out}"))


@app.command()
def score(
    model: DepthModel,
    data: Annotated[list[Path], typer.Argument(help="Files of records with target_depth or target_image.")],
    out: Annotated[Path, typer.Option(help="A folder for the figures, and a contact sheet of each task.")],
    limit: Annotated[
        int | None, typer.Option(min=1, help="Score a fixed random sample of each task.")
    ] = None,
    image_root: ImageRoot = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score generated depth and views, beside controls such as another scene's image."""
    from mvstride.evaluation.tables import print_tables
    from mvstride.geoug.evaluation.generation import score_generation
    from mvstride.geoug.evaluation.generation_tables import generation_tables

    summary = score_generation(model, data, out, limit, image_root)
    if as_json:
        print(json.dumps(summary, indent=1))
        return
    print_tables(generation_tables(summary))
    print(
        printable(f"Wrote {out / 'score.json'}, with {', '.join(f'{task}.png' for task in summary['tasks'])}")
    )
