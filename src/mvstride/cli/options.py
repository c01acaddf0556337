"""Options that several commands take, and the settings that they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from mvstride.endpoint import Endpoint

WITH_OVERRIDES = {"allow_extra_args": True, "ignore_unknown_options": True}

Scenes = Annotated[list[Path], typer.Argument(help="Scene folders, or folders of them.")]
DatasetSeed = Annotated[int | None, typer.Option(help="0 unless the settings say otherwise.")]
DatasetWorkers = Annotated[int | None, typer.Option(min=1, help="Processes. The output is the same.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a different dataset.")]

FieldOfView = Annotated[
    float | None,
    typer.Option(
        "--fov", min=1, max=179, help="Horizontal, in degrees. By default 53 across the longer side."
    ),
]
MaxNewTokens = Annotated[int | None, typer.Option(min=1, help="By default 256; 512 gated; 2048 reasoning.")]
MaxImageTokens = Annotated[int | None, typer.Option(min=1, help="By default, the budget of its training.")]
Precision = Annotated[
    Literal["bf16", "fp32"] | None, typer.Option(help="By default bf16 on a GPU, else fp32.")
]
ImageRoot = Annotated[Path | None, typer.Option(help="Where relative image paths start.")]
Url = Annotated[
    str | None,
    typer.Option(
        "--endpoint", metavar="URL", help="An OpenAI-compatible API. Its key is read from MVSTRIDE_API_KEY."
    ),
]
UrlSettings = Annotated[
    list[str] | None,
    typer.Option("--endpoint-set", metavar="KEY=VALUE", help="One endpoint setting, such as concurrency=32."),
]


def settings_of(schema: Any, **values: Any) -> Any:
    from mvstride.settings import validate

    return validate(schema, {key: value for key, value in values.items() if value is not None}, "options")


def _parsed(changes: list[str] | None) -> dict[str, Any]:
    from mvstride.settings import parse_overrides

    return parse_overrides([f"--{change}" for change in changes or ()])


def dataset_settings(schema: Any, file: Path | None, changes: list[str] | None, seed: int | None) -> Any:
    """`--seed` over `--set`, over the file of `--settings`."""
    from mvstride.settings import merge, read_yaml, validate

    values = merge(read_yaml(file) if file else {}, _parsed(changes))
    return validate(schema, values if seed is None else values | {"seed": seed}, file or "--set")


def endpoint_of(model: str, url: str, changes: list[str] | None) -> "Endpoint":
    from mvstride.endpoint import Endpoint
    from mvstride.settings import validate

    return validate(Endpoint, _parsed(changes) | {"url": url, "model": model}, "--endpoint")
