import json
import re
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.study import tables
from benchmarks.study.__main__ import with_tables
from benchmarks.study.plans import PRESETS, trials
from benchmarks.study.results import Results, cost_to_reach
from mvstride.evaluation.intervals import QuestionScore
from mvstride.evaluation.report.runs import StoredScore

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", params=PRESETS)
def plans(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return {(t.variant, t.seed): t.plan for t in trials(request.param, Path("out"))}


def test_each_ablation_changes_only_what_it_names(plans):
    def recipes(variant, **steps):
        return {name: stage.recipe.outcome() | steps for name, stage in plans[variant, 0].stages.items()}

    full = recipes("full", max_steps=0)
    assert recipes("no-sft", max_steps=0) == {name: full[name] for name in ("cold_start", "grpo")}
    assert recipes("no-cold-start", max_steps=0) == {name: full[name] for name in ("sft", "grpo")}
    assert recipes("level3-alone", max_steps=0) == {"sft": full["sft"]}
    assert plans["level3-alone", 0].stages["sft"].select == {"filter": {"level": 3}}
    assert recipes("pooled", max_steps=0) == {"sft": full["sft"]}
    assert len(plans["pooled", 0].stages["sft"].sources) == 3
    assert "stage1" not in repr(plans["no-sft", 0].stages)
    rewards = [set(plans[variant, 0].stages["grpo"].recipe.rewards) for variant in ("grounding", "full")]
    assert rewards[0] - rewards[1] == {"rewards/grounding.py"}
    plain = recipes("group-1-of-256")["sft"]
    assert plain["global_batch_size"] == 256
    assert [recipes(f"group-{size}-of-256")["sft"] for size in (8, 32)] == [
        plain | {"group_size": s} for s in (8, 32)
    ]


def test_a_seed_changes_the_weights_and_the_order_but_not_the_data(plans):
    first, third = plans["group-8-of-256", 0], plans["group-8-of-256", 2]
    assert third.stages["sft"].recipe.seed == third.inputs["tiny"].seed == 2
    assert first.inputs.keys() == third.inputs.keys()
    for name, made in first.inputs.items():
        for key in {"rooms": ["seed", "count"], "questions": ["changes"]}.get(made.make, []):
            assert getattr(made, key) == getattr(third.inputs[name], key)


def test_no_run_trains_on_the_validation_or_test_rooms(plans):
    for plan in plans.values():
        seeds = {name: made.seed for name, made in plan.inputs.items() if made.make == "rooms"}
        assert seeds.pop("held_out_rooms") == 2
        assert not set(seeds.values()) & {1, 2}


def add(results, folder, variant, stage, cut_off=0, **right_of_ten):
    """One more seed of a model that, at each level, gets the first few of ten questions right."""
    found = {}
    for views, right in right_of_ten.items():
        name = "records" if views == "all" else f"records@{views}"
        path = folder / f"{variant}-{stage}-{len(results.stages[variant, stage])}" / name
        path.mkdir(parents=True)
        outcomes = [
            QuestionScore(f"{level}/{room}", room < right - level, 1.0, f"room {room}", {"level": str(level)})
            for level in (1, 2, 3)
            for room in range(10)
        ]
        (path / "outcomes.jsonl").write_text("".join(json.dumps(asdict(o)) + "\n" for o in outcomes))
        score = {"format": 1, "accuracy": (right - 2) / 10, "cut_off": cut_off}
        (path / "score.json").write_text(json.dumps(score | {"measures": {}, "breakdowns": {}, "notes": []}))
        found[name] = StoredScore(path)
    results.stages[variant, stage].append(SimpleNamespace(results=found))


def figures(row):
    return [cell.partition(" (")[0] for cell in row]


def test_levels_and_controls_land_in_their_own_cells(tmp_path):
    results = Results()
    add(results, tmp_path, "full", "sft", all=9, none=4, other=5)
    add(results, tmp_path, "full", "sft", all=7, none=4, other=5)
    assert list(map(figures, tables.by_stage(results, "full")[1:])) == [
        ["I", "Stage 1", "70.0", "30.0", "40.0", "+30.0"],
        ["II", "Stage 1", "60.0", "20.0", "30.0", "+30.0"],
        ["III", "Stage 1", "50.0", "10.0", "20.0", "+30.0"],
    ]


def test_a_model_whose_replies_were_cut_off_is_marked(tmp_path):
    results = Results()
    add(results, tmp_path, "full", "base", cut_off=0.9, all=3, none=2)
    assert figures(tables.by_stage(results, "full")[1]) == [
        "I",
        "Untrained",
        "invalid: 20.0",
        "invalid: 10.0",
        "invalid",
    ]


def test_each_ablation_is_set_against_its_own_baseline(tmp_path):
    results = Results()
    add(results, tmp_path, "full", "sft", all=6, other=3)
    add(results, tmp_path, "full", "grpo", all=9, other=3)
    add(results, tmp_path, "pooled", "sft", all=8, other=3)
    add(results, tmp_path, "level3-alone", "sft", all=8, other=3)
    changes = {row[0]: figures(row)[-1] for row in tables.ablations(results)[1:] if row[-1]}
    assert changes == {"Pooled SFT": "-10.0", "Stage 1 on Level III alone": "+20.0"}


def test_group_sizes_are_compared_seed_by_seed_and_at_equal_accuracy(tmp_path):
    results = Results()
    for size, rights, pace, images in ((1, (8, 9, 10), 20, 1.5), (8, (7, 7, 7), 10, 0.5)):
        for right in rights:
            add(results, tmp_path, f"group-{size}-of-48", "sft", all=right)
            curve = enumerate((0.3, (right - 2) / 10), 1)
            points = [{"records": 1000 * n, "seconds": pace * n, "accuracy": value} for n, value in curve]
            sharing = {"group": size, "images_per_record": images}
            results.progress[f"group-{size}-of-48"].append({"points": points, **sharing})
    # The changes are -10, -20 and -30: a standard error of 5.77, times Student's 4.303.
    assert tables.group_accuracy(results)[2][-2:] == ["50.0, 50.0, 50.0", "-20.0 (-44.8 to +4.8)"]
    assert tables.group_cost(results)[1:] == [
        ["48", "1", "40", "1.50", "50.0", "30", "1,500", "2,200"],
        ["48", "8", "20", "0.50", "50.0", "20", "2,000", "1,000"],
    ]


def test_a_target_counts_from_its_first_crossing():
    assert cost_to_reach(0.4, [10, 20, 30, 40], [0.2, 0.6, 0.3, 0.7]) == pytest.approx(15)
    assert cost_to_reach(0.1, [10, 20], [0.2, 0.6]) == 10
    assert cost_to_reach(0.9, [10, 20], [0.2, 0.6]) is None


def test_updating_the_page_keeps_its_text_and_the_tables_of_other_parts():
    page = "Text.\n\n<!-- table: a -->\n\n| old |\n|---|\n\nMore.\n\n<!-- table: b -->\n\n| kept |\n"
    assert with_tables(page, {"a": "| new |"}) == page.replace("| old |\n|---|", "| new |")


def test_the_page_has_a_place_for_every_table():
    page = (ROOT / "docs/study.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"<!-- table: (\S+) -->", page)) == sorted(tables.TABLES)
