"""Typed settings from YAML: recipes, mixtures, generator settings and pipelines all load through here."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mvstride.errors import UserError
from mvstride.files import staged

MAX_VALUES = 100_000
"""The most values that aliases or references may add to a file. Each 100 characters of text count as one."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the known one that it resembles, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1, cutoff=0.7)
    nearest = nearest or [name for name in names if {*word.split("_")} <= {*name.split("_")}]
    nearest = nearest or [name for name in names if {*name.split("_")} <= {*word.split("_")}]
    if nearest:
        return f"did you mean {' or '.join(map(repr, nearest))}?"
    return f"the known ones are {', '.join(names)}" if names else "there are none"


def _listed(value: Any) -> Any:
    """`--freeze vision,projector` and `freeze: vision` mean lists, and `none` an empty one."""
    if value is None or value in ("", "none"):
        return []
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_listed)


class Settings(BaseModel):
    """A schema in which an unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggestion(str(key), cls.model_fields)}")
        return values


S = TypeVar("S", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Refuses, with its line, what PyYAML would drop silently, expand without end or crash on."""

    def construct_document(self, node: yaml.Node) -> Any:
        _expanded_size(node, {})
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # from the converters of numbers and booleans
            raise _refusal(f"this is no {node.tag.rpartition(':')[2]}; put text in quotes", node) from None


# No setting is a date, so `output_dir: 2027-01-04` names a folder.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _refusal(problem: str, node: yaml.Node) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _expanded_size(node: yaml.Node, sizes: dict[yaml.Node, int]) -> int:
    """Checks each node once, however many aliases name it. In `sizes`, 0 marks a node that is under way."""
    if node in sizes:
        if not sizes[node]:
            raise _refusal("this holds an alias of itself", node)
        return sizes[node]
    sizes[node], inner = 0, node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        inner, seen = [part for pair in node.value for part in pair], set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise _refusal(f"'{key.value}' is set twice", key)
            seen.add(key.value)
    own = 1 + len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 1
    sizes[node] = own + sum(_expanded_size(part, sizes) for part in inner)
    if sizes[node] > MAX_VALUES + len(sizes):
        raise _refusal(f"with its aliases written out, this has over {MAX_VALUES:,} values", node)
    return sizes[node]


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
            with suppress(
                yaml.YAMLError, RecursionError
            ):  # then it is text, and a key that wants a list says so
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
