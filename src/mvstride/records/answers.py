"""The one answer parser: what a reply commits to, for rewards and for evaluation alike."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

from mvstride.records.choices import CUE, DOUBT, NEGATION, Chooser, plain

Options = Sequence[str] | Mapping[str, str] | None
"""The options' texts in order, or by letter. None: not known, so any of A-H is accepted."""

_TAG = re.compile(r"(</?(?:think|answer)>)", re.IGNORECASE)
_UNKNOWN_OPTIONS = dict.fromkeys("ABCDEFGH", "")
_OPTION_LABEL = re.compile(r"(?<![^\s,;:])(?:\(([A-Z])\)|([A-Z])[.:)](?=\s))")
_LETTER_SOLUTION = re.compile(r"\(?([A-Z]|[a-h](?=[.)]*$))(?:[.):]+(?:\s+(.*))?)?", re.DOTALL)
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\w+|\S")
_NUMBER = re.compile(
    r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3}){1,6}|\d{1,30}|(?=\.\d))(?:\.\d{1,30}|/[1-9]\d{0,29})?(?!\d)"
)
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}")
_NUMBER_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER_NAME = re.compile(rf"\b(?:{'|'.join(_NUMBER_NAMES)})\b")
_INEXACT = re.compile(r"\b(?:or|than|least|most|over|under|between|hundred|thousand|million)\b|[<>+^]|\\")


def _content_text(content: Any) -> str:
    if isinstance(content, list | tuple):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return "" if content is None else str(content)


def _last_turn(conversation: Any, role: str) -> str:
    if isinstance(conversation, Mapping):
        conversation = [conversation]
    if not isinstance(conversation, list | tuple):
        return _content_text(conversation)
    turns = [turn for turn in conversation if turn.get("role", role) == role]
    if not turns:
        return ""
    reasoning = turns[-1].get("reasoning_content")  # TRL can split the think block off
    return (f"<think>{reasoning}</think>" if reasoning else "") + _content_text(turns[-1].get("content"))


def completion_text(completion: Any) -> str:
    """The text of a completion in either of TRL's forms: a string, or a list of messages."""
    return _last_turn(completion, "assistant")


def is_well_formed(reply: str) -> bool:
    """Whether `reply` is one think block and then one answer block, with only white space around them."""
    pieces = _TAG.split(reply)
    return pieces[1::2] == ["<think>", "</think>", "<answer>", "</answer>"] and not any(
        piece.strip() for piece in pieces[0::4]
    )


def split_reply(reply: str) -> tuple[list[str], str, str] | None:
    """The answer blocks, and the text before and after the first, without reasoning. None if unfinished."""
    pieces = _TAG.split(reply)
    tags = [tag.lower() for tag in pieces[1::2]]
    # A chat template may have opened the think block in the prompt.
    inside = "think" if next((tag for tag in tags if "think" in tag), "") == "</think>" else ""
    blocks: list[str] = []
    outside: tuple[list[str], list[str]] = ([], [])
    for text, tag in zip(pieces[0::2], [*tags, ""], strict=True):
        if inside == "think":
            inside = "" if tag == "</think>" else inside
        elif inside == "answer":
            if tag != "</answer>":
                return None
            blocks.append(text)
            inside = ""
        else:
            outside[bool(blocks)].append(text)
            inside = "" if "/" in tag else tag.strip("<>")
    return None if inside else (blocks, "\n".join(outside[0]), "\n".join(outside[1]))


def options_in(question: str) -> list[str]:
    """The texts of the last run of options "A. ... B. ..." or "(A) ... (B) ..." in a question; [] if none."""
    runs: list[list[re.Match[str]]] = []
    for label in _OPTION_LABEL.finditer(question):
        letter = label[1] or label[2]
        if runs and runs[-1][-1].end() + 1 >= label.start():
            continue  # the previous option's text, as in "A. B. B. A."
        if letter == "A" and (not runs or len(runs[-1]) == 1 or label[0] == runs[-1][0][0]):
            runs.append([label])
        elif runs and ord(letter) - ord("A") == len(runs[-1]) and label[0][-1] == runs[-1][0][0][-1]:
            runs[-1].append(label)
    run = next((run for run in reversed(runs) if len(run) > 1), [])
    ends = [label.start() for label in run[1:]] + [len(question)]
    texts = [question[label.end() : end].strip() for label, end in zip(run, ends, strict=False)]
    return [text.partition("\n")[0].rstrip(" ,;\r") for text in texts]


def known_options(meta: Any = None, prompt: Any = None, *columns: Any) -> Options:
    """A row's options: from `meta["options"]`, else from an options column, else as its prompt lists them."""
    for options in (meta.get("options") if isinstance(meta, Mapping) else None, *columns):
        if isinstance(options, Mapping) and options and set(options) <= set(ascii_uppercase):
            return {letter: str(text) for letter, text in options.items() if text is not None}
        if isinstance(options, list | tuple) and options:
            texts = list(map(str, options))
            labelled = options_in("\n".join(texts))
            return labelled if len(labelled) == len(texts) else texts
    return options_in(_last_turn(prompt, "user")) or None


def _by_letter(options: Options) -> dict[str, str]:
    if not options:
        return _UNKNOWN_OPTIONS
    return (
        dict(options) if isinstance(options, Mapping) else dict(zip(ascii_uppercase, options, strict=False))
    )


