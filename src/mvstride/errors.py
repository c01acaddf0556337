"""The one exception that commands show without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mvstride.terminal import printable


class UserError(Exception):
    """Input or settings that the user must change. The message names the cause and, if it can, the fix."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the process with a message, not a traceback, on a `UserError` or a file that cannot be used."""
    try:
        yield
    except (UserError, OSError) as error:
        print(printable(f"error: {error}", keep="\n\t"), file=sys.stderr)
        raise SystemExit(1) from None
