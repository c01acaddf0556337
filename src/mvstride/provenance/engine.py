"""The digests of mvstride's own code."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from mvstride.provenance.digests import bytes_digest
from mvstride.provenance.imports import imported_files

PACKAGE = Path(__file__).resolve().parents[1]


@cache
def engine_sources() -> dict[Path, bytes]:
    """Read once, so that an edit while a process runs is not taken for the code that it runs."""
    shipped = PACKAGE / "experiment"  # the user's folders, inside a wheel
    return {path: path.read_bytes() for path in PACKAGE.rglob("*.py") if not path.is_relative_to(shipped)}


def engine_code(*modules: str, scripts: Iterable[tuple[Path, bytes]] = ()) -> dict[str, str]:
    """The files of these modules, and those of mvstride that they or the `scripts` import."""
    engine = engine_sources()
    entries = dict(scripts) | {Path("<entry>"): "".join(f"import {name}\n" for name in modules).encode()}
    found = imported_files(entries, [PACKAGE.parent], (entries | engine).get)
    return {
        path.relative_to(PACKAGE).as_posix(): bytes_digest(found[path])
        for path in sorted(found.keys() & engine.keys())
    }
