"""Finds the links to a store's results, and the text files that name them."""

import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

from mvstride.errors import UserError
from mvstride.records.cache_folder import cache_folder

# Logs name every result that a run ever had. The others hold no text, and there are many of them.
_UNREAD = {".log", ".out", ".err", ".png", ".jpg", ".jpeg", ".webp", ".mp4", ".npy", ".pt", ".safetensors"}
_UNVISITED = {".git", "__pycache__", "node_modules", "site-packages", "wandb"}
_MENTION = re.compile(rb"-(?:[0-9a-f]{12}(?:-\d+)?|(?<=checkpoint-)\d+)")
_KIND = re.compile(rb"\w+\Z")


def _named(text: bytes | mmap.mmap, within: bytes) -> set[str]:
    """The names of results and checkpoints in `text`; with `within`, only those that follow it."""
    found = set()
    for match in _MENTION.finditer(text):
        before = text[max(0, match.start() - 20 - len(within)) : match.start()]
        if (kind := _KIND.search(before)) and before[: kind.start()].endswith(within):
            found.add((kind[0] + match[0]).decode())
    return found


def _named_in(path: Path, within: bytes) -> set[str]:
    if path.suffix.lower() in _UNREAD or not path.is_file():
        return set()
    with path.open("rb") as file:
        if not (start := file.read(1024)):
            return set()
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            return _named((start + file.read()).decode("utf-16", "ignore").encode(), within)
        if b"\0" in start:
            return set()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return _named(text, within)


class Search:
    """Each folder is visited once. Within `strict`, one that cannot be read is an error."""

    def __init__(self, store: Path, strict: Path) -> None:
        self.store, self.strict = store, strict
        self._visited = {store, cache_folder("")}

    def references(self, root: Path, within: str = "") -> Iterator[tuple[Path, str | Path]]:
        """Each file under `root` with a name that it holds, and each link with the path that it leads to.

        In an unrelated experiment, a name counts only after the path `within`, since its own store may have
        a result of the same name.
        """
        try:
            if root.is_symlink():
                yield root, Path(os.path.realpath(root))
                yield from (
                    (root, name) for name in _named(os.fsencode(root.readlink()), os.fsencode(within))
                )
            elif not root.is_dir():
                yield from ((root, name) for name in _named_in(root, os.fsencode(within)))
            elif root not in self._visited:
                self._visited.add(root)
                for path in sorted(root.iterdir()):
                    if path.name not in _UNVISITED or path.is_symlink() or root == self.strict:
                        yield from self.references(path, within)
        except FileNotFoundError:
            return
        except OSError as error:
            if root.is_relative_to(self.strict) or root.is_relative_to(self.store):
                raise UserError(f"cannot read {root}, which may need some result: {error.strerror}") from None
