"""A second opinion on every chain: it reads the question and the chain, and redoes each step from the text.

It imports nothing from mvstride. Every sentence must have a known form, and every number in it must have been
stated before. The modules of this folder add their forms with `state.step` and `state.observation`.
"""

import importlib
import pkgutil
import re

from tests.questions import oracle, oracle_world
from tests.questions.replay.state import NOTES, OBSERVATIONS, STEPS, State

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

PARTS = re.compile(
    r"(?:Each view: (.+)\n)?(?:Across views: (.+)\n)?Conclusion: (.+)"
    r"(?:\nOptions: (.+) (?:So the answer is|That makes it|I choose|So) ([A-D])\.)?"
)
VIEW = re.compile(r"(?:In image|Looking at image|I see that in image|Image) (\d+)[,:] (.+?)\.(?: |$)")


def replay(record, scenes=None):
    """Raises AssertionError unless the chain leads to the record's solution. Gives what it established.

    With the folder `scenes`, what the chain claims to see is also compared with the scene.
    """
    parts = PARTS.fullmatch(record["meta"]["chain"])
    assert parts, "the chain lacks a part"
    views, steps, conclusion, checks, letter = parts.groups("")
    world = scenes and oracle_world.TrueWorld(scenes / record["meta"]["scene"], record["images"])
    prompt = record["messages"][0]["content"]
    asked = (
        oracle.split_question(record) if record["meta"]["options"] else (prompt.replace("<image>", ""), [])
    )
    state = State(*asked, len(record["images"]), world)
    try:
        _observe(state, views)
        _follow(state, f"{steps} {conclusion}".strip())
    except (LookupError, ValueError, StopIteration) as error:
        raise AssertionError(f"a step uses what was never stated: {error!r}") from error
    assert conclusion.endswith(f" {state.answer}.")
    if not state.options:
        assert not checks and oracle.is_near(state.answer, record["solution"])
        return state
    assert state.answer in state.options
    _check_options(state, checks)
    assert letter == "ABCD"[state.options.index(state.answer)] == record["solution"]
    return state


def _observe(state, text):
    assert not VIEW.sub("", text)
    for image, clauses in VIEW.findall(text):
        for clause in clauses.split("; "):
            found = next(((m, read) for form, read in OBSERVATIONS if (m := form.fullmatch(clause))), None)
            assert found, f"no known observation: {clause}"
            found[1](state, int(image) - 1, **found[0].groupdict())


def _follow(state, text):
    while text:
        found = next(((m, check) for form, check in STEPS if (m := form.match(text))), None)
        assert found, f"no known step: {text}"
        match, check = found
        state.sentence = match[0]
        check(state, **match.groupdict())
        state.taken.append(check.__name__)
        text = text[match.end() :]


def _check_options(state, text):
    for letter, option in zip("ABCD", state.options, strict=False):
        verdict = (("ruled out", "it fits") if "yes" in state.options else ("no", "yes"))[
            option == state.answer
        ]
        match = re.match(rf"{letter}\. {re.escape(option)}(?: \((.+?)\))?: {verdict}\.(?: |$)", text)
        assert match, f"option {letter} is not checked as it should be"
        if match[1]:
            assert any(fits(state, option, match[1]) for fits in NOTES), match[0]
        text = text[match.end() :]
        if option == state.answer:
            break
    assert not text
