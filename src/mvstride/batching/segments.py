"""A prefix forest cut into segments, for layers that carry a state from each token to the next.

A segment is a run of tokens without a fork. It starts from the state in which its parent ended, so all
segments of one depth can be computed together.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

NONE = -1  # in place of a root's parent
# A shorter segment is read again by each of its children. Questions that begin alike, and rollouts that part
# one by one, would otherwise give many depths of a few tokens each.
SHORTEST_PARENT = 64


def parents(subtree_end: np.ndarray) -> np.ndarray:
    """The token before each one in its own sequence."""
    parent = np.arange(len(subtree_end)) - 1
    for start in np.flatnonzero(subtree_end[:-1] == np.arange(1, len(subtree_end))) + 1:
        # The latest token whose subtree is still open.
        parent[start] = np.flatnonzero(subtree_end[:start] > start).max(initial=NONE)
    return parent


def windows(parent: np.ndarray, tokens: np.ndarray, width: int) -> np.ndarray:
    """(tokens, width): each token after those that precede it, or after NONE where its sequence has none."""
    parent, columns = np.append(parent, NONE), [tokens]
    for _ in range(width - 1):
        columns.insert(0, parent[columns[0]])
    return np.stack(columns, 1)


@dataclass(frozen=True, eq=False)
class Segment:
    tokens: np.ndarray  # places in the row
    parent: "Segment | None"
    depth: int


def segments_by_depth(parent: np.ndarray, ends: Iterable[int] = ()) -> list[list[Segment]]:
    """The longest come first in each depth. A segment ends at each leaf, and at each token of `ends`."""
    places = np.arange(len(parent))
    children = np.bincount(parent[parent != NONE], minlength=len(parent))
    must_end = (children == 0) | np.isin(places, list(ends))
    # By the last token of a run: the segment that its children start from, and the tokens that they repeat.
    passed_on: dict[int, tuple[Segment | None, np.ndarray]] = {NONE: (None, places[:0])}
    depths: list[list[Segment]] = []
    for start, stop in pairwise([0, *np.flatnonzero(must_end | (children > 1)) + 1]):
        above, repeated = passed_on[parent[start]]
        tokens = np.concatenate([repeated, places[start:stop]])
        if len(tokens) < SHORTEST_PARENT and not must_end[stop - 1]:
            passed_on[stop - 1] = above, tokens
            continue
        segment = Segment(tokens, above, above.depth + 1 if above else 0)
        passed_on[stop - 1] = segment, places[:0]
        if segment.depth == len(depths):
            depths.append([])
        depths[segment.depth].append(segment)
    return [sorted(depth, key=lambda segment: -len(segment.tokens)) for depth in depths]


def of_like_length(segments: list[Segment], call_tokens: int) -> list[list[Segment]]:
    """Batches of `segments`, longest first, in which padding costs less than a call of `call_tokens` more."""
    batches = [segments[:1]]
    for done, segment in enumerate(segments[1:], 1):
        if (len(segments) - done) * (len(batches[-1][0].tokens) - len(segment.tokens)) > call_tokens:
            batches.append([])
        batches[-1].append(segment)
    return batches
