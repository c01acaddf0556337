"""What an output folder holds that nothing needs, and its removal."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from mvstride.errors import UserError
from mvstride.files import remove
from mvstride.pipeline.cleaning import jobs
from mvstride.pipeline.cleaning.own_files import added_file, files_in
from mvstride.pipeline.cleaning.references import Search
from mvstride.pipeline.store import CLEANING, waiting_for
from mvstride.provenance import listed
from mvstride.provenance.users import ENTRY, STORE, users_of
from mvstride.training.run.checkpoint_models import idle_exports
from mvstride.training.run.folder import RECORD, RunFolder

_HALF_WRITTEN = re.compile(rf"\.{ENTRY.pattern}(\.[0-9a-f]{{8}})?\.partial")


@dataclass
class Survey:
    unused: dict[Path, int] = field(default_factory=dict)
    """With their bytes."""
    kept: dict[Path, str] = field(default_factory=dict)
    """What no run here links to, and why it stays all the same."""
    spare_checkpoints: dict[Path, int] = field(default_factory=dict)
    """Those of finished runs that could go, if they were not asked for."""
    busy: list[str] = field(default_factory=list)
    """Why nothing may be removed now."""


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in files_in(folder) if os.path.lexists(path))


def _folders(parent: Path) -> list[Path]:
    try:
        return sorted(path for path in parent.iterdir() if os.path.isdir(path))  # noqa: PTH112
    except OSError:
        return []


def _is_experiment(folder: Path) -> bool:
    marks = (folder / STORE, folder / ".mvstride-init.json", *(inner / STORE for inner in _folders(folder)))
    return any(map(os.path.lexists, (*marks, folder / "runs")))


class _Needs:
    """Follows links and names, from everything outside the store to all that is needed in turn."""

    def __init__(self, store: Path, runs: Path) -> None:
        self.store, self.search = store, Search(store, runs)
        self.entries = {p.name: p for p in _folders(store) if ENTRY.fullmatch(p.name) and not p.is_symlink()}
        self._nodes = {path.stem: path for path in store.glob("files/*.yaml")} | self.entries
        self.reasons: dict[Path, str] = {}
        self.links: dict[Path, Path] = {}  # by the folders on the way to their targets
        self.names: dict[str, Path] = {}
        self._unvisited: list[Path] = []

    def need(self, name: str, reason: str) -> None:
        if (node := self._nodes.get(name)) and node not in self.reasons:
            self.reasons[node] = reason
            self._unvisited.append(node)

    def visit(self, root: Path, within: str = "") -> None:
        self._read(root, within)
        while self._unvisited:
            self._read(self._unvisited.pop(), "")

    def _read(self, root: Path, within: str) -> None:
        for source, target in self.search.references(root, within):
            if isinstance(target, str):
                self.names.setdefault(target, source)
                self.need(target, f"{source} names it")
                continue
            for place in (target, *target.parents):
                self.links.setdefault(place, source)
                if place.parent in (self.store, self.store / "files"):
                    self.need(place.stem, f"{source} links to it")


def _finished_checkpoints(runs: Path, entries: Sequence[Path]) -> Iterator[Path]:
    alone = [
        path.parent for pattern in (RECORD, f"*/{RECORD}", f"*/*/{RECORD}") for path in runs.glob(pattern)
    ]
    own = [path for path in alone if path == path.resolve() and not path.is_relative_to(runs / STORE)]
    for folder in map(RunFolder, [*own, *entries]):
        if folder.record.exists() and folder.is_finished():
            yield from (
                path for path in map(folder.checkpoint, folder.saved_steps()) if not path.is_symlink()
            )


def _survey(given: Path, checkpoints: bool, also: Sequence[Path], found: Survey) -> None:
    """Add to what is `found`."""
    runs, store = given.resolve(), (given / STORE).resolve()
    needs, users = _Needs(store, runs), users_of(store)
    homes = {
        path.resolve() for path in (given.absolute().parent, runs.parent, store.parent.parent, Path.cwd())
    }
    homes = (homes | {home for _, home, _ in users}) - {Path("/")}
    run_folders = [path.resolve() for parent in {runs, store.parent} for path in _folders(parent)]
    run_folders = [path for path in run_folders if path != store] + [user for user, _, _ in users]

    needs.visit(runs)
    usual = set(needs.reasons)
    for user, _, entry in users:
        needs.need(entry, f"{user} was made with it")
    for name, entry_folder in needs.entries.items():
        if entry_folder not in needs.reasons and (added := added_file(entry_folder)):
            needs.need(name, f"mvstride did not write {added}")
    strangers = [
        path for path in store.glob("*") if path.name not in (*needs.entries, "files", "locks", "users")
    ]
    strangers = [path for path in strangers if not _HALF_WRITTEN.fullmatch(path.name)]
    for root in (runs, *run_folders, *strangers, *sorted(homes), *(path.resolve() for path in also)):
        needs.visit(root)
    for neighbour in filter(_is_experiment, _folders(store.parent.parent.parent)):
        needs.visit(neighbour.resolve(), "/".join(store.parts[-3:]) + "/")

    entries = list(needs.entries.values())
    found.kept |= {path: needs.reasons[path] for path in entries if path in needs.reasons.keys() - usual}
    unused = [path for path in entries if path not in needs.reasons]
    unused += [path for path in _folders(store) if _HALF_WRITTEN.fullmatch(path.name)]
    for path in _finished_checkpoints(runs, [path for path in entries if path in needs.reasons]):
        holder = needs.links.get(path) or needs.names.get(path.name) or added_file(path)
        if holder and checkpoints:
            found.kept[path] = f"because of {holder}"
        elif checkpoints:
            unused.append(path)
        elif not holder:
            found.spare_checkpoints[path] = _size(path)
    found.unused |= {path: _size(path) for path in unused}
    found.unused = {path: size for path, size in found.unused.items() if path not in found.kept}
    found.busy += [*jobs.running(store), *jobs.queued(run_folders, homes)]


def clean(
    runs: Path, *, delete: bool = False, checkpoints: bool = False, also: Sequence[Path] = ()
) -> Survey:
    """Survey the output folder `runs` and the cache, and with `delete` remove what is unused.

    Args:
        runs: A pipeline's `output_dir`, a folder of those, or a folder of runs of single stages.
        delete: Without it, nothing changes.
        checkpoints: Count the checkpoints of finished runs as unused.
        also: Further folders to search for links and names.
    """
    runs, also = runs.expanduser(), [folder.expanduser() for folder in also]
    for folder in (folder for folder in (runs, *also) if not folder.is_dir()):
        raise UserError(f"the folder {folder} does not exist")
    if runs.resolve().name == STORE or (runs / "plan.yaml").is_symlink():
        raise UserError(f"name the folder that holds all the runs and their store: {runs.resolve().parent}")
    inner = [path for path in _folders(runs) if (path / STORE).is_dir() and not path.is_symlink()]
    with ExitStack() as held:
        for store in sorted({(path / STORE).resolve() for path in (runs, *inner) if delete}):
            if store.is_dir():
                held.enter_context(waiting_for(store, CLEANING))
        _survey(runs, checkpoints, also, found := Survey())
        for folder in inner:
            _survey(folder, checkpoints, [*also, runs.absolute().parent], found)
        if delete and found.busy:
            raise UserError(f"nothing was removed, since a run may yet need it:{listed(found.busy)}")
        with idle_exports() as idle:
            found.unused |= {path: _size(path) for path in idle}
            for path in found.unused if delete else ():
                remove(path)
    return found
