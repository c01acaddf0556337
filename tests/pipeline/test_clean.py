"""`mvstride clean` removes what nothing needs, and nothing else."""

import os
import shutil
import tarfile
import threading
from contextlib import chdir
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.files import locked
from mvstride.pipeline.cleaning.survey import clean
from mvstride.pipeline.file import load_plan
from mvstride.pipeline.folder import begin
from mvstride.pipeline.store import CLEANING, in_use, waiting_for
from mvstride.questions.api import generate
from mvstride.scenes.rooms.build import RoomSettings, build_rooms
from mvstride.training.run.checkpoint_models import as_model
from tests.pipeline.support import ROOT, mvstride
from tests.provenance import support
from tests.provenance.support import PIPELINE, RUN, STORE, write
from tests.training.support import run, stopped

RUNS = Path("runs")
CHANGED = "--stages.sft.learning_rate=0.002"


@pytest.fixture(scope="module")
def twice(tmp_path_factory, model_folder):
    """A pipeline of two stages that has run, and run again with a change. The first run is pipeline.1."""
    with chdir(folder := tmp_path_factory.mktemp("twice")):
        support.write_files(model_folder())
        stages = {"stages": {stage: PIPELINE["stages"][stage] for stage in ("sft", "cold_start")}}
        write("pipeline.yaml", PIPELINE | stages | {"evaluate": PIPELINE["evaluate"] | {"after": "sft"}})
        support.run()
        support.run(CHANGED)
    return folder


