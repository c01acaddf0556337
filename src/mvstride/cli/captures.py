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


@app.command()
def scannet(
    source: Annotated[Path, typer.Argument(help="The dataset's folder, or one scan in its scans/.")],
    out: Out,
    split: Split = None,
    max_views: MaxViews = 80,
    max_side: MaxSide = 960,
    workers: Workers = None,
) -> None:
    """Import ScanNet v2 scans."""
    from mvstride.scenes.captures.scans import CaptureSettings
    from mvstride.scenes.scannet import import_scannet

    settings = settings_of(CaptureSettings, max_views=max_views, max_side=max_side)
    make_and_report(import_scannet, out, source=source, settings=settings, split=split, workers=workers)


@app.command()
def scannetpp(
    source: Annotated[Path, typer.Argument(help="The dataset's folder, or one scan in its data/.")],
    out: Out,
    camera: Annotated[
        str, typer.Option(help="dslr, iphone, or auto: the DSLR where a scan has it.")
    ] = "auto",
    split: Split = None,
    max_views: MaxViews = 80,
    max_side: MaxSide = 960,
    workers: Workers = None,
) -> None:
    """Import ScanNet++ scans."""
    from mvstride.scenes.scannetpp import ScanSettings, import_scannetpp

    settings = settings_of(ScanSettings, camera=camera, max_views=max_views, max_side=max_side)
    make_and_report(import_scannetpp, out, source=source, settings=settings, split=split, workers=workers)


@app.command()
def colmap(
    source: Annotated[
        Path,
        typer.Argument(help="A folder with images/ and sparse/ or transforms.json, or a folder of them."),
    ],
    out: Out,
    scale: Annotated[
        float | None, typer.Option(help="Metres in one unit of the model. Without it, no length is asked.")
    ] = None,
    up: Annotated[
        str | None, typer.Option(help="The model's up, as -y or X,Y,Z. Without it, no tilt is asked.")
    ] = None,
    max_views: MaxViews = 80,
    max_side: MaxSide = 960,
    workers: Workers = None,
) -> None:
    """Import COLMAP models and nerfstudio folders."""
    from mvstride.scenes.colmap import ColmapSettings, import_colmap

    settings = settings_of(ColmapSettings, scale=scale, up=up, max_views=max_views, max_side=max_side)
    make_and_report(import_colmap, out, source=source, settings=settings, workers=workers)
