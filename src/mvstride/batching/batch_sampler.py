"""Which records make up a step: a pure function of the seed and the step's number."""

from collections.abc import Iterator
from itertools import accumulate, chain, count

import numpy as np

# With this many groups of 8 to a step, docs/study.md measures no loss of accuracy. With fewer it does.
LARGEST_GROUP, FEWEST_GROUPS = 8, 32


def default_group_size(batch_size: int) -> int:
    return max(1, min(LARGEST_GROUP, batch_size // FEWEST_GROUPS))


def _places_in_runs(*keys: np.ndarray) -> np.ndarray:
    """For each item, how many items directly before it have the same keys."""
    places = np.arange(len(keys[0]))
    starts = np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]
    return places - np.maximum.accumulate(np.where(starts, places, 0))


class BatchSampler:
    """Each epoch is a shuffle of groups: at most `group_size` records that begin with the same image.

    Args:
        image_keys: For each record, a hash of its first image and one of all its images, or 0 for none.
        tasks: For each record, a hash of the kind of its question. No group then holds two of a kind, since
            like questions about one image teach little more than one of them does.
        order: A number for each record, or NaN. Those with a number come in its ascending order, and the
            others are spread among them.
    """

    def __init__(
        self,
        image_keys: tuple[np.ndarray, np.ndarray],
        batch_size: int,
        group_size: int,
        seed: int,
        tasks: np.ndarray | None = None,
        order: np.ndarray | None = None,
    ) -> None:
        self.image_keys, self.tasks = image_keys, tasks
        self.order = None if order is None or np.isnan(order).all() else order
        self.batch_size, self.group_size, self.seed = batch_size, group_size, seed
        self.steps_per_epoch = -(-len(image_keys[0]) // batch_size)
        self._latest = (-1, np.empty(0, np.int64))  # an epoch and its order, swapped as one for threads

    def records(self, step: int) -> np.ndarray:
        """The records of a step, counted from 1. An epoch's last step takes what is left."""
        epoch, index = divmod(step - 1, self.steps_per_epoch)
        return self._epoch(epoch)[index * self.batch_size : (index + 1) * self.batch_size]

    def running_totals(self, values: np.ndarray) -> Iterator[int]:
        """The sum of a value that each record has, after step 1, after step 2, and so on without end."""
        starts = np.arange(0, len(values), self.batch_size)
        epochs = (np.add.reduceat(values[self._epoch(epoch)], starts).tolist() for epoch in count())
        return accumulate(chain.from_iterable(epochs))

    def _epoch(self, epoch: int) -> np.ndarray:
        latest = self._latest
        if latest[0] != epoch:
            latest = self._latest = (epoch, self._shuffle(epoch))
        return latest[1]

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, epoch])
        records = random.permutation(len(self.image_keys[0]))
        groups = places = np.arange(len(records))
        if self.group_size > 1:
            records, groups = self._grouped(records, random.integers(2**63, dtype=np.uint64))
            places = random.permutation(groups[-1] + 1)
        if self.order is not None:
            values = self.order[records[np.r_[True, groups[1:] != groups[:-1]]]]
            ordered, places = np.flatnonzero(~np.isnan(values)), places.copy()
            places[ordered[np.lexsort((places[ordered], values[ordered]))]] = np.sort(places[ordered])
        return records[np.argsort(places[groups], kind="stable")]

    def _grouped(self, records: np.ndarray, salt: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        """The shuffled `records` with each group's together, and the number of each one's group."""
        first, every = self.image_keys
        shared = [first] if self.order is None else [np.nan_to_num(self.order, nan=np.inf), first]

        def sorted_by(*keys: np.ndarray) -> np.ndarray:
            """Records with the same further images stay together, in a fresh order."""
            return records[np.lexsort((every[records] ^ salt, *(key[records] for key in keys)))]

        if self.tasks is not None:  # an image's first question of each kind, then its second, and so on
            by_task, turn = sorted_by(self.tasks, *shared), np.empty(len(records), np.int64)
            turn[by_task] = _places_in_runs(*(key[by_task] for key in (self.tasks, *shared)))
            shared = [turn, *shared]
        grouped = sorted_by(*shared)
        within = _places_in_runs(*(key[grouped] for key in shared))
        return grouped, np.cumsum((within % self.group_size == 0) | (first[grouped] == 0)) - 1
