"""Which Python files a file imports, directly or not, found without running it."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

_ANY_SIBLING = "*"


def _names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (module + alias.name for alias in node.names)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.endswith(".py"):
        yield node.value
    elif isinstance(node, ast.Call) and node.args:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        if called in ("import_module", "__import__"):
            name = getattr(node.args[0], "value", None)
            yield name if isinstance(name, str) else _ANY_SIBLING


@cache
def _imported_names(source: bytes) -> frozenset[str]:
    """Dotted names and the paths of Python files, wherever they stand: in a function or a branch too."""
    try:
        return frozenset(name for node in ast.walk(ast.parse(source)) for name in _names(node))
    except (SyntaxError, ValueError):  # running it will say so
        return frozenset()


def _candidates(name: str, importer: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """The files that `name` could stand for, with those of the packages on its way."""
    if name == _ANY_SIBLING:
        yield from importer.parent.glob("*.py")
    elif name.endswith(".py") and len(name) < 256 and name.isprintable():
        yield from (folder / name for folder in (importer.parent, *roots))
    if name.isprintable() and len(name) < 256:
        level = len(name) - len(name.lstrip("."))
        for folder in importer.parents[level - 1 : level] if level else roots:
            yield from [folder / "__init__.py"] * bool(level)
            for part in name[level:].split("."):
                yield folder / f"{part}.py"
                folder /= part
                yield folder / "__init__.py"


def imported_files(
    files: Iterable[Path], roots: Sequence[Path], read: Callable[[Path], bytes | None]
) -> dict[Path, bytes]:
    """The source of `files` and of all that they import. `read` gives None for a file not to be followed."""
    sources: dict[Path, bytes] = {}
    pending, seen = list(files), set()
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            if (source := read(path)) is not None:
                sources[path] = source
                pending += [
                    file for name in _imported_names(source) for file in _candidates(name, path, roots)
                ]
    return sources
