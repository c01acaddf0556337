import os
import re
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.study import tables
from benchmarks.study.__main__ import with_tables
from benchmarks.study.plans import load_preset, trials
from benchmarks.study.results import Results
from benchmarks.study.scheduler import Task, run_tasks
from benchmarks.study.speedups import batched_attention
from benchmarks.study.tasks import tasks_of
from mvstride.batching.forest import build_forest
from mvstride.models.attention import sees

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def planned():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return {
            name: list(trials(load_preset(name, {"seeds": seeds}), Path("out")))
            for name, seeds in (("tiny", 2), ("smolvlm", 1))
        }


@pytest.fixture(scope="module")
def plans(planned):
    return {(trial.variant, trial.seed): trial.plan for found in planned.values() for trial in found}


def test_each_variant_changes_only_what_it_names(plans):
    def changes(variant, stage, base="full"):
        own, other = (plans[name, 0].stages[stage].recipe.outcome() for name in (variant, base))
        return {key for key in own if own[key] != other[key]}

    def chains(variant):
        return plans[variant, 0].inputs["stage2"].changes

    assert changes("level3_alone", "sft") == changes("summary", "cold_start") == set()
    assert changes("level3_alone", "cold_start") == changes("landmarks", "cold_start") == set()
    assert plans["level3_alone", 0].inputs["stage1_level3"].changes.per_scene["level2"] == 0
    assert changes("group_8", "sft", "group_1") == {"group_size"}
    assert changes("grounding", "grpo") == {"reward_weights"}
    assert plans["grounding", 0].stages["grpo"].recipe.rewards[-1] == "rewards/grounding.py"
    assert changes("smolvlm_summary", "cold_start", "smolvlm_derived") == set()
    for old, new in (("summary", "full"), ("summary", "landmarks"), ("smolvlm_summary", "smolvlm_derived")):
        assert chains(old).chains.reasoning == ("summary",) != chains(new).chains.reasoning
        assert chains(old).model_dump(exclude={"chains"}) == chains(new).model_dump(exclude={"chains"})


def test_pooled_sft_gets_stage_1s_data_and_the_same_chains_and_questions(plans):
    def sources(variant, stage):
        keys = "filter", "fraction"
        found = plans[variant, 0].stages[stage].sources
        return [(Path(source["path"]).name, *map(source.get, keys)) for source in found]

    chains = [source for source in sources("full", "cold_start") if source[0] == "stage2.jsonl"]
    assert sources("pooled", "sft") == [*sources("full", "sft"), *chains, ("stage3.jsonl", None, None)]
    assert sources("level3_alone", "cold_start") == chains


def test_no_run_trains_on_held_out_rooms_and_group_sizes_see_no_test_room(plans):
    for (variant, _), plan in plans.items():
        seeds = {name: made.seed for name, made in plan.inputs.items() if made.make == "rooms"}
        assert seeds.pop("held_out_rooms") == (1 if "group" in variant else 5)
        assert not set(seeds.values()) & {1, 5}


def test_runs_share_their_data_and_wait_only_for_what_they_need(planned):
    tasks = {task.name: task for task in tasks_of(planned["tiny"])}

    def kinds(names):
        return sorted(name.rpartition("-")[0] for name in names)

    assert [kinds(tasks).count(name) for name in ("stage1_rooms", "stage1", "tiny", "stage2")] == [1, 1, 2, 4]
    assert all(set(task.after) <= set(tasks) for task in tasks.values())
    assert tasks["grounding-1-grpo"].after == tasks["full-1-grpo"].after
    assert kinds(tasks["grounding-1-grpo"].after) == ["full-1", "stage3"]
    assert kinds(tasks["before_groups-1-eval-base"].after) == ["full-1", "held_out"]


def test_a_failure_holds_up_only_its_dependents_and_the_time_limit_stops_the_rest(tmp_path):
    tasks = [
        Task("child", partial(os.mkdir, tmp_path / "a" / "b"), ("parent",)),
        Task("dies", partial(os._exit, 1)),
        Task("raises", partial(int, "seven")),
        Task("orphan", partial(os.mkdir, tmp_path / "c"), ("raises",)),
        Task("parent", partial(os.mkdir, tmp_path / "a")),
    ]
    timetable = run_tasks(tasks, 2, tmp_path / "logs", int)
    assert (list(timetable.done), sorted(timetable.failed)) == (["parent", "child"], ["dies", "raises"])
    assert "ValueError" in timetable.failed["raises"] and not (tmp_path / "c").exists()
    timetable = run_tasks([Task("endless", partial(time.sleep, 3600))], 1, tmp_path / "logs", int, 0.5)
    assert not timetable.done and not timetable.failed


