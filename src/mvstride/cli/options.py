"""Options that several commands take, and the settings that they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from mvstride.endpoint import Endpoint

WITH_OVERRIDES = {"allow_extra_args": True, "ignore_unknown_options": True}

Scenes = Annotated[list[Path], typer.Argument(help="Scene folders, or folders of them.")]
DatasetSeed = Annotated[int | None, typer.Option(help="0 unless the settings say otherwise.")]
DatasetWorkers = Annotated[int | None, typer.Option(min=1, help="Processes. The output is the same.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a different dataset.")]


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
