"""Deals a step's sequences out as rows, so that every rank has as many rows and about as many tokens."""

from collections.abc import Sequence
from itertools import count, pairwise

import numpy as np

from mvstride.batching.forest import depth_first

Span = tuple[int, int]  # neighbouring leaves of the forest, which stay together in one row
Plan = list[list[list[int]]]  # rank, row, sequence

# Neighbours that share less than this part of their tokens, such as a chat header, are separate trees.
SLIGHT = 0.1


class _Leaves:
    """The sequences in depth-first order."""

    def __init__(self, keys: Sequence[np.ndarray]) -> None:
        self.order, self.shared = depth_first(keys)
        self.lengths = np.array([len(keys[index]) for index in self.order])
        self.total = np.r_[0, np.cumsum(self.lengths - self.shared)]

    def tokens(self, span: Span) -> int:
        return int(self.total[span[1]] - self.total[span[0]] + self.shared[span[0]])

    def row_tokens(self, spans: list[Span]) -> int:
        """The size of a row, in which the spans share their common prefixes again."""
        again = sum(self.shared[left[1] : right[0] + 1].min() for left, right in pairwise(sorted(spans)))
        return sum(map(self.tokens, spans)) - int(again)

    def trees(self, limit: float) -> list[Span]:
        slight = self.shared[1:] < SLIGHT * np.minimum(self.lengths[1:], self.lengths[:-1])
        cuts = [0, *(np.flatnonzero(slight) + 1).tolist(), len(self.order)]
        return [piece for span in pairwise(cuts) for piece in self._split(span, limit)]

    def _split(self, span: Span, limit: float) -> list[Span]:
        """Cut a span until its pieces fit, where the halves are even and little is computed twice."""
        start, stop = span
        if self.tokens(span) <= limit or stop - start == 1:
            return [span]
        cuts = np.arange(start + 1, stop)
        left = self.total[cuts] - self.total[start] + self.shared[start]
        right = self.total[stop] - self.total[cuts] + self.shared[cuts]
        cut = int(cuts[np.argmin(np.maximum(left, right) + self.shared[cuts])])
        return self._split((start, cut), limit) + self._split((cut, stop), limit)


def _balance(spans: list[Span], leaves: _Leaves, bins: int) -> list[list[Span]]:
    """Largest first into the emptiest bin; then moves and swaps that lighten the fullest one."""
    sizes = np.array([leaves.tokens(span) for span in spans] + [0] * bins)  # swapping with a 0 is a move
    homes = np.r_[np.zeros(len(spans), np.int64), np.arange(bins)]
    loads = np.zeros(bins, np.int64)
    for item in np.argsort(-sizes[: len(spans)], kind="stable"):
        homes[item] = loads.argmin()
        loads[homes[item]] += sizes[item]
    while spans:
        fullest = loads.argmax()
        own = np.flatnonzero(homes[: len(spans)] == fullest)
        shift = sizes[own, None] - sizes
        gain = np.minimum(shift, loads[fullest] - loads[homes] - shift)
        if gain.max() <= 0:
            break
        mine, other = np.unravel_index(gain.argmax(), gain.shape)
        loads[fullest] -= shift[mine, other]
        loads[homes[other]] += shift[mine, other]
        homes[own[mine]] = homes[other]
        if other < len(spans):
            homes[other] = fullest
    return [[spans[item] for item in np.flatnonzero(homes[: len(spans)] == home)] for home in range(bins)]


def plan_rows(keys: Sequence[np.ndarray], ranks: int, row_tokens: int) -> Plan:
    """For each rank, its rows, as lists of indices into `keys`. A row may be empty.

    No sequence may be longer than `row_tokens`.
    """
    if not keys:
        return [[[]] for _ in range(ranks)]
    leaves = _Leaves(keys)
    if leaves.lengths.max() > row_tokens:
        raise ValueError(f"a sequence of {leaves.lengths.max()} tokens does not fit a row of {row_tokens}")
    # Smaller trees balance better but repeat their prefixes; keep the split with the lightest slowest rank.
    fair = leaves.total[-1] / ranks
    limits = {row_tokens} | {min(row_tokens, fair * part) for part in (1.25, 1, 0.5) if ranks > 1}
    shares = min(
        (_balance(leaves.trees(limit), leaves, ranks) for limit in sorted(limits, reverse=True)),
        key=lambda shares: max(map(leaves.row_tokens, shares)),
    )
    for rows_per_rank in count(-(-max(map(leaves.row_tokens, shares)) // row_tokens)):
        rows = [_balance(share, leaves, rows_per_rank) for share in shares]
        if all(leaves.row_tokens(row) <= row_tokens for share in rows for row in share):
            break
    # Ranks wait for each other after every row, so each runs its largest row first.
    return [
        [
            [index for start, stop in row for index in leaves.order[start:stop]]
            for row in sorted(share, key=leaves.row_tokens, reverse=True)
        ]
        for share in rows
    ]
