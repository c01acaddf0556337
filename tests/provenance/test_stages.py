"""What a stage's provenance lets a pipeline, or a stage run by hand, reuse and resume."""

import errno
import fcntl
import json
import os
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from mvstride.errors import UserError
from mvstride.provenance.user_code import load_hook, run_script
from mvstride.training.job import prepare
from mvstride.training.recipe import load_recipe
from mvstride.training.trainer import train
from tests.pipeline.support import mvstride
from tests.provenance.support import RUN, STORE, edit, record, run, write
from tests.training.support import metrics, row, write_lines

pytestmark = pytest.mark.usefixtures("experiment")
UNSCORED = ("--evaluate", "null")
READING = """
import json
from pathlib import Path

start = int(Path("count.txt").read_text())

def reward(completion_ids, **columns):
    Path("count.txt").write_text(str(start + 1))
    with open("scoring/weights.json") as file:
        weight = json.load(file)
    return [sum(ids) % 5 * weight for ids in completion_ids]
"""
BREAKING = """
from pathlib import Path

def reward(completion_ids, **columns):
    if Path("called").exists():
        raise ValueError("a slip")
    Path("called").touch()
    return [sum(ids) % 5 for ids in completion_ids]
"""


def stage(name):
    return (RUN / name / "training").resolve()


def by_hand(name, **changes):
    return load_recipe(Path(f"recipes/{name}.yaml"), {"model": "model", "output_dir": "mine"} | changes)


def stopped(name, **changes):
    write("mine/STOP", "")
    assert not train(by_hand(name, max_steps=2, **changes))


def test_an_edited_script_is_trained_apart_and_reverting_finds_the_baseline_again(capfd):
    baseline, script = stage("grpo"), Path("train/grpo.py").read_text()
    write("lib/method.py", "import os\nopen('pid', 'w').write(str(os.getpid()))\n")
    write("train/grpo.py", "import sys\nsys.path.append('li' + 'b')\nimport method\n" + script)
    run()
    assert "grpo: train/grpo.py (code) differs" in capfd.readouterr().out
    assert (method := stage("grpo")) != baseline == Path("runs/pipeline.1/grpo/training").resolve()
    assert Path("pid").read_text() != str(os.getpid())  # so what it patches cannot reach the later steps
    assert list(record(method)["loaded"]) == ["lib/method.py"]
    compared = mvstride("report", "runs/pipeline.1", RUN)
    assert "From pipeline.1 to pipeline, grpo: train/grpo.py (code) differs." in compared
    write("train/grpo.py", script)
    assert "training in" not in run() and stage("grpo") == baseline


def test_a_module_that_only_running_the_script_reveals_counts_too():
    write("lib/method.py", "RATE = 1\n")
    write(
        "own.py",
        "import sys\nsys.path.append('li' + 'b')\nimport method\n" + Path("train/sft.py").read_text(),
    )
    arguments = Path("own.py"), "recipes/sft.yaml", "--model=model", "--output_dir=mine"
    for _ in range(2):
        run_script(*arguments)
    edit("lib/method.py", "1", "2")
    with pytest.raises(SystemExit):
        run_script(*arguments)
    with pytest.raises(UserError, match=r"lib/method\.py \(code\) differs"):
        train(by_hand("sft"))


@pytest.mark.parametrize("name", ["rewards/varied.py", "rewards/helper.py", "scoring/deep.py"])
def test_an_edit_of_the_same_size_within_a_second_is_what_runs(name, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)

    def score():
        return prepare(by_hand("grpo")).rewards[0].function(completion_ids=[[7]])

    assert score() == [2]
    status = Path(name).stat()
    edit(name, *(("% 5", "% 4") if "varied" in name else ("return 0", "return 1")))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert score() == [3]


def test_a_file_that_a_reward_reads_counts_and_one_that_it_writes_does_not():
    write("scoring/weights.json", "2"), write("count.txt", "0")
    write("rewards/varied.py", READING)
    run(*UNSCORED)
    assert list(record(stage("grpo"))["loaded"]) == ["scoring/weights.json"]
    write("count.txt", "99")
    assert "training in" not in run(*UNSCORED)
    write("scoring/weights.json", "3")
    assert "grpo: scoring/weights.json (code) differs" in run(*UNSCORED)


def test_a_stage_does_not_resume_with_another_processor_or_validation_set():
    stopped("sft")
    with pytest.raises(UserError, match=r"eval_data \(content\) differs"):
        train(by_hand("sft", max_steps=2, eval_data="bench/rows.jsonl"))
    edit("model/processor_config.json", "0.5", "0.4")
    with pytest.raises(UserError, match=r"model \(content\) differs: processor_config\.json"):
        train(by_hand("sft", max_steps=2))


