"""A pipeline with several seeds, in a folder that was first run with one."""

import shutil
from pathlib import Path

import pytest
import yaml

from mvstride.errors import UserError
from mvstride.evaluation.report.runs import find_runs
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.pipeline.runner import perform
from mvstride.pipeline.steps import steps_of
from tests.pipeline.support import mvstride
from tests.provenance.support import RUN, STORE, edit, write_files

OPTIONS = {"skip": "cold_start,grpo", "evaluate": {"after": "base,sft"}}


def run(*arguments):
    return mvstride(
        "run",
        "pipeline.yaml",
        "--skip=cold_start,grpo",
        "--name=pipeline",
        "--evaluate.after=base,sft",
        *arguments,
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory, model_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("seeds"))
        write_files(model_folder())
        shutil.rmtree("train")
        run()
        return folder, run("--seeds", "0,1")


@pytest.fixture(autouse=True)
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished[0], tmp_path / "copy", symlinks=True))


def trained(folder):
    """Each finished seed's folder in the store."""
    return {path.parts[-3]: path.resolve().parent for path in folder.glob("**/sft/final")}


def test_a_further_seed_trains_only_itself_and_joins_the_table(finished):
    assert finished[1].count("sft: reusing") == finished[1].count("sft: training in") == 1
    assert sorted(path.name for path in RUN.parent.iterdir()) == ["pipeline", "store"]
    seeds = [yaml.safe_load((f / "sft/recipe.yaml").read_text())["seed"] for f in (RUN, RUN / "seed-1")]
    assert seeds == [0, 1]
    table = finished[1].partition("Methods by benchmarks")[2].splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in table[3:5]] == [("base", "1"), ("sft", "2")]


def test_folders_under_one_label_are_checked_to_differ_only_in_their_seed():
    folders = [f"Ours={RUN / 'sft'}", f"Ours={RUN / 'seed-1/sft'}"]
    assert "differs in more" not in mvstride("report", *folders, "--out", "out")
    edit(RUN / "seed-1/sft/training/run.json", '"weight_decay": 0.0', '"weight_decay": 0.5')
    assert "differs in more: Ours: weight_decay" in mvstride("report", *folders, "--out", "out")


def test_a_seed_that_is_no_longer_listed_is_not_reported_and_is_found_again():
    run()
    assert find_runs([RUN])[0].repeats == []
    assert "training in" not in run("--seeds", "[0, 1]") and len(list(STORE.glob("sft-*"))) == 2


def test_other_settings_keep_all_seeds_of_the_earlier_run():
    before = trained(RUN)
    begin(load_plan(Path("pipeline.yaml"), OPTIONS | {"all_stages": {"weight_decay": 0.5}}))
    [kept] = find_runs([RUN.with_name("pipeline.1")])
    assert [[stage.name for stage in seed.evaluated] for seed in kept.seeds] == [["base", "sft"], ["sft"]]
    assert len(before) == 2 and trained(RUN) == {}


@pytest.mark.parametrize("order", [["sft", "sft-seed2", "sft-seed1"], ["sft-seed2", "sft-seed1", "sft"]])
def test_new_data_never_mixes_with_the_old_in_whatever_order_the_jobs_start(order):
    old = set(trained(RUN).values())
    edit("sft/rows.jsonl", "is 0 1", "was 0 1")
    begin(plan := load_plan(Path("pipeline.yaml"), OPTIONS | {"seeds": [0, 1, 2]}))
    for name in order:
        perform(plan, steps_of(plan)[name])
        assert name == "sft-seed2" or old.isdisjoint(trained(RUN).values())
    assert set(trained(RUN)) == {"pipeline", "seed-1", "seed-2"}
    assert set(trained(RUN.with_name("pipeline.1")).values()) == old
    assert not RUN.with_name("pipeline.2").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": [1, 1]}, "listed twice"),
        ({"seeds": [-1]}, "greater than or equal to 0"),
        ({"seeds": [1, 2], "all_stages": {"seed": 3}}, "remove either"),
        ({"seed": 3}, "or list several in seeds"),
    ],
)
def test_a_slip_in_the_seeds_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        load_plan(Path("pipeline.yaml"), changes)
