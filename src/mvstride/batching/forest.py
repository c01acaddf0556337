"""The prefix forest: sequences merged into a trie and laid out depth-first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def depth_first(keys: Sequence[np.ndarray]) -> tuple[list[int], np.ndarray]:
    """The sequences in the order of the trie's leaves, and what each shares with the one before it.

    Sorting puts sequences with a common prefix side by side, so no trie needs to be built.
    """
    order = sorted(range(len(keys)), key=lambda index: keys[index].tobytes())
    shared = np.zeros(len(keys), np.int64)
    for place in range(1, len(order)):
        previous, current = keys[order[place - 1]], keys[order[place]]
        length = min(len(previous), len(current))
        differs = previous[:length] != current[:length]
        shared[place] = differs.argmax() if differs.any() else length
    return order, shared


def forest_size(keys: Sequence[np.ndarray]) -> int:
    """The number of tokens left when every shared prefix is counted once."""
    return sum(map(len, keys)) - int(depth_first(keys)[1].sum())


@dataclass(frozen=True)
class Forest:
    """`paths[i]` holds the places of sequence i's tokens. Query q sees key k if k <= q < subtree_end[k]."""

    paths: list[np.ndarray]
    subtree_end: np.ndarray


def build_forest(keys: Sequence[np.ndarray]) -> Forest:
    order, shared = depth_first(keys)
    subtree_end = np.empty(sum(map(len, keys)) - shared.sum(), np.int64)
    path, size = np.empty(0, np.int64), 0
    paths = [path] * len(keys)
    for index, common in zip(order, shared, strict=True):
        new = len(keys[index]) - common
        path = paths[index] = np.concatenate([path[:common], np.arange(size, size + new)])
        size += new
        subtree_end[path] = size
    return Forest(paths, subtree_end)