@pytest.fixture(autouse=True)
def experiment(twice, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(twice, tmp_path / "all/study", symlinks=True))
    monkeypatch.setenv("MVSTRIDE_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "bin/squeue", f'#!/bin/sh\necho "$@" >>{tmp_path}/asked\nexec cat {tmp_path}/queue\n')
    (tmp_path / "bin/squeue").chmod(0o755)
    write(tmp_path / "queue", "")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


@pytest.fixture
def old(experiment):
    """The first run's results, once its folder is deleted."""
    first = Path("runs/pipeline.1")
    found = {stage: (first / stage / "training").resolve() for stage in ("sft", "cold_start")}
    found["eval"] = (first / "sft/eval/records").resolve().parent
    shutil.rmtree(first)
    return found


def files(folder=Path()):
    return {path: path.is_file() and path.read_bytes() for path in folder.absolute().rglob("*")}


def left_of(old, **options):
    clean(RUNS, delete=True, **options)
    return {name for name, path in old.items() if path.exists()}


def test_what_runs_link_to_stays():
    before = files()
    assert "Nothing is unused" in mvstride("clean", RUNS, "--delete")
    assert files() == before


def test_it_lists_and_only_when_asked_removes(old):
    before, printed = files(), mvstride("clean", RUNS)
    assert all(path.name in printed for path in old.values()) and files() == before
    assert "Removed" in mvstride("clean", RUNS, "--delete")
    assert files() == {p: v for p, v in before.items() if not any(map(p.is_relative_to, old.values()))}
    again = support.run(CHANGED)
    assert again.count(": reusing ") == 2 and "answering" not in again


@pytest.mark.parametrize(
    "place", ["runs/best", "kept/.deep/model", "../other/runs/x/sft/final", "runs/store/mine"]
)
@pytest.mark.parametrize("relative", [False, True])
def test_a_link_keeps_its_target(old, place, relative):
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    target = old["sft"] / "final"
    Path(place).symlink_to(os.path.relpath(target, Path(place).parent) if relative else target)
    assert left_of(old) == {"sft"}


def test_an_output_folder_within_the_given_one_is_cleaned_too(old):
    Path("all").mkdir()
    RUNS.rename("all/runs")
    write("mine.yaml", {"model": f"all/runs/store/{old['sft'].name}/final"})
    found = clean(Path("all"), delete=True)
    assert {path.name for path in found.unused} == {old["cold_start"].name, old["eval"].name}
    assert not any(map(Path.exists, found.unused))


def test_a_kept_stage_keeps_the_model_that_it_started_from(old, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/link").symlink_to(old["cold_start"])
    assert left_of(old, also=[tmp_path / "far"]) == {"sft", "cold_start"}


def test_a_run_that_was_moved_away_and_linked_back_counts(tmp_path):
    (tmp_path / "archive").mkdir()
    (tmp_path / "archive/sft").symlink_to(target := Path("runs/pipeline.1/sft/training").resolve())
    shutil.rmtree("runs/pipeline.1")
    Path("runs/archived").symlink_to(tmp_path / "archive")
    assert left_of({"sft": target}) == {"sft"}


@pytest.mark.parametrize(
    ("name", "encoding", "kept"),
    [
        ("recipes/mine.yaml", "utf-8-sig", True),
        ("notes.txt", "utf-16", True),
        ("../other/runs/job.sh", "utf-8", True),
        ("runs/pipeline/slurm/sft-1.log", "utf-8", False),
    ],
)
def test_a_file_that_names_a_result_keeps_it_unless_it_is_a_log(old, name, encoding, kept):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"model: ../study/runs/store/{old['sft'].name}/final\r\n", encoding)
    assert left_of(old) == ({"sft"} if kept else set())


def test_a_copy_of_the_experiment_with_its_own_store_keeps_nothing_here(twice, old):
    shutil.copytree(twice, "../copy", symlinks=True)
    before = files(Path("../copy"))
    assert not left_of(old) and files(Path("../copy")) == before


@pytest.mark.parametrize(
    "name", ["notes.md", "final/README.md", "final/model.gguf", "checkpoint-1/eval/score.json"]
)
def test_a_result_with_a_persons_file_in_it_stays_whole(old, name):
    write(old["sft"] / name, "mine")
    assert f"mvstride did not write runs/store/{old['sft'].name}/{name}" in mvstride("clean", RUNS)
    assert left_of(old) == {"sft"}


@pytest.mark.parametrize("stem", ["model", "model.safetensors"])  # the second is Qwen3.5's
def test_shards_under_their_base_s_names_are_no_persons_files(old, stem):
    (final := old["sft"] / "final").joinpath("model.safetensors").rename(
        final / f"{stem}-00001-of-00001.safetensors"
    )
    assert not left_of(old)


def test_a_dataset_far_away_keeps_the_rooms_that_it_shows(tmp_path):
    rooms = {seed: STORE / f"rooms-{seed:012}" for seed in (1, 2)}
    for seed, folder in rooms.items():
        build_rooms(folder, 1, seed, RoomSettings(views=3, width=96, height=72, draft=True), workers=1)
        generate(folder, tmp_path / "far/away/data", overwrite=True)
    assert left_of(rooms) == {2}
    shutil.rmtree(tmp_path / "far")
    assert not left_of(rooms)


def test_nothing_but_results_is_removed_and_no_link_is_followed(old, tmp_path):
    write(STORE / "mine/data.txt", "mine")
    write(tmp_path / "outside/config.json", "{}")
    (STORE / "sft-0123456789ab").symlink_to(tmp_path / "outside")
    (old["sft"] / "final/adapter").mkdir()
    (old["sft"] / "final/adapter/base").symlink_to(tmp_path / "outside")
    write(STORE / ".sft-ba9876543210.partial/state.pt", "half removed")
    assert not left_of(old) and not list(STORE.glob(".*partial"))
    assert (STORE / "mine/data.txt").exists() and (STORE / "sft-0123456789ab/config.json").exists()


@pytest.mark.parametrize("lora", [None, {"r": 2}])
def test_a_run_far_away_keeps_its_starting_model_while_it_exists(old, data, tmp_path, lora):
    (tmp_path / "alias").symlink_to(old["sft"] / "final")
    (far := tmp_path / "far/away").mkdir(parents=True)
    with chdir(far):
        (run if lora else stopped)(tmp_path / "alias", data, "run", lora=lora)
    assert left_of(old) == {"sft"}
    shutil.rmtree(far / "run")
    assert not left_of(old)


def test_an_experiment_far_away_that_shares_the_store_keeps_what_it_links_to(twice, old, tmp_path):
    far = shutil.copytree(twice, tmp_path / "far/away/study", ignore=shutil.ignore_patterns("runs"))
    (far / "runs").mkdir()
    (far / STORE).symlink_to(STORE.resolve())
    with chdir(far):
        assert support.run().count(": reusing ") == 2
    assert left_of(old) == set(old)
    with chdir(far):
        assert not clean(RUNS).unused


def test_a_submitted_plan_far_away_keeps_its_starting_model(twice, old, tmp_path):
    with chdir(shutil.copytree(twice, tmp_path / "far/away/study", ignore=shutil.ignore_patterns("runs"))):
        begin(load_plan(Path("pipeline.yaml"), {"model": str(old["sft"] / "final")}))
    assert left_of(old) == {"sft"}


@pytest.mark.parametrize("holder", ["run", "training", "lease"])
def test_nothing_is_removed_while_a_process_is_at_work(old, holder):
    with (
        in_use(STORE)
        if holder == "run"
        else locked(old["sft"] / (".lock" if holder == "training" else ".lock.lease"))
    ):
        assert "cannot be removed while a process holds" in mvstride("clean", RUNS)
        with pytest.raises(UserError, match="nothing was removed"):
            left_of(old)
    assert all(path.exists() for path in old.values())
    (old["sft"] / ".lock").touch()  # as a killed process leaves it
    assert not left_of(old)


def test_a_running_pipeline_holds_its_store_and_waits_for_a_clean(old, monkeypatch):
    busy = []
    monkeypatch.setattr("mvstride.pipeline.runner._run_steps", lambda *_: busy.extend(clean(RUNS).busy))
    with waiting_for(STORE, CLEANING):
        (thread := threading.Thread(target=support.run, args=[CHANGED])).start()
        while not list(STORE.glob("locks/run-*")) and thread.is_alive():
            thread.join(0.01)
        thread.join(0.2)
        assert thread.is_alive() and not busy
    thread.join()
    assert len(busy) == 1 and not clean(RUNS).busy


def test_nothing_is_removed_while_a_job_is_queued(old, tmp_path):
    script = (RUN / "slurm/sft.sbatch").absolute()
    write(script, "#SBATCH --clusters=second\n")
    for folder, command in (("/", script), (Path.cwd(), "/own.sbatch")):
        write(tmp_path / "queue", f"17\x1f{folder}\x1f{command}\n")
        with pytest.raises(UserError, match="Slurm job 17"):
            left_of(old)
    assert "--clusters=second" in (tmp_path / "asked").read_text()
    (tmp_path / "queue").unlink()
    with pytest.raises(UserError, match="squeue does not answer"):
        left_of(old)
    assert all(path.exists() for path in old.values())
    write(tmp_path / "queue", "18\x1f/another/study\x1f/another/job.sbatch\n")
    assert not left_of(old)


def test_checkpoints_go_only_when_asked_and_only_from_finished_runs(model_folder, data):
    alone = run(model_folder(), data, RUNS / "alone", max_steps=4, save_steps=1, save_total_limit=9)
    (alone / "best-checkpoint").symlink_to("checkpoint-2")
    write("eval.sh", "mvstride eval $RUN/checkpoint-3")
    write(alone / "checkpoint-4/notes.txt", "mine")
    unfinished, damaged = ((RUN / stage / "training").resolve() for stage in ("cold_start", "sft"))
    shutil.rmtree(unfinished / "final")
    os.truncate(damaged / "final/model.safetensors", 100)
    before = set(RUNS.resolve().glob("*/checkpoint-*")) | set(STORE.resolve().glob("*/checkpoint-*"))
    assert "see --checkpoints" in mvstride("clean", RUNS, "--delete") and all(map(Path.exists, before))
    mvstride("clean", RUNS, "--delete", "--checkpoints")
    earlier = [Path(f"runs/pipeline.1/{stage}/training").resolve() for stage in ("sft", "cold_start")]
    gone = {folder / "checkpoint-1" for folder in (alone.resolve(), *earlier)}
    assert {path for path in before if not path.exists()} == gone


def test_the_caches_export_goes_unless_it_is_being_read():
    with as_model(RUN / "sft/training/checkpoint-1") as exported:
        assert left_of({"export": exported})
    assert not left_of({"export": exported})


def test_the_first_releases_store_is_understood(tmp_path):
    with tarfile.open(ROOT / "tests/provenance/format1.tar.xz") as archive:
        archive.extractall(tmp_path / "first/study", filter="data")
    with chdir(tmp_path / "first/study"):
        assert not clean(RUNS).unused
        shutil.rmtree(RUN)
        found = clean(RUNS)
    assert sorted(path.name.partition("-")[0] for path in found.unused) == [
        "eval",
        "eval",
        "grpo",
        "sft",
        "tiny_model",
    ]
    assert [reason.split("/")[-2] for reason in found.kept.values()] == ["questions"], "they show the rooms"


@pytest.mark.parametrize("folder", ["runs/store", "runs/pipeline", "nowhere"])
def test_the_wrong_folder_is_refused(folder):
    with pytest.raises(UserError, match=r"holds all the runs|does not exist"):
        clean(Path(folder), delete=True)
