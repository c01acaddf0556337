"""The user's scripts and rewards: running them as they are on the disk, and knowing what they import."""

import importlib
import importlib.util
import re
import runpy
import sys
import sysconfig
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mvstride.errors import UserError
from mvstride.provenance.digests import bytes_digest, file_digest
from mvstride.provenance.engine import PACKAGE
from mvstride.provenance.imports import imported_files
from mvstride.provenance.opened_files import OpenedFiles

_INSTALLED = [
    PACKAGE,
    *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib", "scripts")),
]
_SEARCH_PATH = [Path(folder).resolve() for folder in sys.path if folder]

_script: Path | None = None  # the one that `run_script` is running
_host: set[str] | None = None  # the modules that were loaded before the user's code began
_depth = 0  # of `fresh_imports`
_imported: set[str] = set()  # those that the user's code has imported since
_appended: set[str] = set()  # to sys.path, for the user's code


@cache
def _is_local(path: Path) -> bool:
    """Whether a resolved path is the user's own, and not part of Python, a library or mvstride."""
    return {"site-packages", "dist-packages"}.isdisjoint(path.parts) and not any(
        map(path.is_relative_to, _INSTALLED)
    )


_opened = OpenedFiles(lambda path: _is_local(path.resolve()))


def _local_file(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or "-packages/" in file:
        return None
    return path if _is_local(path := Path(file).resolve()) else None


def _local_modules(names: Iterable[str]) -> dict[str, Path]:
    """Code that a library generates lies anywhere, but is loaded under the library's name."""
    found = {name: file for name in names if (file := _local_file(sys.modules.get(name)))}

    def is_of_a_library(name: str) -> bool:
        package = sys.modules.get(name.partition(".")[0])
        return bool(getattr(package, "__file__", None)) and not _local_file(package)

    return {name: file for name, file in found.items() if not is_of_a_library(name)}


def running_script() -> Path | None:
    """The user's script that this process runs, if it runs one."""
    return _script or _local_file(sys.modules.get("__main__"))


def local_sources(files: Sequence[Path]) -> dict[Path, bytes]:
    """The source of `files`, and of the local modules that their text imports."""
    entries = [path.resolve() for path in files]
    folders = dict.fromkeys([*(path.parent for path in entries), Path.cwd(), *_SEARCH_PATH])
    engines = [
        folder / PACKAGE.name for folder in folders if (folder / PACKAGE.name / "__init__.py").exists()
    ]

    def is_own(path: Path) -> bool:
        """A second copy of mvstride on the search path is neither the user's nor the one that runs."""
        return _is_local(path.resolve()) and not any(map(path.is_relative_to, engines))

    def read(path: Path) -> bytes | None:
        with suppress(OSError):
            if path.is_file() and (path in entries or is_own(path)):
                return path.read_bytes()
        return None

    found = imported_files(entries, list(filter(_is_local, folders)), read)
    return {path.resolve(): source for path, source in found.items()}


def _name(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def code_digests(sources: dict[Path, bytes]) -> dict[str, str]:
    return {_name(path): bytes_digest(sources[path]) for path in sorted(sources)}


def loaded_files(known: dict[str, str], shown: Container[str]) -> dict[str, str]:
    """The `known` digests, with those of the local modules and files that the user's code has since loaded.

    Files in `shown`, which were already found by reading the code's imports, are left out.
    """
    host = _host if _host is not None else set() if running_script() else set(sys.modules)
    files = {*_local_modules(set(sys.modules) - host).values(), *filter(_is_local, _opened.read)}
    names = [_name(path) for path in sorted(files) if path.is_file()]
    found = {name: file_digest(Path(name)) for name in names if name not in known and name not in shown}
    written = set(map(_name, _opened.written.copy()))
    return {name: digest for name, digest in known.items() if name not in written} | found


def _drop_bytecode(files: Iterable[Path]) -> None:
    """Python trusts cached bytecode if the source's size and whole second are the same."""
    for path in files:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(path))).unlink()


@contextmanager
def fresh_imports(files: Sequence[Path]) -> Iterator[None]:
    """Within it, what `files` import is read anew, and is found beside them or in the working directory.

    Within another such context it forgets nothing, so that one method's files share their helpers.
    """
    global _host, _depth
    sources = local_sources(files)
    _drop_bytecode(sources)
    folders = dict.fromkeys(str(folder) for path in files for folder in (path.resolve().parent, Path.cwd()))
    missing = [folder for folder in folders if folder not in sys.path]
    sys.path += missing
    _appended.update(missing)
    if not running_script() and not _depth:  # else they are the script's, which may have set them up
        # Another experiment's folders may hold modules of the same names, so they go last.
        sys.path.sort(key=lambda folder: folder in _appended and folder not in folders)
        endings = {path.as_posix().removesuffix(".py").removesuffix("/__init__") for path in sources}
        loaded = _local_modules(list(sys.modules))
        shown = [name for name in loaded if any(e.endswith("/" + name.replace(".", "/")) for e in endings)]
        for name in {*_imported, *shown}:
            sys.modules.pop(name, None)
        _imported.clear()
        _host = set(sys.modules)
        _opened.forget()
    if any(re.search(rb"open|read|load", source) for source in sources.values()):
        _opened.watch(list(map(Path, folders)))
    importlib.invalidate_caches()
    before = set(sys.modules)
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        new = _local_modules(set(sys.modules) - before)
        _imported.update(new)
        _drop_bytecode(new.values())


def load_module(name: str, path: Path) -> ModuleType:
    """Run a file from its source, never from cached bytecode."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.absolute())
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def load_hook(path: str | Path, name: str, *, key: str, module: str | None = None) -> Any:
    """The attribute `name` of the user's Python file at `path`, which may import the modules beside it.

    Errors name the setting `key`. `module` is the name under which other processes can import the file.
    """
    file = Path(path).expanduser()
    if file.suffix != ".py" or not file.is_file():
        raise UserError(f"{key}: {path} is not a Python file (paths count from {Path.cwd()})")
    try:
        with fresh_imports([file]):
            loaded = load_module(module or f"mvstride_{name}_{file.stem}", file)
    except (Exception, SystemExit) as error:
        raise UserError(f"{key}: {path} failed as it was loaded: {type(error).__name__}: {error}") from error
    if not hasattr(loaded, name):
        raise UserError(f"{key}: {path} must define `{name}`")
    return getattr(loaded, name)


@contextmanager
def _as_the_script(script: Path, arguments: Sequence[object]) -> Iterator[None]:
    global _script
    before = _script, sys.argv, sys.path[:]
    _script, sys.argv = script.resolve(), [str(script), *map(str, arguments)]
    sys.path.insert(0, str(_script.parent))
    try:
        yield
    finally:
        _script, sys.argv, sys.path[:] = before


@contextmanager
def _without_a_script() -> Iterator[None]:
    """Hide the program that runs a pipeline, which is no part of its stages."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def run_script(script: Path, *arguments: object) -> None:
    """As `python script arguments`, in this process, which has already paid for importing torch."""
    with _without_a_script(), fresh_imports([script]), _as_the_script(script, arguments):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