def test_stored_depth_maps_are_part_of_a_gated_stage(tmp_path):
    from mvstride.geoug.gate import trace
    from mvstride.models.tiny import write_tiny_model

    model = write_tiny_model(tmp_path / "gated", [trace.YES, trace.NO] * 50, vocabulary=400)
    with PIL.Image.open("grpo/0.png") as picture:
        np.save("grpo/depth.npy", np.ones(picture.size[::-1], np.float32))
    rows = [row(0, "is\nA. left\nB. right", "A", ["0.png"]) | {"meta": {"depth": "depth.npy"}}]
    write_lines(Path("grpo/rows.jsonl"), rows)
    recipe = by_hand("grpo", model=str(model), gate={"depth": "stored", "forced": 1}, row_tokens=900)
    before = prepare(recipe).identity(model)
    np.save("grpo/depth.npy", 2 * np.load("grpo/depth.npy"))
    assert prepare(recipe).identity(model).differences(before) == ["depth (content) differs"]


def test_a_mended_reward_resumes_only_when_asked_and_the_run_records_it():
    write("rewards/varied.py", BREAKING)
    settings = ["--stages.grpo.max_steps=3", "--stages.grpo.save_steps=1"]
    with pytest.raises(UserError, match="a slip"):
        run(*settings)
    broken, first = stage("grpo"), metrics(RUN / "grpo")
    edit("rewards/varied.py", 'raise ValueError("a slip")', "pass")
    assert "resuming after step 1" in run(*settings, "--stages.grpo.resume_with_new_code=true")
    assert stage("grpo") == broken and metrics(RUN / "grpo")[:1] == first
    [event] = record(broken)["history"]
    assert (event["event"], event["step"], event["changed"]) == ("new code", 1, "rewards/varied.py")
    printed = run(*settings)
    assert "training in" not in printed
    assert "grpo went on after step 1 with new code in rewards/varied.py." in printed


def test_new_code_is_accepted_for_an_unfinished_run_and_for_nothing_else():
    stopped("grpo")
    edit("rewards/helper.py", "0", "1")
    with pytest.raises(UserError, match=r"(?s)--resume_with_new_code true.*rewards/helper\.py"):
        train(by_hand("grpo", max_steps=2))
    with pytest.raises(UserError, match="seed: 0 then, 1 now"):
        train(by_hand("grpo", max_steps=2, resume_with_new_code=True, seed=1))
    assert train(by_hand("grpo", max_steps=2, resume_with_new_code=True))
    edit("rewards/helper.py", "1", "2")
    with pytest.raises(UserError, match=r"helper\.py \(code\) differs"):
        train(by_hand("grpo", max_steps=2, resume_with_new_code=True))


def test_other_engine_code_is_named_and_the_user_chooses(change_engine):
    before = stage("sft")
    change_engine("evaluation/report/curves.py")
    assert "training in" not in run()
    change_engine("training/objectives/sft.py")
    with pytest.raises(UserError, match=r"other code of mvstride \(training/objectives/sft\.py\)"):
        run()
    for arguments in (["--on-engine-change", "keep"], []):
        assert "training in" not in run(*arguments)
    assert run("--on-engine-change", "redo").count("training in") == 3
    assert stage("sft") != before and (before / "final/model.safetensors").exists()
    assert "training in" not in run() and stage("sft") != before
    assert "sft: trained by other code of mvstride (training/objectives/sft.py)" in mvstride(
        "report", "runs/pipeline.1", RUN
    )


def test_redoing_a_stage_by_hand_sets_its_results_aside(change_engine):
    write("mine/notes.txt", "my own")
    train(by_hand("sft"))
    change_engine("batching/encoder.py")
    with pytest.raises(UserError, match=r"batching/encoder\.py"):
        train(by_hand("sft"))
    assert train(by_hand("sft", on_engine_change="redo"))
    assert {"final", "metrics.jsonl", "run.json"} <= {
        path.name for path in Path("mine/superseded-1").iterdir()
    }
    assert Path("mine/final").exists() and Path("mine/notes.txt").exists()


