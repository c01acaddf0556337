"""Why a reply counted as wrong, in words for a report."""

from collections.abc import Mapping
from typing import Any

from mvstride.questions import grading
from mvstride.records.answers.choices import hedge, plain
from mvstride.records.answers.grader import (
    accepted_answers,
    choose,
    chooser_for,
    direct_reply,
    grade,
    solution_letter,
)
from mvstride.records.answers.open_answers import simplified, true_values
from mvstride.records.answers.options import Options
from mvstride.records.answers.replies import split_reply
from mvstride.records.answers.tolerances import tolerance_of

_BASE_UNITS = {"length": " m", "angle": "°", "area": " m²", "volume": " m³"}


def why_unread(reply: str, finished: bool) -> str:
    """Why no answer of any kind may be found in `reply`."""
    if not reply.strip():
        return "the reply is empty"
    if not finished or split_reply(reply) is None:
        return "it was cut off before it gave an answer"
    return "no answer can be read from it"


def _why_no_choice(reply: str, options: Options, finished: bool) -> str:
    if not finished or (parts := split_reply(reply)) is None:
        return why_unread(reply, finished)
    blocks, before, after = parts
    chooser = chooser_for(options)
    claims = [claim for text in blocks or [before] for claim in chooser.claims(plain(text))]
    for outside in (before, after) if blocks else ():
        claims += chooser.claims(plain(outside), cued_only=True)
    if fault := next((claim.fault for claim in claims if claim.fault), ""):
        return fault
    letters = sorted({str(claim.letter) for claim in claims})
    if len(letters) > 1:
        return f"it gives several answers: {' and '.join(letters)}"
    return hedge(letters[0]) if letters else why_unread(reply, finished)


def tolerance_text(solution: Any, meta: Mapping[str, Any]) -> str:
    """How far a right answer may be from an open `solution`, such as "0.1 m or 10%". Empty if not at all."""
    if meta.get("tolerance") is not None:
        return str(meta["tolerance"])
    answer = direct_reply(solution)
    if grading.has_rule(answer, meta):
        return grading.tolerance_text(meta)
    allowed = [(tolerance_of(meta)(value), value.dimension) for value in true_values(simplified(answer))]
    return ", and ".join(f"{float(size):.3g}{_BASE_UNITS[kind]}" for size, kind in allowed if size)


def explain(
    reply: str,
    solution: Any,
    options: Options = None,
    *,
    question: str = "",
    meta: Mapping[str, Any] | None = None,
    finished: bool = True,
) -> str:
    """Why `grade`, given the same arguments, does not count `reply` as right. Empty if it does."""
    right = grade(reply, solution, options, question=question, meta=meta, finished=finished)
    if right:
        return ""
    letter, known = solution_letter(next(iter(accepted_answers(solution)), ""), options)
    if letter:
        chosen = choose(reply, known, finished=finished)
        return f"it chose {chosen}, not {letter}" if chosen else _why_no_choice(reply, known, finished)
    if right is None:
        return why_unread(reply, finished)
    if tolerance := tolerance_text(solution, meta or {}):
        return f"its answer is outside the tolerance: {tolerance}"
    return "its answer differs from the solution"
