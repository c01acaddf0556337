from itertools import groupby

import numpy as np
import pytest

from mvstride.batching.batch_sampler import BatchSampler


def epoch(first, size, every=None, seed=0, **more):
    keys = np.array(first, np.uint64), np.array(first if every is None else every, np.uint64)
    drawn = BatchSampler(keys, len(first), size, seed, **more).records(1)
    assert sorted(drawn) == list(range(len(first)))
    return drawn


def test_a_group_holds_no_like_questions_keeps_to_one_pair_and_is_filled_up_with_single_images():
    # Each of 200 first images is in 3 pairs with the same 4 questions, and has 3 questions of its own.
    first, tasks = np.repeat(range(1000, 1200), 15), np.tile([*range(4)] * 3 + [7, 7, 7], 200)
    every = first + np.tile([1000] * 4 + [2000] * 4 + [3000] * 4 + [0] * 3, 200)
    drawn = epoch(first, 8, every, tasks=tasks).reshape(-1, 5)
    assert (np.sort(tasks[drawn]) == [0, 1, 2, 3, 7]).all()
    assert (every[drawn[:, :4]] == every[drawn[:, :1]]).all() and (first[drawn] == first[drawn[:, :1]]).all()
    assert np.mean(first[drawn[1:, 0]] == first[drawn[:-1, 0]]) < 0.02


def test_questions_of_one_kind_are_not_grouped_and_many_kinds_are_cut_at_the_size():
    first = np.repeat(range(1, 301), 6)

    def commonest_run(tasks):
        return np.bincount(
            [len(list(run)) for _, run in groupby(first[epoch(first, 3, tasks=tasks)])]
        ).argmax()

    assert (commonest_run(np.zeros(1800, int)), commonest_run(np.arange(1800))) == (1, 3)


@pytest.mark.parametrize("size", [1, 4])
def test_ordered_records_ascend_and_the_others_are_spread_among_them(size):
    first, order = np.repeat(range(1, 101), 12), np.tile([2, np.nan, 0.5, 1], 300)
    drawn = epoch(first, size, tasks=np.arange(1200), order=order)
    values = order[drawn]
    assert values[~np.isnan(values)].tolist() == [0.5] * 300 + [1] * 300 + [2] * 300
    assert np.isnan(values).reshape(3, -1).mean(axis=1) == pytest.approx([0.25] * 3, abs=0.1)
    assert np.mean(drawn == epoch(first, size, seed=1, tasks=np.arange(1200), order=order)) < 0.05
    assert np.mean(first[drawn[1:]] == first[drawn[:-1]]) == pytest.approx(2 / 3 * (size > 1), abs=0.03)


@pytest.mark.parametrize(
    ("size", "stored"),
    [(1, [1, 0, 8, 2, 10, 9, 7, 6, 4, 3, 5, 11]), (3, [1, 2, 7, 3, 4, 0, 8, 11, 10, 5, 6, 9])],
)
def test_without_tasks_the_order_is_the_one_that_stored_runs_were_begun_with(size, stored):
    first, every = [0, 0, 0, 5, 5, 5, 5, 5, 9, 9, 9, 9], [0, 0, 0, 5, 6, 6, 7, 5, 9, 3, 3, 9]
    assert epoch(first, size, every, seed=4).tolist() == stored
