"""A blind baseline: from a question's text alone, it gives the odds that the 2D rule is wrong.

If two questions have equal odds, their text does not tell which is which. So twins are matched on these odds.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from mvstride.geoug.data.candidates import NO_ANCHOR
from mvstride.geoug.data.image_points import ImagePoint
from mvstride.geoug.data.settings import QuestionSettings
from mvstride.geoug.data.survey import Survey

ODDS_STEP = 0.2
"""Log odds within one such step count as equal."""
MOST_EXAMPLES = 100_000  # that each network learns from
MOST_KINDS = 100  # the rarer ones count as one kind
PASSES = 12
CUTS = 3
"""How many times the scenes are split in two, with new networks each time.

A model could learn to exploit one network's errors, whereas those of three mostly cancel.
"""
_BLOCK = 20_000  # examples whose features are in memory at once while guessing

Features = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From examples' indices to their numbers, (examples, any), and their things' kinds, (examples, things)."""


def _fit(network: Any, inputs: np.ndarray, targets: np.ndarray, passes: int) -> None:
    """With a falling learning rate. Warnings are not shown: this never runs to convergence."""
    for rate, share in ((3e-3, 2), (1e-3, 4), (2e-4, 4)):
        network.set_params(learning_rate_init=rate, max_iter=passes // share, warm_start=True)
        with warnings.catch_warnings(record=True, action="always") as caught:
            network.fit(inputs, targets)
        # scikit-learn turns Ctrl-C into a plain UserWarning. Its other warnings here are of subclasses.
        if any(warning.category is UserWarning for warning in caught):
            raise KeyboardInterrupt


def _cross_predict(features: Features, targets: np.ndarray, scenes: np.ndarray, passes: int) -> np.ndarray:
    """Guess the examples of each half of the scenes with a network that learned from the other half.

    Boolean targets give log odds. Where the other half has nothing to learn from, the guess is 0.
    """
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    guesses, is_choice = np.zeros(len(targets), np.float32), targets.dtype == bool
    for bit, half in product(range(CUTS), (0, 1)):
        is_asked = scenes >> bit & 1 == half
        asked, known = np.flatnonzero(is_asked), np.flatnonzero(~is_asked)
        known = known[:: max(1, -(-len(known) // MOST_EXAMPLES))]
        if len(np.unique(targets[known])) < 2:
            continue
        encode = _encoder(features, known)
        inputs = encode(known)
        width, batch = min(128, 2 * inputs.shape[1]), min(len(known), max(48, len(known) // 150))
        network = (MLPClassifier if is_choice else MLPRegressor)(
            hidden_layer_sizes=(width, width // 2), alpha=0.01, batch_size=batch, random_state=bit
        )
        _fit(network, inputs, targets[known], passes)
        for start in range(0, len(asked), _BLOCK):
            part = asked[start : start + _BLOCK]
            if is_choice:
                guesses[part] += np.diff(np.log(network.predict_proba(encode(part)).clip(1e-6)))[:, 0]
            else:
                guesses[part] += network.predict(encode(part))
    return guesses / CUTS


def _encoder(features: Features, known: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Scales the numbers as those of the `known` examples need, and gives each kind a column."""
    numbers, kinds = features(known)
    mean, scale, columns = numbers.mean(axis=0), numbers.std(axis=0) + 1e-3, np.arange(kinds.max() + 1)

    def encode(indices: np.ndarray) -> np.ndarray:
        numbers, kinds = features(indices)
        return np.hstack([(numbers - mean) / scale, *(kinds.T[..., None] == columns)], dtype=np.float32)

    return encode


class _PointFeatures:
    """A row for each point of each view: its coordinates, and if asked, its thing's kind and its box."""

    def __init__(self, surveys: Sequence[Survey], *, kinds: bool, boxes: bool) -> None:
        image_points: list[ImagePoint] = []
        scenes: list[int] = []
        self.starts: dict[tuple[int, int], int] = {}
        for number, survey in enumerate(surveys):
            for view, picture in survey.pictures.items():
                self.starts[number, view] = len(image_points)
                image_points += picture.image_points
                scenes += [number] * len(picture.image_points)
        names = [image_point.thing.name if kinds else "" for image_point in image_points]
        codes = {name: code for code, (name, _) in enumerate(Counter(names).most_common(MOST_KINDS))}
        self._kinds = np.array([codes.get(name, MOST_KINDS) for name in names])
        seen = np.array([image_point.thing.point for image_point in image_points], np.float32)
        seen = np.hstack([seen, np.abs(seen[:, :1] - 500)])
        if boxes:
            edges = np.array([image_point.thing.box for image_point in image_points], np.float32)
            sizes, is_cut = np.log(np.maximum(edges[:, 2:] - edges[:, :2], 1)), np.abs(edges - 500) > 495
            seen = np.hstack([seen, edges, sizes, is_cut])
        # Each point's own depth teaches more than the answers do: how large a kind is, where the floor lies.
        depths = np.log([image_point.depth for image_point in image_points], dtype=np.float32)
        guessed = _cross_predict(
            lambda rows: (seen[rows], self._kinds[rows, None]), depths, np.array(scenes), 2 * PASSES
        )
        self._numbers = np.hstack([seen, guessed[:, None].clip(depths.min(), depths.max())])

    def features(self, rows: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`rows` is (questions, 2 or 3): the 2D rule's closer thing, the other, and any anchor."""
        things = self._numbers[rows[chosen].T]
        found = [*things, things[0] - things[1]]
        if len(things) == 3:
            points, depths = things[..., :2], np.exp(things[..., -1:])
            places = np.concatenate([(points - 500) / 650 * depths, depths], axis=2)  # for a usual lens
            for positions in (points, places, depths):
                reach = np.log(np.linalg.norm(positions[:2] - positions[2], axis=2, keepdims=True) + 0.01)
                found += [*reach, reach[0] - reach[1]]
        return np.hstack(found), self._kinds[rows[chosen]]


def blind_odds(surveys: Sequence[Survey], candidates: np.ndarray, settings: QuestionSettings) -> np.ndarray:
    """For each candidate, the log odds in whole steps. Its "scene" is an index into `surveys`."""
    odds = np.zeros(len(candidates), int)
    if not len(candidates):
        return odds
    references = settings.references
    image_points = _PointFeatures(
        surveys, kinds=settings.say_kinds or bool(references.name), boxes=bool(references.box)
    )
    places = zip(candidates["scene"].tolist(), candidates["view"].tolist(), strict=True)
    starts = np.fromiter(map(image_points.starts.get, places), np.int32)
    for size in (2, 3):
        of_task = (candidates["anchor"] == NO_ANCHOR) == (size == 2)
        own = candidates[of_task]
        wrong, pair = own["conflicts"], np.array([own["near"], own["far"]])
        rows = (starts[of_task] + np.vstack([np.where(wrong, pair[::-1], pair), own["anchor"]])[:size]).T
        guessed = _cross_predict(partial(image_points.features, rows), wrong, own["scene"], PASSES)
        odds[of_task] = np.rint(guessed / ODDS_STEP)
    return odds
