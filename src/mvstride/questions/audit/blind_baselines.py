"""Baselines that learn shortcuts from half of a type's questions and try them on the other half.

Each scores the options separately and picks the best. They share no code with `BiasBalancer`,
and can learn combinations that it does not track.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np

from mvstride.questions.chains.truth import Truth
from mvstride.questions.geometry import azimuth, wrap

UNKNOWN = math.nan
_AMOUNT = re.compile(r"(?:about )?(\d+(?:\.\d+)?)(?: m²?)?")


@dataclass(slots=True)
class ChoiceItem:
    scene: str
    options: list[str]
    answer: int
    geometry: str
    question: str = ""


def blind(items: Sequence[ChoiceItem], cut: int, *, question: bool) -> float:
    """Accuracy from the options alone, or with `question`, from all the words."""
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import LogisticRegression

    rows: list[list[str]] = []
    for item in items:
        said = _said(item) if question else [[]] * len(item.options)
        rows += [own + more for own, more in zip(_option_features(item.options), said, strict=True)]
    features = FeatureHasher(2**16, input_type="string").transform(rows)
    hits = _cross_score(lambda: LogisticRegression(C=0.1, solver="liblinear"), features, items, cut)
    return float(hits.mean())


def named(geometry: str) -> tuple[str, ...]:
    """The kinds of thing that a question names or counts."""
    truth = Truth(geometry)
    names = (truth.things[thing]["names"][slot] for slot, thing in truth.roles if thing is not None)
    return (*(re.sub(r"^(?:leftmost|middle|rightmost) ", "", name) for name in names), *truth.counts)


def typical(items: Sequence[ChoiceItem], cut: int) -> float | None:
    """Accuracy of the amount nearest to a guess from the things named, as a wardrobe is taller than a stool.

    None unless the options are amounts.
    """
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import Ridge

    logs = []
    for item in items:
        amounts = [float(found[1]) for option in item.options if (found := _AMOUNT.fullmatch(option))]
        if len(amounts) < len(item.options) or not all(amounts):
            return None
        logs.append(np.log(amounts))
    rows = []
    for item in items:
        family = Truth(item.geometry).values["family"]
        names = [f"{place} {name}" for place, name in enumerate(named(item.geometry))]
        rows.append([f"family {family}", *names, *(f"{family} {name}" for name in names)])
    features = FeatureHasher(2**12, input_type="string").transform(rows)
    answers = np.array([own[item.answer] for own, item in zip(logs, items, strict=True)])
    first, second = slice(None, cut), slice(cut, None)
    guesses = np.concatenate(
        [
            Ridge().fit(features[train], answers[train]).predict(features[test])
            for train, test in ((second, first), (first, second))
        ]
    )
    picks = (abs(own - guess).argmin() for own, guess in zip(logs, guesses, strict=True))
    return fmean(pick == item.answer for pick, item in zip(picks, items, strict=True))


def one_view(items: Sequence[ChoiceItem], cut: int) -> float:
    """Accuracy from the words and the true geometry of one image, for the image that tells most."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows: list[list[float]] = []
    asked, labels, rows_before_cut = [], [], 0
    for number, item in enumerate(items):
        truth = Truth(item.geometry)
        # An image is known by what the question takes from it.
        images = [slot for slot, _ in truth.roles[:3]]
        for image in dict.fromkeys(images):
            rows += _view_features(truth, image)
            asked.append(item)
            labels.append([role < len(images) and images[role] == image for role in range(3)])
        if number + 1 == cut:
            rows_before_cut = len(asked)
    features = np.array(rows, dtype=np.float32)
    features = np.nan_to_num(features[:, ~np.isnan(features).all(0)], nan=-1000)

    def model() -> Any:
        return HistGradientBoostingClassifier(max_iter=60, max_bins=63, early_stopping=False, random_state=0)

    hits = _cross_score(model, features, asked, rows_before_cut)
    return max(float(hits[chosen].mean()) for chosen in np.array(labels).T if chosen.sum() >= len(items) / 2)


def _cross_score(
    model: Callable[[], Any], features: Any, items: Sequence[ChoiceItem], cut: int
) -> np.ndarray:
    """Whether each item was guessed by a model of the other side of `cut`. A tie counts by its share."""
    right = np.eye(4, dtype=bool)[[item.answer for item in items]]
    offered = np.arange(4) < np.array([[len(item.options)] for item in items])
    first, second = slice(None, offered[:cut].sum()), slice(offered[:cut].sum(), None)
    scores = np.full(right.shape, -np.inf)
    scores[offered] = np.concatenate(
        [
            model().fit(features[train], right[offered][train]).decision_function(features[test])
            for train, test in ((second, first), (first, second))
        ]
    )
    best = np.isclose(scores, scores.max(1, keepdims=True))
    return (best & right).sum(1) / best.sum(1)


