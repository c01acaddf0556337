"""Which records' images are worth keeping in the image cache. It follows from the job, so a resume agrees."""

import numpy as np

from mvstride.models.policy import Policy
from mvstride.records import RecordTable
from mvstride.training.job import TrainingJob

# A record's tokens include its text, and images that other records have counted. The cache has the last word.
OVERBOOKING = 2


def recurring(job: TrainingJob, records: RecordTable, policy: Policy, ranks: int) -> np.ndarray:
    """For each of the job's training or validation `records`, whether a rank will meet its images again.

    Records are judged by their first image, and the most used are taken, about as far as the budget goes.
    """
    if not policy.image_cache or not policy.image_cache.budget:
        return np.zeros(len(records), bool)
    if records is job.records:
        order, passes = job.order, job.steps / job.order.steps_per_epoch
    else:
        order, passes = job.eval_order(records), sum(map(job.validates_after, range(1, job.steps + 1)))
    keys, image, counts = np.unique(records.image_keys[0], return_inverse=True, return_counts=True)
    uses = np.ceil(counts / min(order.group_size, order.batch_size)) * passes * (keys != 0)
    tokens = np.zeros(len(keys), np.int64)
    np.maximum.at(tokens, image, records.tokens)
    ranked = np.argsort(-uses, kind="stable")
    room = OVERBOOKING * policy.image_cache.budget / (policy.family.state_width * policy.dtype.itemsize)
    chosen = np.zeros(len(keys), bool)
    chosen[ranked] = (uses[ranked] > ranks) & (tokens[ranked].cumsum() <= room)
    return chosen[image]
