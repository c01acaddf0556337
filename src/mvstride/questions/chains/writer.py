"""A chain's text: what each image shows, the steps that follow from it, and the check of the options."""

import random
from collections.abc import Sequence

from mvstride.questions.chains.settings import ChainSettings
from mvstride.questions.chains.wordings import STEPS
from mvstride.questions.phrases import listed

HEADINGS = ("Each view:", "Across views:", "Conclusion:")
OPTIONS_HEADING = "Options:"
LETTERS = "ABCD"


def without_option_check(chain: str) -> str:
    return chain.partition(f"\n{OPTIONS_HEADING}")[0]


class ChainWriter:
    """Collects one chain. Its style and its voice are drawn once, so that it reads as one writer's."""

    def __init__(self, settings: ChainSettings, rng: random.Random) -> None:
        self.style = rng.choice(settings.reasoning)
        self.derives, self.compact = self.style != "summary", self.style in ("compact", "motion")
        self.estimates_motion = self.style == "motion"
        voice = rng.choice(range(len(STEPS["verdict"]) - 1)[: settings.wordings])
        self._voice = -1 if self.compact else voice
        self._checks = self.derives if settings.check_options is None else settings.check_options
        self._seen: dict[int, dict[str, dict[str, None]]] = {}
        self._convention: tuple[str, int] | None = None
        self._steps: dict[str, None] = {}

    def see(self, slot: int, subject: str, predicate: str = "") -> None:
        predicates = self._seen.setdefault(slot, {}).setdefault(subject, {})
        if predicate:
            predicates[predicate] = None

    def word(self, step: str, **fields: object) -> str:
        return _capital(STEPS[step][self._voice].format_map(fields))

    def say(self, step: str, **fields: object) -> None:
        self.add(STEPS[step][self._voice].format_map(fields))

    def add(self, sentence: str) -> None:
        """A sentence that is already there is not said again."""
        if sentence:
            self._steps[_capital(sentence)] = None

    def declare(self, frame: int | None = None) -> None:
        """Open the steps with the signs of angles, or with the camera in whose `frame` they are worked."""
        if frame is not None:
            self._convention = "frame", frame + 1
        elif not self._convention:
            self._convention = "signs", 0

    def text(self, conclusion: str) -> str:
        views = " ".join(self._view(slot) for slot in sorted(self._seen))
        opening = self.word(self._convention[0], n=self._convention[1]) if self._convention else ""
        parts = views, " ".join([opening, *self._steps]).strip(), conclusion
        return "\n".join(f"{heading} {part}" for heading, part in zip(HEADINGS, parts, strict=True) if part)

    def option_check(self, options: Sequence[str], right: int, notes: Sequence[str]) -> str:
        """A last line that takes the options in turn, up to the right one, and ends on its letter."""
        if not self._checks:
            return ""
        no, yes = ("ruled out", "it fits") if "yes" in options else ("no", "yes")
        checks = [
            f"{LETTERS[i]}. {options[i]}{f' ({notes[i]})' if notes and not self.compact else ''}: "
            f"{yes if i == right else no}."
            for i in range(right + 1)
        ]
        return f"\n{OPTIONS_HEADING} {' '.join(checks)} {self.word('verdict', letter=LETTERS[right])}"

    def _view(self, slot: int) -> str:
        if self.compact:
            return f"Image {slot + 1}: {'; '.join(_terse(*item) for item in self._seen[slot].items())}."
        lead = ("In image {},", "Looking at image {},", "I see that in image {},")[self._voice * self.derives]
        return f"{lead.format(slot + 1)} {'; '.join(_clause(*item) for item in self._seen[slot].items())}."


def _capital(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def _clause(subject: str, predicates: dict[str, None]) -> str:
    """ "the sofa is 20° left and 2.5 m away, and faces 90° right"."""
    states = [predicate.removeprefix("is ") for predicate in predicates if predicate.startswith("is ")]
    others = [predicate for predicate in predicates if not predicate.startswith("is ")]
    said = [f"is {listed(states)}", *others] if states else others
    return f"{subject} {', and '.join(said)}".strip()


def _terse(subject: str, predicates: dict[str, None]) -> str:
    """ "sofa 20° left, 2.5 m, faces 90° right"."""
    if not predicates:
        return subject
    in_order = sorted(predicates, key=lambda predicate: not predicate.startswith("is "))
    said = ", ".join(predicate.removeprefix("is ").removesuffix(" away") for predicate in in_order)
    return f"{subject.removeprefix('the ')} {said}"
