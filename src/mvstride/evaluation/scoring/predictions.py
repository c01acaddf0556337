"""Predictions made elsewhere, and which question each of them answers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.sources import Ids
from mvstride.records.formats.files import Row, read_rows

_KEY_NAME = re.compile(r"(?:.*_)?(?:id|idx|index|qid|uid|uuid|key)")
_ROW_NUMBER_NAMES = ("index", "idx", "doc_id")
# A prediction may hold the model's answer under these names, so they cannot pair it with its question.
_ANSWER_NAME = re.compile(r"answer|response|solution|pred|output|label|finish")
_RESPONSE_NAMES = {"response", "prediction"}
_REPEAT = re.compile(r"~\d+$")


@dataclass(frozen=True)
class Pairing:
    """The id of each prediction's question. `note` is set if they were paired by their order alone."""

    ids: list[str]
    note: str = ""


def _text(value: Any) -> str:
    """Spreadsheets write the whole number 13 as 13.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


@lru_cache(maxsize=256)
def _column_name(name: str) -> str:
    """Reads "Question Id" and "questionId" as "question_id"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name.strip()).lower()


def _renamed(row: Row) -> Row:
    return {_column_name(name): value for name, value in row.items()}


def read_predictions(path: Path) -> list[Row]:
    """Each row, with `response` as text and `finished` as a boolean, or None if it does not say."""
    rows, lines = [], list(read_rows(path))
    if len(lines) == 1 and _RESPONSE_NAMES.isdisjoint(_renamed(only := lines[0][1])) and "id" not in only:
        # One object from ids to replies, as BLINK's makers save them.
        lines = [(1, {"id": id, "response": response}) for id, response in only.items()]
    for line, written in lines:
        row = _renamed(written)
        if "response" not in row and "prediction" in row:
            row["response"] = row["prediction"]
        if "response" not in row or isinstance(row["response"], list | dict):
            raise UserError(f"{path}:{line}: a prediction needs an 'id' and a 'response' that is text")
        said = row.get("finish_reason") if row.get("finished") is None else row["finished"]
        finished = None if said in (None, "") else _text(said).lower() not in ("false", "0", "length")
        response = "" if row["response"] is None else str(row["response"])
        rows.append(row | {"response": response, "finished": finished})
    if not rows:
        raise UserError(f"{path} holds no predictions")
    return rows


def _columns(rows: Sequence[Row]) -> list[str]:
    """Those in which every row has a value."""
    return [name for name in rows[0] if all(row.get(name) not in (None, "") for row in rows)]


def _joined(predictions: Sequence[Row], data: Sequence[Row], ids: Sequence[str]) -> list[str] | None:
    """Pair by the columns that both files have: the keys, and others too while rows cannot be told apart."""
    shared = [name for name in _columns(predictions) if not _ANSWER_NAME.search(name)]
    shared = [name for name in shared if all(name in row for row in data)]
    keys = [name for name in shared if _KEY_NAME.fullmatch(name)]
    known = {name: {_text(row[name]) for row in data} for name in shared}
    for name in keys:
        if strange := [row[name] for row in predictions if _text(row[name]) not in known[name]]:
            raise UserError(
                f"{len(strange)} values of its {name!r}, such as {strange[0]!r}, are not in the data"
            )
    copied = [name for name in shared if all(_text(row[name]) in known[name] for row in predictions)]
    for names in (keys, copied):
        found = {tuple(_text(row[name]) for name in names): id for row, id in zip(data, ids, strict=True)}
        wanted = [tuple(_text(row[name]) for name in names) for row in predictions]
        if names and len(found) == len(data) and all(key in found for key in wanted):
            return [found[key] for key in wanted]
    return None


def _under_another_name(predictions: Sequence[Row], names: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Pair by a key that the data does not have under that name, but whose values are its ids or its rows."""
    found, known = {}, set(ids)
    for name in names:
        values = [_text(row.get(name)) for row in predictions]
        if known.issuperset(values) and len(set(values)) == len(values):
            found[name] = values
        elif name in _ROW_NUMBER_NAMES and sorted(values) == sorted(map(str, range(len(ids)))):
            found[name] = [ids[int(value)] for value in values]
    if len({tuple(values) for values in found.values()}) == 1:
        return found.popitem()[1]
    problem = "name different questions" if found else "do not name one question each"
    raise UserError(
        f"the values of its {' and '.join(map(repr, found or names))} {problem}; "
        f"give each prediction the 'id' of its question, from {ids[0]!r} to {ids[-1]!r}"
    )


def _pair(predictions: Sequence[Row], ids: Sequence[str], data: Callable[[], Sequence[Row]]) -> Pairing:
    numbered, known = Ids(), set(ids)
    given = [row.get("id") for row in predictions]
    own = [numbered(id if id is None or str(id) in known else _text(id)) for id in given]
    has_ids = any(id is not None for id in given)
    names = [name for name in predictions[0] if _KEY_NAME.fullmatch(name) and name != "id"]
    repeated = {_REPEAT.sub("", id) for id in ids if _REPEAT.search(id)}
    is_spelled_out = any(_REPEAT.search(str(id)) for id in given)  # as `eval` writes them
    ids_suffice = has_ids and (is_spelled_out or repeated.isdisjoint(own))
    if names or not ids_suffice:  # Beside another key, `id` may only count the predictions.
        rows = list(map(_renamed, data()))
        if len(rows) == len(ids) and (joined := _joined(predictions, rows, ids)):
            return Pairing(joined)
    if ids_suffice:
        return Pairing(own)
    if has_ids:
        id = next(id for id in own if id in repeated)
        if own != list(ids):
            raise UserError(
                f"the data repeats the id {id!r}, and the predictions are not in the data's order; "
                f"call the second '{id}~2', or copy a column that tells them apart, such as the question"
            )
        return Pairing(own, f"the data repeats ids, such as {id!r}; those were paired by their order")
    if names:
        return Pairing(_under_another_name(predictions, names, ids))
    if own != list(ids[: len(own)]):
        raise UserError(f"its rows have no 'id', and the data's ids run from {ids[0]!r} to {ids[-1]!r}")
    return Pairing(own, "the predictions have no ids, and were paired with the questions by their order")


def pair(
    path: Path, predictions: Sequence[Row], ids: Sequence[str], data: Callable[[], Sequence[Row]]
) -> Pairing:
    """`ids` are the questions'. `data` gives their rows, and is called only if ids do not settle it."""
    try:
        pairing = _pair(predictions, ids, data)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    known = set(ids)
    twice = [id for id, count in Counter(pairing.ids).items() if count > 1]
    strange = [id for id in pairing.ids if id not in known]
    if twice := twice or [first for id in strange if (first := _REPEAT.sub("", id)) in known]:
        raise UserError(f"{path} answers id {twice[0]!r} more than once")
    if strange:
        raise UserError(
            f"{path}: {len(strange)} of its ids, such as {strange[0]!r}, are not in the data, "
            f"whose ids run from {ids[0]!r} to {ids[-1]!r}"
        )
    return pairing
