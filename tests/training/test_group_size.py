"""By default, sharing leaves a step enough groups to cost no accuracy."""

import pytest
import yaml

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
