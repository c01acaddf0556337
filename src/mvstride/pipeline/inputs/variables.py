"""`${name}` in a pipeline file: one of its `inputs`, which is a plain value or something to make."""

import re
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.settings import MAX_VALUES, suggestion

_REFERENCE = re.compile(r"\$(\$?)\{([^}]*)\}")
_MAX_DEPTH = 50


class Variables:
    """Fills in references, and notes what they need, so that an input which nothing uses is never made."""

    def __init__(self, inputs: dict[str, Any], folder: Path, where: Path) -> None:
        self._inputs, self._folder, self._where = inputs, folder, where
        self.needed: dict[str, dict[str, Any]] = {}
        """The inputs to make, each after those that it is made from."""
        self._filled = 0

    def fill(self, value: Any, _users: tuple[str, ...] = ()) -> Any:
        if _users:
            self._filled += 1 + (len(value) // 100 if isinstance(value, str) else 0)
        if self._filled > MAX_VALUES or len(_users) > _MAX_DEPTH:
            raise UserError(
                f"{self._where}: ${{{_users[0]}}} grows too large: the limits are {MAX_VALUES:,} values and "
                f"references {_MAX_DEPTH} deep"
            )
        if isinstance(value, dict):
            return {key: self.fill(inner, _users) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.fill(inner, _users) for inner in value]
        if not isinstance(value, str):
            return value
        if (whole := _REFERENCE.fullmatch(value)) and not whole[1]:
            return self._value(whole[2], _users)  # a number stays a number
        return _REFERENCE.sub(lambda m: m[0][1:] if m[1] else str(self._value(m[2], _users)), value)

    def _value(self, name: str, users: tuple[str, ...]) -> Any:
        if name not in self._inputs:
            hint = suggestion(name, self._inputs)
            raise UserError(f"{self._where}: ${{{name}}} is not among its inputs; {hint}")
        if name in users:
            raise UserError(f"{self._where}: inputs.{name} is made from itself")
        if self._inputs[name] is None:
            raise UserError(f"{self._where}: inputs.{name} is needed, but has no value")
        value = self.fill(self._inputs[name], (*users, name))
        if not isinstance(value, dict):
            return value
        self.needed.setdefault(name, value)
        return str(self._folder / name)
