"""The work that scenes can do side by side: loading, filtering, and drawing candidate questions."""

import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.chains.group import Ask
from mvstride.questions.generation.shortcut_features import Ground, Offer
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import Draw, QuestionType, Unsuitable
from mvstride.questions.types.registry import TYPES
from mvstride.scenes import load_scene

# Draws for each candidate wanted: most Level III draws fail a filter.
ATTEMPTS = 4
# Levels I and II only have to be spread out, which takes fewer candidates than balancing does.
SHORT_CANDIDATES = 4


@dataclass(slots=True)
class Proposal:
    layout: SceneLayout
    problems: dict[str, Offer]
    facts: dict[str, list[tuple[Ask, Hashable]]]
    """Each candidate with its bucket."""


def propose(folder: Path, settings: GeneratorSettings, expected: dict[str, int]) -> Proposal | str:
    """A scene's candidates for about `expected` questions of each type, or what is wrong with the scene."""
    try:
        layout = SceneLayout(load_scene(folder), settings)
    except (UserError, OSError) as error:
        return str(error)
    except (ArithmeticError, ValueError) as error:
        return f"{folder}: its geometry cannot be used: {error}"
    proposal, ground = Proposal(layout, {}, {}), Ground(layout)
    for name, count in expected.items():
        kind = TYPES[name]
        if kind.level == 3:
            problems = _candidates(kind, layout, settings, count * settings.balance.candidates, _problem)
            if problems:
                proposal.problems[name] = Offer.of(list(problems.values()), layout, ground, kind.images)
        else:
            proposal.facts[name] = list(
                _candidates(kind, layout, settings, count * SHORT_CANDIDATES, _fact).items()
            )
    return proposal


def _problem(kind: QuestionType, draw: Draw) -> tuple[Any, Any]:
    problem = kind.function(draw)
    return problem.key, problem


def _fact(kind: QuestionType, draw: Draw) -> tuple[Any, Any]:
    ask = Ask(kind.name, draw.views, kind.subjects(draw))
    return ask, kind.function(draw.layout, *ask.views, *ask.subjects).bucket


def _candidates(
    kind: QuestionType,
    layout: SceneLayout,
    settings: GeneratorSettings,
    count: int,
    make: Callable[[QuestionType, Draw], tuple[Any, Any]],
) -> dict[Any, Any]:
    rng = random.Random(f"{settings.seed}/{layout.name}/{kind.name}")
    found: dict[Any, Any] = {}
    for _ in range(count * ATTEMPTS):
        try:
            found.setdefault(*make(kind, kind.draw(layout, rng, settings.styles)))
        except Unsuitable:
            continue
        if len(found) == count:
            break
    return found
