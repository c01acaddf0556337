"""Finding a question's options."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from mvstride.records.answers.replies import last_turn

Options = Sequence[str] | Mapping[str, str] | None
"""The options' texts in order, or by letter. None: not known, so any of A-H is accepted."""

UNKNOWN_OPTIONS = dict.fromkeys("ABCDEFGH", "")
_OPTION_LABEL = re.compile(r"(?<![^\s,;:])(?:\(([A-Z])\)|([A-Z])[.:)](?=\s))")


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
    return options_in(last_turn(prompt, "user")) or None


def by_letter(options: Options) -> dict[str, str]:
    if not options:
        return UNKNOWN_OPTIONS
    return (
        dict(options) if isinstance(options, Mapping) else dict(zip(ascii_uppercase, options, strict=False))
    )
