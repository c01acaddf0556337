"""Which records make up a step: a pure function of the seed and the step's number."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, count

import numpy as np

# Steps with fewer groups of 8 than this clearly cost accuracy in docs/study.md.
LARGEST_GROUP, FEWEST_GROUPS = 8, 32


def default_group_size(batch_size: int) -> int:
    return max(1, min(LARGEST_GROUP, batch_size // FEWEST_GROUPS))


def _changes(*keys: np.ndarray) -> np.ndarray:
    """Whether each item differs from the one before it in any key. The first does."""
    return np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]


def _unlike_groups(records: Iterable[tuple[int, bool, bool]], size: int) -> Iterator[int]:
    """A group for each record of one first image, from 0, such that no group has a task twice.

    A record is its task, whether its images differ from those of the one before, and whether it has only the
    first image. Those with the same further images keep to the latest groups, where they share them. Those
    with none come last, and fill up all groups.
    """
    counts, after_task, start = Counter[int](), dict[int, int](), 0
    for task, new_images, alone in records:
        if new_images:
            start = 0 if alone else max(0, len(counts) - 1)
        while counts[start] == size:
            start += 1
        group = max(start, after_task.get(task, 0))
        while counts[group] == size:
            group += 1
        counts[group] += 1
        after_task[task] = group + 1
        yield group


class BatchSampler:
    """Each epoch is a shuffle of groups: at most `group_size` records that begin with the same image.

    Args:
        image_keys: For each record, a hash of its first image and one of all its images, or 0 for none.
        tasks: For each record, a hash of what its question asks. No group then holds two that are alike,
            since like questions about one image teach little more than one of them does.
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
            values = self.order[records[_changes(groups)]]
            ordered, places = np.flatnonzero(~np.isnan(values)), places.copy()
            places[ordered[np.lexsort((places[ordered], values[ordered]))]] = np.sort(places[ordered])
        return records[np.argsort(places[groups], kind="stable")]

    def _grouped(self, records: np.ndarray, salt: np.uint64) -> tuple[np.ndarray, np.ndarray]:
        """The shuffled `records` with each group's together, and the number of each one's group."""
        first, every = self.image_keys
        shared = [first] if self.order is None else [np.nan_to_num(self.order, nan=np.inf), first]
        # Within one first image, records with the same further images stay together, in a fresh order.
        further = [every ^ salt] if self.tasks is None else [every ^ salt, every == first]
        records = records[np.lexsort([key[records] for key in (*further, *shared)])]
        first, every, places = first[records], every[records], np.arange(len(records))
        new_image = _changes(*(key[records] for key in shared)) | (first == 0)
        starts = np.maximum.accumulate(np.where(new_image, places, 0))
        within = (places - starts) // self.group_size
        if self.tasks is not None:
            columns = self.tasks[records].tolist(), _changes(every).tolist(), (every == first).tolist()
            bounds = np.r_[np.flatnonzero(new_image), len(records)]
            for start, stop in np.c_[bounds[:-1], bounds[1:]][np.diff(bounds) > 1].tolist():
                own = zip(*(column[start:stop] for column in columns), strict=True)
                within[start:stop] = list(_unlike_groups(own, self.group_size))
        together = np.argsort(starts + within, kind="stable")
        return records[together], np.cumsum(_changes((starts + within)[together])) - 1