@pytest.mark.parametrize("name", ["run.json", "final/model.safetensors"])
def test_a_truncated_file_is_restored_from_what_lies_beside_it(name):
    path = stage("sft") / name
    whole, folders = path.read_bytes(), sorted(STORE.iterdir())
    path.write_bytes(whole[: len(whole) // 2])
    printed = run()
    assert "damaged" in printed and "step 1/1" not in printed and "answering" not in printed
    assert path.read_bytes() == whole and sorted(STORE.iterdir()) == folders


def test_a_run_with_no_readable_record_is_refused_by_name():
    stopped("sft")
    for name in ("run.json", ".run.json"):
        write(f"mine/{name}", '{"format": 2, "ki')
    with pytest.raises(UserError, match=r"mine/run\.json is damaged"):
        train(by_hand("sft", max_steps=2))


def test_a_pipeline_runs_on_a_file_system_without_locks(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(fcntl, "lockf", unsupported)
    assert "grpo: training in" in run("--stages.grpo.seed=1")
    assert (RUN / "grpo/eval/records/score.json").exists()


def test_colleagues_can_read_all_that_a_stage_wrote():
    before = os.umask(0o022)
    try:
        train(by_hand("sft", lora={"r": 2}))
    finally:
        os.umask(before)
    assert [path for path in Path("mine").rglob("*") if path.stat().st_mode & 0o044 != 0o044] == []


def test_an_override_keeps_the_earlier_run_and_an_ablation_names_what_differs():
    first = stage("sft")
    assert "stages.sft.learning_rate: 0.001 then, 0.5 now" in run("--stages.sft.learning_rate=0.5")
    assert Path("runs/pipeline.1/sft/training").resolve() == first != stage("sft")
    assert Path("runs/pipeline.1/grpo/eval/records/score.json").exists()
    write("nothing.yaml", {"base": "pipeline.yaml"})
    printed = mvstride("run", "nothing.yaml")
    notes = [line for line in printed.splitlines() if line.startswith("From pipeline to nothing")]
    assert notes == ["From pipeline to nothing, sft: learning_rate: 0.5 then, 0.001 now."]


def test_another_starting_model_under_the_same_name_keeps_the_earlier_run_whole():
    base = (RUN / "base/eval/records").resolve()
    edit("model/chat_template.jinja", "{% for", " {% for")
    assert "model (content) differs: chat_template.jinja" in run()
    assert (
        Path("runs/pipeline.1/base/eval/records").resolve() == base != (RUN / "base/eval/records").resolve()
    )
    assert not Path("runs/pipeline.2").exists()


def test_a_report_names_an_unfinished_run_and_another_image_budget():
    run("--name=coarse", "--evaluate.max_image_tokens=8", "--skip=cold_start,grpo")
    shutil.copytree(RUN, "runs/cut", symlinks=True, ignore=lambda folder, _: ["grpo"])
    printed = mvstride("report", RUN, "runs/coarse", "runs/cut")
    assert "the asking of records differs too: max_image_tokens: 24 then, 8 now" in printed
    assert "cut has not finished, and is compared as far as it has come." in printed
    assert printed.partition("Not finished")[2].split("\n")[3].split() == ["cut", "grpo", "training"]
    assert "max_image_tokens" in (RUN / "comparison/report.html").read_text()


def test_an_edited_benchmark_image_is_asked_anew_and_moved_data_is_not(monkeypatch):
    from mvstride.endpoint import Completion
    from mvstride.inference.backends import LocalBackend

    def respond(self, records, samples, **_):
        return (
            (index, [Completion(letter, True) for letter in "AB"[:samples]]) for index in range(len(records))
        )

    monkeypatch.setattr(LocalBackend, "respond", respond)
    before = (RUN / "base/eval/records").resolve()
    PIL.Image.open("bench/0.png").rotate(90).save("bench/0.png")
    assert "training in" not in run() and (RUN / "base/eval/records").resolve() != before
    run("--filter.samples=2")
    Path("bench").rename("tests"), Path("grpo").rename("pool")
    printed = run(
        "--filter.samples=2",
        "--stages.grpo.data=pool/rows.jsonl",
        "--evaluate.benchmarks=records=tests/rows.jsonl",
    )
    assert "answering" not in printed and "training in" not in printed
    pool = (RUN / "grpo/pool.jsonl").resolve()
    assert (pool.parent / json.loads(pool.read_text().split("\n")[0])["images"][0]).samefile("pool/0.png")


def test_a_second_experiment_in_one_process_imports_its_own_modules(tmp_path, monkeypatch):
    for value in (1, 2):
        (folder := tmp_path / f"experiment{value}").mkdir()
        monkeypatch.chdir(folder)
        write("own_constants.py", f"VALUE = {value}\n")
        write("hooks/hook.py", "from own_constants import VALUE\n")
        assert load_hook("hooks/hook.py", "VALUE", key="hook") == value
