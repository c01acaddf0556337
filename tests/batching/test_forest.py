"""Seeded properties of the forest, the planner and the order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvstride.batching.batch_sampler import BatchSampler
from mvstride.batching.forest import build_forest, forest_size
from mvstride.batching.planner import plan_rows

seeded = settings(derandomize=True, deadline=None, max_examples=150)
# Few symbols, so that prefixes are often shared; 256 and -5 sort differently as numbers and as bytes.
sequences = st.lists(
    st.lists(st.sampled_from([1, 2, 256, -5]), min_size=1, max_size=12).map(np.array), max_size=25
)


@seeded
@given(sequences)
def test_the_forest_has_one_token_for_each_distinct_prefix(keys):
    prefixes = {}
    for sequence, path in zip(keys, build_forest(keys).paths, strict=True):
        for length, place in enumerate(path, 1):
            assert prefixes.setdefault(tuple(sequence[:length]), place) == place
    assert sorted(prefixes.values()) == list(range(forest_size(keys)))


@seeded
@given(sequences)
def test_a_token_sees_exactly_its_own_prefix(keys):
    forest = build_forest(keys)
    for path in forest.paths:
        for length, query in enumerate(path, 1):
            seen = [key for key, end in enumerate(forest.subtree_end) if key <= query < end]
            assert seen == path[:length].tolist()


@seeded
@given(sequences, st.integers(1, 9), st.integers(12, 80))
def test_a_plan_has_each_sequence_once_in_equally_many_rows_that_fit(keys, ranks, row_tokens):
    plan = plan_rows(keys, ranks, row_tokens)
    assert len(plan) == ranks
    assert {len(rows) for rows in plan} == {len(plan[0])} != {0}
    assert sorted(index for rows in plan for row in rows for index in row) == list(range(len(keys)))
    assert all(forest_size([keys[index] for index in row]) <= row_tokens for rows in plan for row in rows)


def rollouts(prompt, count=8):
    return [np.r_[7, 7, np.full(1500, -1 - prompt), np.full(300, reply)] for reply in range(count)]


def test_groups_stay_whole_where_they_can():
    keys = [sequence for prompt in range(8) for sequence in rollouts(prompt)]
    for rows in plan_rows(keys, 4, 4096):
        assert [len({index // 8 for index in row}) for row in rows] == [1, 1]
        assert [len(row) for row in rows] == [8, 8]


@pytest.mark.parametrize(("ranks", "row_tokens"), [(1, 3000), (2, 8192)])
def test_a_tree_is_halved_to_fit_a_row_or_to_give_idle_ranks_work(ranks, row_tokens):
    assert [len(row) for rows in plan_rows(rollouts(0), ranks, row_tokens) for row in rows] == [4, 4]


def make_order(first, batch_size, group_size, seed=0, every=None):
    first = np.array(first, np.uint64)
    return BatchSampler(
        (first, first if every is None else np.array(every, np.uint64)), batch_size, group_size, seed
    )


@seeded
@given(
    st.lists(st.integers(0, 4), min_size=1, max_size=60),
    st.integers(1, 20),
    st.integers(1, 9),
    st.integers(0, 9),
)
def test_each_record_comes_once_an_epoch_and_a_step_needs_no_history(first, batch_size, group_size, seed):
    order = make_order(first, batch_size, group_size, seed)
    steps = [order.records(step).tolist() for step in range(1, 2 * order.steps_per_epoch + 1)]
    for epoch in (steps[: order.steps_per_epoch], steps[order.steps_per_epoch :]):
        assert sorted(index for step in epoch for index in step) == list(range(len(first)))
        assert all(len(step) == batch_size for step in epoch[:-1])
    assert make_order(first, batch_size, group_size, seed).records(len(steps)).tolist() == steps[-1]


def test_groups_share_their_images_and_change_with_the_epoch_and_the_seed():
    first, every = np.repeat(np.arange(1, 51), 16), np.repeat(np.arange(1, 101), 8)
    order = make_order(first, 800, 4, every=every)
    groups = every[order.records(1)].reshape(-1, 4)
    assert (groups == groups[:, :1]).all()
    assert np.mean(groups[1:, 0] == groups[:-1, 0]) < 0.05, "groups of one image must be spread out"
    assert np.mean(order.records(1) == order.records(2)) < 0.05
    assert np.mean(order.records(1) == make_order(first, 800, 4, 1, every).records(1)) < 0.05


def test_a_group_size_of_one_is_a_plain_shuffle():
    first = np.repeat(np.arange(1, 51), 16)
    drawn = first[make_order(first, 800, 1).records(1)]
    assert np.mean(drawn[1:] == drawn[:-1]) < 0.05
