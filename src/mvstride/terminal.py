"""What commands show on a terminal: users' text, and progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[int, int], None]
"""A callback that is given the number of finished items, and their total."""


def printable(text: str, keep: str = "") -> str:
    """`text` with control characters spelled out, since a terminal would obey them."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


@contextmanager
def progress_bar(name: str) -> Iterator[Progress]:
    """A bar on stderr that leaves no trace, and is never drawn into a log."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(name, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
