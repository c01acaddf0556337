"""`mvstride scenes`: the commands that import real captures."""

from pathlib import Path
from typing import Annotated

import typer

from mvstride.cli.options import settings_of
from mvstride.cli.scenes import Out, Workers, make_and_report

app = typer.Typer()

Split = Annotated[Path | None, typer.Option(help="A file that lists the ids to import.", show_default="all")]
MaxViews = Annotated[int, typer.Option(help="Views kept of each scan.")]
MaxSide = Annotated[int, typer.Option(help="Images are shrunk to this many pixels.")]


@app.command()
def arkitscenes(
    source: Annotated[Path, typer.Argument(help="The dataset's folder, 3dod/ or raw/ in it, or one video.")],
    out: Out,
    split: Split = None,
    max_views: MaxViews = 80,
    max_side: MaxSide = 960,
    workers: Workers = None,
) -> None:
    """Import ARKitScenes videos."""
    from mvstride.scenes.arkitscenes import import_arkitscenes
    from mvstride.scenes.captures.scans import CaptureSettings

    settings = settings_of(CaptureSettings, max_views=max_views, max_side=max_side)
    make_and_report(import_arkitscenes, out, source=source, settings=settings, split=split, workers=workers)
