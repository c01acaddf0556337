"""`mvstride scenes`: build rooms, or import them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mvstride.errors import UserError
from mvstride.terminal import progress_bar

if TYPE_CHECKING:
    from mvstride.scenes.batch import BatchResult

app = typer.Typer(help="Build rooms, or import renders and real captures.", no_args_is_help=True)

Out = Annotated[Path, typer.Option(help="Gets a folder for each scene. Finished scenes in it are kept.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="one for each core")]


def make_and_report(make: Callable[..., "BatchResult"], out: Path, **arguments: Any) -> None:
    """Run `make` under a progress bar, and say what became of each scene."""
    with progress_bar("scenes") as progress:
        result = make(out=out, progress=progress, **arguments)
    print(f"{out}: {len(result.made)} made, {len(result.kept)} already there, {len(result.failed)} failed")
    if result.failed:
        raise UserError(
            "".join(["these scenes failed:", *(f"\n  {name}: {why}" for name, why in result.failed.items())])
        )


@app.command()
def rooms(
    count: Annotated[int, typer.Option(min=1, help="How many rooms.")],
    out: Out,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    assets: Annotated[
        Path | None,
        typer.Option(
            help="Furnish with real models: Sweet Home 3D's libraries, or a folder with assets.csv."
        ),
    ] = None,
    path_tracer: Annotated[
        bool, typer.Option("--path-tracer", help="Render --assets with Mitsuba, on a GPU if there is one.")
    ] = False,
    samples: Annotated[int, typer.Option(help="The path tracer's samples for each pixel.")] = 32,
    size: Annotated[
        str | None, typer.Option(help="Image size, as WIDTHxHEIGHT.", show_default="640x480")
    ] = None,
    aspect_ratio: Annotated[
        str | None,
        typer.Option(
            help="fixed, or varied: each room draws its own, with as many pixels.",
            show_default="varied with --assets and no --size",
        ),
    ] = None,
    views: Annotated[int, typer.Option(help="Views in each view set.")] = 10,
    view_set: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND[:VIEWS]",
            help="From easy to hard: turn, look, step, orbit, walk or tour. Repeatable.",
            show_default="one tour",
        ),
    ] = None,
    field_of_view: Annotated[
        float | None, typer.Option(help="Horizontal, in degrees.", show_default="by room")
    ] = None,
    draft: Annotated[
        bool, typer.Option("--draft", help="Faster: no cast shadows or edge smoothing.")
    ] = False,
    maps: Annotated[bool, typer.Option(help="Write depth maps and instance masks.")] = True,
    figure: Annotated[
        bool, typer.Option("--figure", help="Put a person in each room. The last view is theirs.")
    ] = False,
    turned_head: Annotated[
        bool, typer.Option("--turned-head", help="The figure may look to one side.")
    ] = False,
    retakes: Annotated[int, typer.Option(help="Views to take again, each after an object was moved.")] = 0,
    small_moves: Annotated[
        int, typer.Option(help="How many of the views are one small move from an earlier one.")
    ] = 0,
    headlamp: Annotated[
        bool, typer.Option("--headlamp", help="The camera carries the only light, which fades with distance.")
    ] = False,
    palette: Annotated[
        str, typer.Option(help="varied, or category: colour tells what a thing is, as a tiny model needs.")
    ] = "varied",
    workers: Workers = None,
) -> None:
    """Build rooms, plain or furnished, and render them."""
    from mvstride.scenes.rooms import RoomSettings, build_rooms
    from mvstride.settings import validate

    options: dict[str, Any] = {"aspect_ratio": aspect_ratio} if aspect_ratio else {}
    if size is not None:
        if not (sides := re.fullmatch(r"(\d+)[xX](\d+)", size.strip())):
            raise UserError(f"--size must look like 640x480, not '{size}'")
        options |= {"width": sides[1], "height": sides[2]}
    options |= {"assets": assets, "path_tracer": path_tracer, "samples": samples}
    options |= {
        "views": views,
        "field_of_view": field_of_view,
        "draft": draft,
        "maps": maps,
        "palette": palette,
        "headlamp": headlamp,
        "retakes": retakes,
        "turned_head": turned_head,
    }
    options |= {"figure": figure, "small_moves": small_moves, "view_sets": ",".join(view_set or ())}
    settings = validate(RoomSettings, options, "scenes rooms")
    make_and_report(build_rooms, out, count=count, seed=seed, settings=settings, workers=workers)


@app.command()
def infinigen(
    source: Annotated[Path, typer.Argument(help="A scene (the folder with frames/), or a folder of them.")],
    out: Out,
    boxes: Annotated[
        Path | None,
        typer.Option(help="Exported boxes, relative to each scene.", show_default="boxes.json, if there"),
    ] = None,
    max_views: Annotated[int, typer.Option(min=1, help="Views kept of each scene.")] = 40,
    workers: Workers = None,
) -> None:
    """Import rendered Infinigen Indoors scenes."""
    from mvstride.scenes.infinigen import import_infinigen

    make_and_report(import_infinigen, out, source=source, boxes=boxes, max_views=max_views, workers=workers)
