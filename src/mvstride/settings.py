"""Typed settings from YAML: recipes, mixtures, generator settings and pipelines all load through here."""

import difflib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from mvstride.errors import UserError
from mvstride.files import staged


class Settings(BaseModel):
    """A schema in which an unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"unknown key '{key}'; did you mean '{nearest[0]}'?")
        return values


S = TypeVar("S", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would silently drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, nested mappings key by key."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def read_yaml(path: Path, _children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A YAML mapping, laid over the file that its `extends` key names, relative to its own folder."""
    if path.resolve() in _children:
        raise UserError(f"{path} extends itself")
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _Loader)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold 'key: value' lines")
    if parent := values.pop("extends", None):
        return merge(read_yaml(path.parent / str(parent), (*_children, path.resolve())), values)
    return values


def write_yaml(path: Path, values: Mapping[str, Any]) -> None:
    with staged(path, durable=True) as partial:
        partial.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), encoding="utf-8")


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """`--key value` and `--key=value` arguments as a mapping. Dots in a key nest it.

    A value stays text for the schema to convert, unless it is `null` or a YAML list or mapping.
    """
    overrides: dict[str, Any] = {}
    words = iter(arguments)
    for word in words:
        key, equals, inline = word.removeprefix("--").partition("=")
        text = inline if equals else next(words, None)
        if not word.startswith("--") or text is None:
            raise UserError(f"expected '--key value', got '{word}'")
        value: Any = None if text in ("null", "None") else text
        if text[:1] + text[-1:] in ("[]", "{}"):
            with suppress(yaml.YAMLError):  # then it is text, and a key that wants a list says so
                value = yaml.load(text, _Loader)
        for name in reversed(key.replace("-", "_").split(".")):
            value = {name: value}
        overrides = merge(overrides, value)
    return overrides


def validate(schema: type[S], values: Any, where: object) -> S:
    """`values` as a `schema`, or a `UserError` that lists each bad key under the name `where`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()
        ]
        raise UserError(f"{where}: " + "\n  ".join(problems)) from None


def load_settings(schema: type[S], path: Path, overrides: Mapping[str, Any] | None = None) -> S:
    """The YAML file at `path`, with `overrides` laid over it, as a `schema`."""
    return validate(schema, merge(read_yaml(path), overrides or {}), path)