@lru_cache(maxsize=1024)
def _chooser(options: tuple[tuple[str, str], ...]) -> Chooser:
    return Chooser(dict(options))


def choose(reply: str, options: Options = None) -> str | None:
    """The letter of the one option that `reply` commits to.

    None for a hedge, conflicting answers, a letter with another option's text, or unfinished reasoning.
    """
    if (parts := split_reply(reply)) is None:
        return None
    blocks, before, after = parts
    chooser = _chooser(tuple(_by_letter(options).items()))
    if not blocks:
        return chooser.choose(plain(before))
    letters = {chooser.choose(plain(block)) for block in set(blocks)}
    after = plain(after)
    letters.update(claim.letter for claim in chooser.claims(plain(before), cued_only=True))
    letters.update(claim.letter for claim in chooser.claims(after, cued_only=True))
    letter = letters.pop()
    return None if letters or letter is None or chooser.wavers(f" {after}", letter) else letter


def _open_answers(reply: str) -> list[str]:
    """What a reply to a question without options gives as its answer, once for each time that it does."""
    if (parts := split_reply(reply)) is None:
        return []
    answers = []
    for text in parts[0] or [parts[1]]:
        whole, *cued = CUE.split(
            plain(_FRACTION.sub(r"\1/\2", text.replace("*", "\u00d7").replace("\u00d7\u00d7", "")))
        )
        cued = [answer.strip(" :\n").partition("\n")[0] for answer in cued]
        answers += [answer for answer in cued if answer] or [whole]
    return [_NUMBER_NAME.sub(lambda name: str(_NUMBER_NAMES.index(name[0])), a.casefold()) for a in answers]


def _tokens(answer: str) -> list[str | Fraction]:
    tokens = _TOKEN.findall(answer.rstrip(" .!"))
    tokens = (
        tokens[1:] if len(tokens) > 1 and tokens[0] in ("a", "an", "the") and tokens[1].isalpha() else tokens
    )
    return [Fraction(token) if _NUMBER.fullmatch(token) else token for token in tokens]


def _same_open_answer(answer: str, solution: str) -> bool:
    if _tokens(answer) == _tokens(solution):
        return True
    if solution.rstrip(".") in ("yes", "no"):
        said = re.findall(r"^(?:yes|no)(?=[,.!])|(?<=or )(?:yes|no)\b|\b(?:yes|no)(?=[.!]?$)", answer)
        return set(said) == {solution.rstrip(".")} and answer.startswith(said[0]) and not DOUBT.search(answer)
    if not _NUMBER.fullmatch(solution) or len(answer) > 200:
        return False
    values = {Fraction(number.replace(",", "")) for number in _NUMBER.findall(answer) if number.strip("-")}
    hedged = any(words.search(answer) for words in (NEGATION, DOUBT, _INEXACT))
    return not hedged and values == {Fraction(solution.replace(",", ""))}


def _solution_letter(solution: str, options: Options) -> tuple[str | None, Options]:
    """The letter that a solution names, if it does, and the options with what it tells of them."""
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
    return letter, {**_UNKNOWN_OPTIONS, letter: lettered[2] or ""}


def is_correct(reply: str, solution: Any, options: Options = None) -> bool:
    """Whether `reply` commits to `solution`: a letter, a letter with its text, or a short open answer.

    Either may be inside answer tags. Open answers match whatever their case, and numbers by value.
    """
    solution = "" if solution is None else str(solution)
    letter, options = _solution_letter(solution, options)
    if letter:
        return choose(reply, options) == letter
    expected, answers = set(_open_answers(solution)), set(_open_answers(reply))
    if len(expected) != 1 or not (wanted := expected.pop().strip()):
        return False
    return bool(answers) and all(_same_open_answer(answer.strip(), wanted) for answer in answers)


def direct_reply(solution: str, options: Options = None) -> str:
    """A usable solution as a reply without tags: "B. its text" where that text is known."""
    letter, options = _solution_letter(solution, options)
    if letter:
        return f"{letter}. {text}" if (text := _by_letter(options)[letter]) else letter
    blocks, before, _ = split_reply(solution) or ([], solution, "")
    return (blocks[0] if blocks else before).strip()


def solution_problem(solution: str | None, options: Options = None, question: str = "") -> str | None:
    """Why no reply could rightly be rewarded for `solution`, or None if it is usable.

    Without `options`, a letter must be among those that `question` lists. An open answer need not be:
    "point A. ... point B. ..." only looks like a list.
    """
    if solution is None:
        return "has no 'solution'"
    answers = {answer.strip() for answer in _open_answers(solution)}
    shown = repr(solution[:80])
    if len(answers) != 1 or answers <= {"", "nan", "null"}:
        return f"its solution {shown} does not hold one finished answer"
    if not options and _solution_letter(solution, None)[0]:
        options = options_in(question)
    if _solution_letter(solution, options)[0]:
        return None
    if options:
        return f"its solution {shown} is not one of its options {_by_letter(options)}"
    if re.fullmatch(r"[a-h](?: or | ?/ ?)[a-h]\.?", answers.pop()):
        return f"its solution {shown} names several options"
    return None
