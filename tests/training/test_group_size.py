"""By default, sharing leaves a step enough groups to cost no accuracy."""

import json

import pytest
import yaml

from mvstride.batching.batch_sampler import BatchSampler
from mvstride.errors import UserError
from mvstride.training.job import prepare
from mvstride.training.recipe import Recipe
from mvstride.training.trainer import train
from tests.training.support import metrics, recipe, row, run, write_lines

DEFAULT = Recipe.model_fields["group_size"].default


@pytest.mark.parametrize(("batch", "size"), [(1, 1), (48, 1), (64, 2), (255, 7), (256, 8), (4096, 8)])
def test_the_default_follows_the_batch(model_folder, data, tmp_path, batch, size):
    job = prepare(recipe(model_folder(), data, tmp_path, global_batch_size=batch, group_size=DEFAULT))
    assert (job.order.group_size, job.recipe.group_size, job.cautions()) == (size, size, [])


def test_larger_groups_are_pointed_out_only_where_records_share(model_folder, data, images, tmp_path):
    [caution] = prepare(recipe(model_folder(), data, tmp_path, global_batch_size=64, group_size=3)).cautions()
    assert caution.startswith("group_size 3") and caution.endswith("would be 2")
    rows = [row(i, "what", "is", shown) for i, shown in enumerate([[], [], images[:1], images[1:2]])]
    unshared = write_lines(tmp_path / "unshared.jsonl", rows)
    assert prepare(recipe(model_folder(), unshared, tmp_path, group_size=3)).cautions() == []


def test_a_run_begun_with_groups_of_8_resumes_with_them(model_folder, data, tmp_path):
    unbroken = run(model_folder(), data, tmp_path / "unbroken", group_size=8, max_steps=3)
    shuffled = run(model_folder(), data, tmp_path / "shuffled", group_size=DEFAULT, max_steps=3)
    (stopped := tmp_path / "stopped").mkdir()
    (stopped / "STOP").touch()
    assert not train(recipe(model_folder(), data, stopped, group_size=8, max_steps=3))
    with pytest.raises(UserError, match="group_size: 8 then, 1 now"):
        run(model_folder(), data, stopped, group_size=1, max_steps=3)
    run(model_folder(), data, stopped, group_size=DEFAULT, max_steps=3)
    losses = [[line["loss"] for line in metrics(folder)] for folder in (stopped, unbroken, shuffled)]
    assert losses[0] == losses[1] != losses[2]
    assert yaml.safe_load((stopped / "recipe.yaml").read_text())["group_size"] == 8


@pytest.fixture
def like_questions(images, tmp_path):
    """Two kinds of question, four times each, about two images. The answers differ in length."""
    rows = [
        row(i, "what", "is " * (i + 1), [images[i % 2]]) | {"meta": {"task": f"t{i // 8}", "difficulty": -i}}
        for i in range(16)
    ]
    return write_lines(tmp_path / "like.jsonl", rows)


def test_a_run_from_before_unlike_groups_resumes_on_its_own_plan(model_folder, like_questions, tmp_path):
    settings = recipe(model_folder(), like_questions, tmp_path / "run", group_size=4, max_steps=3)
    job = prepare(settings)
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "STOP").touch()
    assert not train(settings)
    stored = json.loads((tmp_path / "run" / "run.json").read_text())
    (tmp_path / "run" / "run.json").write_text(json.dumps(stored | {"notes": {}}))
    earlier = BatchSampler(job.records.image_keys, 6, 4, 0)
    planned = [
        [job.records.text_tokens[order.records(step)].sum() for step in (1, 2, 3)]
        for order in (job.order, earlier)
    ]
    assert planned[0][1:] != planned[1][1:]
    assert [line["target_tokens"] for line in train(settings).metrics] == [planned[0][0], *planned[1][1:]]


def test_a_mixture_orders_the_steps_and_a_run_that_ends_early_is_told(model_folder, like_questions, tmp_path):
    (mixture := tmp_path / "mix.yaml").write_text("sources: [{path: like.jsonl, order_by: difficulty}]")
    job = prepare(recipe(model_folder(), str(mixture), tmp_path / "run", group_size=1))
    assert job.order.records(1).tolist() == [15, 14, 13, 12, 11, 10]
    assert ["an epoch of 3 steps, but the run has 2" in caution for caution in job.cautions()] == [True]


def test_a_number_orders_a_whole_source(model_folder, like_questions, tmp_path):
    sources = [f"{{path: like.jsonl, filter: {{task: t{task}}}, order_by: {1 - task}}}" for task in (0, 1)]
    (mixture := tmp_path / "mix.yaml").write_text(f"sources: [{', '.join(sources)}]")
    job = prepare(recipe(model_folder(), str(mixture), tmp_path / "run", group_size=1))
    order = [index for step in (1, 2, 3) for index in job.order.records(step).tolist()]
    assert (sorted(order[:8]), sorted(order[8:])) == ([*range(8, 16)], [*range(8)])