@pytest.mark.parametrize("key_heads", [4, 2])
def test_batched_attention_equals_attention_under_the_whole_mask(key_heads):
    keys = [np.r_[0, [tree] * 70, [leaf] * (20 * leaf)] for tree in (7, 8, 9) for leaf in (1, 2, 3)]
    ends, places = torch.arange(1, 641), torch.arange(640)
    own = build_forest(keys).subtree_end
    ends[: len(own)] = torch.from_numpy(own)
    states = [torch.randn(1, heads, 640, 8, requires_grad=True) for heads in (4, key_heads, key_heads)]
    mask, weights = sees(places[:, None], places, ends), torch.randn(1, 4, 640, 8)
    whole = torch.nn.functional.scaled_dot_product_attention(*states, mask, scale=0.3, enable_gqa=True)
    found, expected = (
        (output, *torch.autograd.grad(output, states, weights))
        for output in (batched_attention(ends)(*states, 0.3), whole)
    )
    torch.testing.assert_close(found, expected)


def results(*scores, **more):
    """Each score is a model, a seed, views, and how many of ten it gets right at Level III; one more at I."""
    asked = [[f"room {room}", level, f"type{level}"] for level in "13" for room in range(10)]
    stored = [
        {
            "model": model.split("/"),
            "seed": seed,
            "views": views,
            "questions": "q",
            "right": "".join(("1" * count).ljust(10, "0") for count in (right + 1, right)),
            "cut_off": 0,
        }
        for model, seed, views, right in scores
    ]
    return Results({"questions": {"q": asked}, "scores": stored, "sharing": {}} | more)


def test_levels_types_and_the_control_land_in_their_own_cells():
    found = results(
        *[("full/sft", seed, "all", right) for seed, right in enumerate((8, 6, 1))],
        *[("full/sft", seed, "other", 2) for seed in (0, 1)],  # the third seed has not finished
    )
    [(*cells, gain)] = tables.models(found)[1:]
    assert (cells, gain[:5]) == (["Stage 1", "80.0", "", "70.0", "80.0, 60.0", "20.0"], "+50.0")
    assert [row[:-1] for row in tables.types(found)[1:]] == [
        ["I", "`type1`", "10", "80.0", "30.0"],
        ["III", "`type3`", "10", "70.0", "20.0"],
    ]


def test_models_are_compared_seed_by_seed():
    found = results(
        *[("full/grpo", seed, "all", 5) for seed in range(4)],
        *[("pooled/sft", seed, "all", 6 + seed) for seed in range(3)],
    )
    # The changes have a standard error of 5.77, and Student's factor is 4.303.
    assert tables.comparisons(found)[1:] == [
        ["Three stages against pooled SFT", "-10.0, -20.0, -30.0", "-20.0 (-44.8 to +4.8)"]
    ]


def test_group_sizes_are_set_against_the_shuffled_run_on_the_same_rooms():
    sharing = {
        name: {"group_size": size, "group": size, "images": 2 / size}
        for name, size in (("full", 1), ("group_8", 8), ("group_1", 1))
    }
    scores = ("full/sft", 0, "all", 1), ("group_1/sft", 0, "all", 7), ("group_8/sft", 0, "all", 6)
    assert tables.groups(results(*scores, sharing=sharing))[1:] == [
        ["1", "1.0", "2.00", "75.0", "", ""],
        ["8", "8.0", "0.25", "65.0", "-10.0", "-10.0"],
    ]


def test_updating_the_page_keeps_its_text_and_the_tables_of_other_parts():
    page = "Text.\n\n<!-- table: a -->\n\n| old |\n|---|\n\nMore.\n\n<!-- table: b -->\n\n| kept |\n"
    assert with_tables(page, {"a": "| new |"}) == page.replace("| old |\n|---|", "| new |")


def test_the_page_has_a_place_for_every_table():
    page = (ROOT / "docs/study.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- table: (\S+) -->", page)) == sorted(tables.TABLES)
