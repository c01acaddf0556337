"""Which records make up a step: a pure function of the seed and the step's number."""

from collections.abc import Iterator
from itertools import accumulate, chain, count

import numpy as np

# With this many groups of 8 to a step, docs/study.md measures no loss of accuracy. With fewer it does.
LARGEST_GROUP, FEWEST_GROUPS = 8, 32


def default_group_size(batch_size: int) -> int:
    return max(1, min(LARGEST_GROUP, batch_size // FEWEST_GROUPS))


class BatchSampler:
    """Each epoch is a shuffle of groups: at most `group_size` records that begin with the same image.

    `image_keys` holds, per record, a hash of its first image and one of all its images, or 0 for none.
    """

    def __init__(
        self, image_keys: tuple[np.ndarray, np.ndarray], batch_size: int, group_size: int, seed: int
    ) -> None:
        self.image_keys = image_keys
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
        first, every = self.image_keys
        records = random.permutation(len(first))
        if self.group_size == 1:
            return records
        # Within one first image, records with the same further images stay together, in a fresh order.
        salt = random.integers(2**63, dtype=np.uint64)
        records = records[np.lexsort((every[records] ^ salt, first[records]))]
        keys, places = first[records], np.arange(len(records))
        new_image = np.r_[True, keys[1:] != keys[:-1]] | (keys == 0)
        within = places - np.maximum.accumulate(np.where(new_image, places, 0))
        groups = np.cumsum(within % self.group_size == 0) - 1
        return records[np.argsort(random.permutation(groups[-1] + 1)[groups], kind="stable")]
