"""The work that scenes can do side by side: loading, filtering, and drawing candidate questions."""

import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.generation.shortcut_features import Candidates, LayoutArrays
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import Draw, Fact, QuestionType, Unsuitable, require
from mvstride.questions.types.group import SubQuestion
from mvstride.questions.types.problem import Estimate, Problem
from mvstride.questions.types.registry import QuestionTypes
from mvstride.scenes import load_scene

# Draws for each candidate wanted: most Level III draws fail a filter.
ATTEMPTS = 4
# A type gives up on a scene after this many draws in a row bring nothing new, and so many more for each
# candidate that it has.
PATIENCE, PATIENCE_PER_FIND = 96, 10
# Past this many draws, one with options also stops when it has drawn each candidate so often on average.
ENOUGH_DRAWS, MOST_REPEATS = 160, 2.5
# Answers without options only have to be spread out, which takes fewer candidates than balancing does.
SHORT_CANDIDATES = 4


@dataclass(slots=True)
class Proposal:
    layout: SceneLayout
    problems: dict[str, Candidates]
    facts: dict[str, list[tuple[SubQuestion, Hashable]]]
    """Each candidate with its bucket."""
    estimates: dict[str, list[Estimate]]


def propose(
    types: QuestionTypes, settings: GeneratorSettings, folder: Path, expected: dict[str, int]
) -> Proposal | str:
    """A scene's candidates for about `expected` questions of each type, or what is wrong with the scene."""
    try:
        layout = SceneLayout(load_scene(folder), settings)
    except (UserError, OSError) as error:
        return str(error)
    except (ArithmeticError, ValueError) as error:
        return f"{folder}: its geometry cannot be used: {error}"
    proposal, arrays = Proposal(layout, {}, {}, {}), LayoutArrays(layout)
    for name, count in expected.items():
        kind = types[name]
        if kind.has_options:
            problems = _candidates(kind, layout, settings, count * settings.balance.candidates, _problem)
            if problems:
                proposal.problems[name] = Candidates.of(list(problems.values()), layout, arrays, kind.images)
        elif kind.level == 3:
            found = _candidates(kind, layout, settings, count * SHORT_CANDIDATES, _estimate)
            proposal.estimates[name] = list(found.values())
        else:
            proposal.facts[name] = list(
                _candidates(kind, layout, settings, count * SHORT_CANDIDATES, _fact).items()
            )
    return proposal


def _problem(kind: QuestionType, draw: Draw) -> tuple[Any, Any]:
    problem = kind.function(draw)
    count = len(problem.classes) if isinstance(problem, Problem) else 0
    if count not in (2, 3, 4) or problem.answer not in range(count):
        raise UserError(
            f"question type {kind.name} must return a Problem with 2 to 4 classes, and the index of one"
        )
    return problem.key, problem


def _estimate(kind: QuestionType, draw: Draw) -> tuple[Any, Any]:
    problem = kind.function(draw)
    return problem.key, problem


def _fact(kind: QuestionType, draw: Draw) -> tuple[Any, Any]:
    ask = SubQuestion(kind.name, draw.views, kind.subjects(draw))
    fact = kind.function(draw.layout, *ask.views, *ask.subjects)
    if not isinstance(fact, Fact) or not isinstance(fact.answer, str):
        raise UserError(f"question type {kind.name} must return a Fact whose answer is text")
    require(fact.alone)
    return ask, fact.bucket


def _candidates(
    kind: QuestionType,
    layout: SceneLayout,
    settings: GeneratorSettings,
    count: int,
    make: Callable[[QuestionType, Draw], tuple[Any, Any]],
) -> dict[Any, Any]:
    rng = random.Random(f"{settings.seed}/{layout.name}/{kind.name}")
    found: dict[Any, Any] = {}
    pool, last_find, sound = kind.view_sets(layout), 0, 0
    draw = Draw(layout, (), rng, settings.styles)
    for attempt in range(count * ATTEMPTS if pool else 0):
        if len(found) == count or attempt - last_find > PATIENCE + PATIENCE_PER_FIND * len(found):
            break
        draw.views = draw.choice(pool)
        try:
            key, candidate = make(kind, draw)
        except Unsuitable:
            continue
        sound += 1
        if key not in found:
            found[key], last_find = candidate, attempt
        elif kind.has_options and attempt > ENOUGH_DRAWS and sound > MOST_REPEATS * len(found):
            break
    return found
