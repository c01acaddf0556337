"""The files that the user's code reads, such as a reward's table of weights. Only running it shows them."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from mvstride.provenance.engine import PACKAGE


class OpenedFiles:
    """Watches Python's `open`. A file that this process also writes is a log or a cache, not an input."""

    def __init__(self, is_users_code: Callable[[Path], bool]) -> None:
        self._is_users_code, self._is_hooked = is_users_code, False
        self._folders: frozenset[Path] = frozenset()
        self._read: set[Path] = set()
        self.written: set[Path] = set()

    def watch(self, folders: list[Path]) -> None:
        """A hook cannot be removed and slows Python a little, so it is added only once it is needed."""
        self._folders |= set(folders)
        if not self._is_hooked:
            self._is_hooked = True
            sys.addaudithook(self._notice)

    def forget(self) -> None:
        self._folders, self._read, self.written = frozenset(), set(), set()

    @property
    def read(self) -> set[Path]:
        return self._read - self.written

    def _is_asked_by_the_user(self, frame: FrameType | None) -> bool:
        """Libraries open files for whoever called them."""
        while frame:
            if (caller := Path(frame.f_code.co_filename)).is_relative_to(PACKAGE):
                return False
            if caller.suffix == ".py" and self._is_users_code(caller):
                return True
            frame = frame.f_back
        return False

    def _notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.rename") or isinstance(name := arguments[event == "os.rename"], int):
            return
        with suppress(OSError):  # an error here would be the caller's
            path = Path(os.path.normpath(Path(os.fsdecode(name)).absolute()))
            if path.suffix == ".pyc" or not any(map(path.is_relative_to, self._folders)):
                return
            if event == "os.rename" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self.written.add(path)
            elif self._is_asked_by_the_user(sys._getframe(1)):
                self._read.add(path)