def _option_features(options: Sequence[str]) -> Iterator[list[str]]:
    words = [set(re.findall(r"north|south|east|west|[-+]?[\w.]+", option)) for option in options]
    numbers = [float(found[0]) if (found := re.search(r"-?\d+\.?\d*", o)) else 0.0 for o in options]
    overlaps = [sum(len(own & other) for other in words) - len(own) for own in words]
    together = "|".join(sorted(options))
    for i, option in enumerate(options):
        ranks = [sum(v < values[i] for v in values) for values in ([*map(len, options)], numbers, overlaps)]
        yield [
            *(f"text {option}", f"among {together} {option}", f"position {i}", f"length {len(option)}"),
            *(f"rank {kind} {rank}" for kind, rank in enumerate(ranks)),
            *(f"overlap {overlaps[i]}", *(f"word {word}" for word in sorted(words[i]))),
            f"one of {len(options)}",
            *(f"item {place} {name}" for place, name in enumerate(option.split(", ")) if ", " in option),
        ]


def _meanings(truth: Truth) -> list[tuple[float, list[tuple[int, int | None]]]]:
    """Each option's angle or number, and the question's first three roles if that option were right."""
    options, places = truth.values["options"], truth.values["option_roles"]
    if places is None:
        return [(option, truth.roles) for option in options]
    # Older datasets give only the third role.
    casts = [[0, 1, cast] if isinstance(cast, int) else cast for cast in places]
    return [(option, [truth.roles[i] for i in cast]) for option, cast in zip(options, casts, strict=True)]


def _said(item: ChoiceItem) -> list[list[str]]:
    """What the question names, crossed with what each option means: "north" matters less than "opposite"."""
    truth, features = Truth(item.geometry), []
    text = " ".join([item.question, *item.options])
    asked = sorted(set(re.findall(r"\w+", item.question.lower())))
    for option, (meaning, roles) in zip(item.options, _meanings(truth), strict=True):
        names = ["camera" if t is None else truth.things[t]["names"][slot] for slot, t in roles]
        kinds = [name.split()[-1] for name in names]
        said = [f"{role} {word}" for role, name in enumerate(names) for word in name.split()]
        slots = [slot for slot, _ in roles if re.search(rf"(?i)(?:image|camera) {slot + 1}\b", text)]
        said += [str(kinds), str(kinds[:2]), str(slots), *truth.counts]
        said += [f"{truth.values['family']} {words}" for words in said]
        said += [f"images {len(truth.frames)}", str(sorted(truth.values["options"]))]
        features.append([f"{words} -> {meaning}" for words in said] + [f"{w} => {option}" for w in asked])
    return features


def _view_features(truth: Truth, image: int) -> Iterator[list[float]]:
    frame, camera, middle = truth.frames[image], truth.cameras[image], truth.values["middle"]
    shown = [thing["at"] for thing in truth.things if thing["names"][image]] or [middle]
    count = sum(counts[image] for counts in truth.counts.values())
    options = sorted(truth.values["options"])
    options += [UNKNOWN] * (4 - len(options))
    family = truth.values["family"]
    common = [
        *(
            image,
            len(truth.frames),
            camera["z"],
            camera["tilt"],
            frame.bearing(middle),
            frame.distance(middle),
        ),
        *(len(shown), fmean(map(frame.bearing, shown)), fmean(map(frame.distance, shown))),
        *(count, len(truth.counts), len(family), *options),
    ]
    for meaning, roles in _meanings(truth):
        row = [*common, meaning, meaning - count, meaning - options[0]]
        places, angles = [], [0.0]
        for slot, number in [*roles, (-1, None), (-1, None), (-1, None)][:3]:
            thing = truth.things[number] if number is not None else {}
            if not thing or thing["names"][image] is None:
                # Another camera, or an unseen object, is most likely mid-room.
                places.append(frame.at if not thing and slot == image else middle)
                row += [slot == image, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN]
            else:
                places.append(thing["at"])
                size = thing.get(family, UNKNOWN)
                row += [slot == image, frame.bearing(thing["at"]), frame.distance(thing["at"])]
                row += [size * meaning, size / (meaning or 1)]
            if len(places) == 1:
                known = "front" in thing and thing["names"][image] is not None
                angles.append(wrap(thing["front"] - frame.heading) if known else UNKNOWN)
        for start, end in permutations(places, 2):
            angles.append(UNKNOWN if start == end else wrap(azimuth(start, end) - frame.heading))
        # How well the option fits as the angle between any two directions that this image offers.
        yield [*row, *angles, *(abs(wrap(b - a - meaning)) for a, b in permutations(angles, 2))]
