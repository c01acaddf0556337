"""Every comparison that a scene allows, as rows of one array. Cue-conflicting ones are rare, so all count."""

from functools import cache
from itertools import permutations

import numpy as np

from mvstride.evaluation.comparison import GAP_EDGES
from mvstride.geoug.data.image_points import Picture
from mvstride.geoug.data.settings import QuestionSettings

NO_ANCHOR = -1
CANDIDATE = np.dtype(
    [
        ("scene", "i4"),
        ("view", "i4"),
        ("near", "i2"),  # Like `far` and `anchor`, an index into the view's points.
        ("far", "i2"),
        ("anchor", "i2"),
        ("metres", "f4", 2),  # Of the near and of the far one.
        ("bin", "i1"),
        ("conflicts", "?"),
        ("odds", "i2"),  # The blind baseline's log odds, in whole steps, that the 2D rule is wrong.
        ("ways", "i1"),  # How many of point, box and name can refer to its things.
        ("turn", "f4"),  # The order in which candidates are chosen: lower is taken first.
    ]
)

# The 2D rule must prefer one thing by this much, in thousandths of the image's height.
CUE_MARGIN = 10
# A view with more things has them sampled, since its triples grow with the cube.
MOST_SPOTS = 24


@cache
def _orders(count: int, size: int) -> np.ndarray:
    return np.array(list(permutations(range(count), size)), dtype=np.intp).reshape(-1, size)


def in_view(
    picture: Picture, places: np.ndarray, task: str, settings: QuestionSettings, rng: np.random.Generator
) -> np.ndarray:
    """The view's comparisons of one task whose answer is clear. `places` is as `find_points` gives it."""
    count = len(picture.image_points)
    kept = np.arange(count) if count <= MOST_SPOTS else rng.choice(count, MOST_SPOTS, replace=False)
    orders = kept[_orders(len(kept), 2 if task == "depth" else 3)]
    pairs, anchors = orders[:, :2], orders[:, 2:]
    points = np.array([image_point.thing.point for image_point in picture.image_points]) * (picture.aspect, 1)
    if task == "depth":
        metres, seeming = places[..., 2][:, pairs], -points[pairs, 1]
        # "Closer" can also be read as along the line of sight, and that must give the same answer.
        is_plain = np.diff(np.linalg.norm(places[0], axis=1)[pairs])[:, 0] > 0
    else:
        metres = np.linalg.norm(places[:, :, None] - places[:, None], axis=3)[:, pairs, anchors]
        seeming = np.linalg.norm(points[:, None] - points, axis=2)[pairs, anchors]
        is_plain = np.True_
    metres = metres.round(2)  # As the tools report them.
    by_point, by_box, by_centre = (metres[..., 1] - metres[..., 0]).round(2)
    bins = np.digitize(relative_gap(metres[0]), GAP_EDGES) - 1
    lead = seeming[:, 1] - seeming[:, 0]
    # A box or a name means the whole thing, so its centre must give the answer that its point gives.
    is_named = np.array([image_point.name is not None for image_point in picture.image_points])[orders].all(
        axis=1
    )
    ways = 1 + (by_centre > 0) * (1 + is_named)
    fewest_ways = 1 + [bool(weight) for _, weight in settings.references].index(True)
    clear = (
        is_plain
        & (bins >= 0)
        & (by_point >= getattr(settings.min_gap, task))
        & (by_box > by_point / 2)
        & (np.abs(lead) >= CUE_MARGIN)
        & (ways >= fewest_ways)
    )
    found = np.zeros(len(orders), CANDIDATE)
    found["near"], found["far"] = pairs.T
    found["anchor"] = NO_ANCHOR if task == "depth" else anchors[:, 0]
    found["metres"], found["bin"], found["conflicts"], found["ways"] = metres[0], bins, lead < 0, ways
    return found[clear]


def relative_gap(metres: np.ndarray) -> np.ndarray:
    """The gap between the near and the far value (the last axis), as a share of the far one."""
    return ((metres[..., 1] - metres[..., 0]) / np.maximum(metres[..., 1], 1e-9)).round(4)


def cells(candidates: np.ndarray) -> np.ndarray:
    """Depth's bins, then those of distance, numbered from 0."""
    return (candidates["anchor"] != NO_ANCHOR) * len(GAP_EDGES) + candidates["bin"]


def ranks(groups: np.ndarray) -> np.ndarray:
    """For each member, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    found = np.empty(len(groups), dtype=np.intp)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found


def shortlist(found: np.ndarray, wanted: int, balanced: bool, rng: np.random.Generator) -> np.ndarray:
    """Those of one scene's candidates that could be chosen. Scenes take turns, so none fills a cell alone."""
    found = found[rng.permutation(len(found))]
    groups = found["anchor"] != NO_ANCHOR
    if balanced:
        groups = cells(found) * 2 + found["conflicts"]
    found["turn"] = ranks(groups) + rng.random(len(found))
    return found[found["turn"] < (wanted if balanced else 2 * wanted)]
