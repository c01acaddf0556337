"""Whether a reply is right: the one verdict for rewards and for evaluation."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mvstride.errors import UserError
from mvstride.questions import grading
from mvstride.records.answers.choices import Chooser, opening_label, plain
from mvstride.records.answers.open_answers import open_answers, same_answer, simplified
from mvstride.records.answers.options import UNKNOWN_OPTIONS, Options, by_letter, options_in
from mvstride.records.answers.replies import split_reply
from mvstride.records.answers.tolerances import tolerance_of

_LETTER_SOLUTION = re.compile(r"\(?([A-Z]|[a-h](?=[.)]*$))(?:[.):]+(?:\s+(.*))?)?", re.DOTALL)
_BARE_FIRST_LINE = re.compile(r"\s*(\S+(?: \S+){0,2}) *\n")


@lru_cache(maxsize=1024)
def _chooser(options: tuple[tuple[str, str], ...]) -> Chooser:
    return Chooser(dict(options))


def chooser_for(options: Options) -> Chooser:
    return _chooser(tuple(by_letter(options).items()))


def choose(reply: str, options: Options = None, *, finished: bool = True) -> str | None:
    """The letter of the one option that `reply` commits to.

    None for a hedge, conflicting answers, a letter with another option's text, or unfinished reasoning.
    A reply that was cut off (not `finished`) must have closed an answer block, or open with the letter.
    """
    if (parts := split_reply(reply)) is None:
        return None
    blocks, before, after = parts
    chooser = chooser_for(options)
    if not blocks:
        letter = chooser.choose(text := plain(before))
        return letter if finished or letter == opening_label(text) else None
    letters = {chooser.choose(plain(block)) for block in set(blocks)}
    after = plain(after)
    letters.update(claim.letter for claim in chooser.claims(plain(before), cued_only=True))
    letters.update(claim.letter for claim in chooser.claims(after, cued_only=True))
    letter = letters.pop()
    return None if letters or letter is None or chooser.wavers(f" {after}", letter) else letter


def solution_letter(solution: str, options: Options) -> tuple[str | None, Options]:
    """The letter that a solution names, if it does, and the options with what it tells of them."""
    if options and solution in by_letter(options):
        return solution, options
    parts = split_reply(solution)
    texts = {plain(text) for text in parts[0] or [parts[1]]} if parts else set()
    if len(texts) != 1:
        return None, options
    text = texts.pop()
    if not (lettered := _LETTER_SOLUTION.fullmatch(text)):
        return (choose(solution, options) if options else None), options
    letter = lettered[1].upper()
    if options:
        return choose(solution, options), options
    return letter, {**UNKNOWN_OPTIONS, letter: lettered[2] or ""}


def accepted_answers(solution: Any) -> list[str]:
    """Each text of a list, or of a list written as text. Several numbers are one answer, such as a point."""
    listed = solution
    if isinstance(solution, str) and re.match(r"\s*\[", solution) and len(solution) < 10_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            listed = ast.literal_eval(solution.strip())
    if isinstance(listed, list | tuple) and (len(listed) < 2 or any(isinstance(one, str) for one in listed)):
        return [str(one) for one in listed if one is not None]
    return [] if solution is None else [str(solution)]


def final_texts(reply: str, finished: bool) -> list[str]:
    """A reply's answer blocks, or else its text outside reasoning; of a cut one, only a bare first line."""
    blocks, before, _ = split_reply(reply) or ([], "", "")
    if not blocks and not finished:
        return [line[1]] if (line := _BARE_FIRST_LINE.match(before)) and ":" not in line[1][-1] else []
    return [text for text in blocks or [before] if text.strip()]


def _grade_open(texts: list[str], solution: str, question: str, meta: Mapping[str, Any]) -> bool | None:
    wanted, question = final_texts(solution, True), simplified(question)
    if not texts or not wanted:
        return None
    if "tolerance" not in meta and grading.has_rule(wanted[0], meta):
        found = [grading.grade(plain(text), wanted[0], meta, question) for text in texts]
        verdicts = [None if verdict == "unparseable" else verdict == "right" for verdict in found]
    elif len(expected := open_answers(wanted)) == 1:
        true, tolerance = expected.pop(), tolerance_of(meta)
        verdicts = [same_answer(answer, true, question, tolerance) for answer in open_answers(texts)]
    else:
        return None
    return None if None in verdicts or not verdicts else all(verdicts)


def grade(
    reply: str,
    solution: Any,
    options: Options = None,
    *,
    question: str = "",
    meta: Any = None,
    finished: bool = True,
) -> bool | None:
    """Whether `reply` is right, or None if it commits to no answer.

    `reply` includes whatever the chat template opened for it, such as "<think>". `solution` is a letter, a
    letter with its text, a short open answer, or a list of accepted ones; any may be inside answer tags.
    `question` gives the unit of a bare number, and the record's `meta` the tolerance. `finished` is false
    for a reply that reached the token limit.
    """
    verdicts = set()
    for accepted in accepted_answers(solution):
        letter, known = solution_letter(accepted, options)
        if letter:
            chosen = choose(reply, known, finished=finished)
            verdicts.add(None if chosen is None else chosen == letter)
        else:
            texts = final_texts(reply, finished)
            verdicts.add(_grade_open(texts, accepted, question, meta if isinstance(meta, Mapping) else {}))
    return max(verdicts - {None}, default=None)  # type: ignore[type-var]


def is_correct(reply: str, solution: Any, options: Options = None, **context: Any) -> bool:
    """`grade`, with a reply that commits to no answer counted as wrong."""
    return bool(grade(reply, solution, options, **context))


def direct_reply(solution: str, options: Options = None) -> str:
    """A usable solution as a reply without tags: "B. its text" where that text is known."""
    solution = next(iter(accepted_answers(solution)), "")
    letter, options = solution_letter(solution, options)
    if letter:
        return f"{letter}. {text}" if (text := by_letter(options)[letter]) else letter
    return next(iter(final_texts(solution, True)), "").strip()


def solution_problem(
    solution: str | None, options: Options = None, question: str = "", meta: Mapping[str, Any] | None = None
) -> str | None:
    """Why no reply could rightly be rewarded for `solution`, or None if it is usable.

    Without `options`, a letter must be among those that `question` lists. An open answer need not be:
    "point A. ... point B. ..." only looks like a list.
    """
    if solution is None:
        return "has no 'solution'"
    try:
        tolerance_of(meta or {})
    except UserError as error:
        return str(error)
    shown, letters = repr(solution[:80]), set()
    for accepted in accepted_answers(solution) or [""]:
        answers = open_answers(final_texts(accepted, True))
        if len(answers) != 1 or answers <= {"nan", "null"}:
            return f"its solution {shown} does not hold one finished answer"
        if not options and solution_letter(accepted, None)[0]:
            options = options_in(question)
        if letter := solution_letter(accepted, options)[0]:
            letters.add(letter)
        elif options:
            return f"its solution {shown} is not one of its options {by_letter(options)}"
        # A list of letters could mean any of them, or all.
        if len(letters) > 1 or (not letter and re.fullmatch(r"[a-h](?: or | ?/ ?)[a-h]\.?", answers.pop())):
            return f"its solution {shown} names several options"
    return None
