import json
import os
import shutil
import subprocess
import sys

import pytest

from mvstride.errors import UserError
from mvstride.inference.backends import LocalBackend
from mvstride.inference.journal import Journal, replies_provenance
from mvstride.inference.ranks import Ranks
from mvstride.models.inference_config import InferenceConfig
from tests.chat_server import chat_server
from tests.evaluation.support import asked, colour_questions, name_the_colour, picture, read, shown, write


@pytest.fixture
def data(tmp_path):
    return colour_questions(tmp_path / "data")


@pytest.fixture
def server():
    with chat_server(lambda body: running.answer(body)) as running:
        running.answer = name_the_colour
        yield running


@pytest.fixture
def evaluate(mvstride, server, data, tmp_path):
    """Evaluates the model behind the server, and returns each test's score."""

    def run(*options, model="seer", benchmarks=(data,)):
        mvstride("eval", model, *benchmarks, "--out", tmp_path / "out", "--endpoint", server.url, *options)
        return {path.parent.name: json.loads(path.read_text()) for path in tmp_path.glob("out/*/score.json")}

    return run


def test_views_show_what_they_say(evaluate, server):
    scores = evaluate("--views", "all,one", "--views", "none", "--views", "other")
    accuracies = {name: score["accuracy"] for name, score in scores.items()}
    assert accuracies == {"records": 1, "records@one": 1, "records@none": 0, "records@other": 0}
    assert (scores["records@none"]["unparsed"], scores["records@other"]["unparsed"]) == (1, 0)
    assert [len(shown(body)) for body in server.bodies] == [2] * 12 + [1] * 12 + [0] * 12 + [2] * 12
    assert {shown(body)[0].width for body in server.bodies[12:24]} == {40, 44}, "not always the first view"


def test_eval_and_score_agree_on_circular_accuracy(evaluate, server, mvstride, data, tmp_path):
    server.answer = lambda body: name_the_colour(body) if name_the_colour(body) == "green" else "A"
    score = evaluate("--circular")["records"]
    # Four questions are green, and always right. The four red ones are right only in the first order.
    assert (score["accuracy"], score["measures"]["circular"]["accuracy"]) == (8 / 12, 4 / 12)
    predictions = tmp_path / "out/records/predictions.jsonl"
    again = json.loads(mvstride("score", "records", "--data", data, "--predictions", predictions, "--json"))
    assert again == {key: score[key] for key in again}


def test_an_interrupted_run_resumes_and_a_finished_one_asks_nothing(evaluate, server, tmp_path):
    server.answer = lambda body: 401 if len(server.bodies) == 6 else name_the_colour(body)
    with pytest.raises(UserError, match=r"question q\d+: .*401"):
        evaluate("--endpoint-set", "concurrency=1")
    (part,) = tmp_path.glob("out/records/unfinished/*")
    part.write_bytes(part.read_bytes()[:-9])  # as a kill in the middle of a line leaves it
    assert evaluate()["records"]["accuracy"] == 1
    assert evaluate()["records"]["accuracy"] == 1
    assert len(server.bodies) == 6 + 8
    assert [row["id"] for row in read(tmp_path / "out/records/predictions.jsonl")] == [
        f"q{n}" for n in range(12)
    ]


def test_ranks_share_the_questions_and_the_last_one_scores(evaluate, server, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in "201":
        monkeypatch.setenv("RANK", rank)
        scores = evaluate()
        assert bool(scores) == (rank == "1")
    assert scores["records"]["accuracy"] == 1
    assert len(server.bodies) == len(set(map(asked, server.bodies))) == 12


def _place():
    ranks = Ranks.of_this_process()
    return ranks.count, ranks.index, ranks.local


def test_a_batch_scripts_task_count_is_not_a_launch(monkeypatch):
    for name, value in {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    assert _place() == (1, 0, 0)
    for name, value in {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": "5", "SLURM_LOCALID": "1"}.items():
        monkeypatch.setenv(name, value)
    assert _place() == (8, 5, 1)


@pytest.mark.parametrize(
    "change", ["model", "image", "answer", "--mode=reasoning", "--max-new-tokens=9", "--limit=3"]
)
def test_results_of_another_model_data_or_setting_are_never_mixed(evaluate, data, tmp_path, change):
    evaluate()
    before = {path: path.read_bytes() for path in tmp_path.glob("out/**/*.json*")}
    if change == "image":
        write(data.parent / "red/40.png", picture("blue"))
    if change == "answer":
        write(data, [row | {"solution": "D"} for row in read(data)])
    with pytest.raises(UserError, match="holds results made with another"):
        evaluate(*[change] * change.startswith("--"), model="other" if change == "model" else "seer")
    assert before == {path: path.read_bytes() for path in tmp_path.glob("out/**/*.json*")}


def test_moved_data_is_the_same_data_and_benchmarks_can_be_added(evaluate, server, data, tmp_path):
    evaluate()
    moved = data.parent.rename(tmp_path / "new pláce")
    assert evaluate(benchmarks=[f"records={moved}", f"records.again={moved}"]).keys() == {
        "records",
        "records.again",
    }
    assert len(server.bodies) == 24


def test_a_run_that_failed_at_once_does_not_hold_the_folder(evaluate, server):
    server.answer = lambda body: 404 if body["model"] == "typo" else name_the_colour(body)
    with pytest.raises(UserError, match="404"):
        evaluate(model="typo")
    assert evaluate()["records"]["accuracy"] == 1


@pytest.mark.parametrize("name", ["records/predictions.jsonl", "model.json", "records/score.json"])
def test_a_users_own_files_are_not_overwritten(evaluate, tmp_path, name):
    own = write(tmp_path / "out" / name, b'{"id": "q0", "response": "mine"}\n')
    with pytest.raises(UserError, match=r"unknown origin|not written by mvstride"):
        evaluate()
    assert b"mine" in own.read_bytes()


def test_two_jobs_that_start_together_in_one_folder_are_not_mixed(tmp_path):
    first, second = (
        Journal(tmp_path, replies_provenance({"model": 1})),
        Journal(tmp_path, replies_provenance({"model": 2})),
    )
    with first.appending() as append:
        append({"id": "q0", "response": "the first's"})
    assert second.answered() == set()
    with pytest.raises(UserError, match="another model"):
        first.answered()


def test_all_data_is_checked_before_anything_is_asked(evaluate, server, data, tmp_path):
    broken = colour_questions(tmp_path / "broken")
    write(broken.parent / "blue/44.png", picture()[:50])
    with pytest.raises(UserError, match=r"question q4: image .*44\.png"):
        evaluate(benchmarks=[data, f"records.broken={broken}"])
    with pytest.raises(UserError, match="did you mean 'mmsi'"):
        evaluate(benchmarks=[data, "msi"])
    with pytest.raises(UserError, match="records is given twice"):
        evaluate(benchmarks=[data, broken])
    assert not server.bodies


def test_a_limit_samples_the_whole_file_and_cut_off_replies_are_counted(evaluate, server, tmp_path):
    server.answer = lambda body: "Let me see..."
    score = evaluate("--limit", 4)["records"]
    assert (score["count"], score["cut_off"], score["limit"]) == (4, 1, 4)
    assert [row["id"] for row in read(tmp_path / "out/records/predictions.jsonl")] != ["q0", "q1", "q2", "q3"]


def test_public_benchmarks_get_an_instruction_only_in_direct_mode(mvstride, server, tmp_path):
    write(tmp_path / "a.png", picture())
    row = {"index": 0, "question": "Which?", "A": "x", "B": "y", "answer": "A", "image_path": "a.png"}
    for mode in ("direct", "reasoning"):
        arguments = ["--data", write(tmp_path / "b.tsv", [row]), "--out", tmp_path / mode, "--mode", mode]
        mvstride("eval", "m", "tsv", *arguments, "--endpoint", server.url)
    direct, reasoning = server.bodies
    assert (len(direct["messages"]), asked(direct)) == (
        1,
        "Which?\nA. x\nB. y\nAnswer with the letter of the correct option.",
    )
    assert (reasoning["messages"][0]["content"], asked(reasoning)) == (
        InferenceConfig().reasoning_prompt,
        "Which?\nA. x\nB. y",
    )


@pytest.fixture
def trained(model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "final")
    InferenceConfig(
        max_image_tokens=16, direct_prompt="Be brief.", reasoning_prompt="Think.", mode="reasoning"
    ).save(folder)
    return folder


def test_a_model_is_asked_as_it_was_trained_and_loaded_once(mvstride, trained, data, tmp_path, monkeypatch):
    calls, respond = [], LocalBackend.respond

    def spy(self, records, **sampling):
        calls.append((self.generator, records))
        return respond(self, records, **sampling)

    monkeypatch.setattr(LocalBackend, "respond", spy)
    mvstride("eval", trained, data, "--out", tmp_path / "out", "--views", "all,other", "--max-new-tokens", 3)
    (generator, records), (second, _) = calls
    assert (second, generator.inference_config.max_image_tokens) == (generator, 16)
    assert {(record.meta["level"], record.messages[0].text) for record in records} == {
        (1, "Be brief."),
        (3, "Think."),
    }
    scenes = [record.meta["scene"] for record in records]
    assert scenes == sorted(scenes, key=scenes.index), "records with the same images are neighbours"


def test_other_weights_under_the_same_name_are_refused(mvstride, trained, data, tmp_path):
    from safetensors.torch import load_file, save_file

    arguments = [data, "--out", tmp_path / "out", "--limit", 1, "--max-new-tokens", 1]
    mvstride("eval", trained, *arguments)
    mvstride("eval", shutil.copytree(trained, tmp_path / "copy"), *arguments)
    weights = {name: value * 1.01 for name, value in load_file(trained / "model.safetensors").items()}
    save_file(weights, trained / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="made with another model"):
        mvstride("eval", trained, *arguments)


def test_ask_gives_the_reply_that_eval_gets(mvstride, model_folder, data, tmp_path):
    from mvstride.terminal import printable

    mvstride("eval", model_folder(), data, "--out", tmp_path / "out", "--max-new-tokens", 6)
    row, prediction = read(data)[5], read(tmp_path / "out/records/predictions.jsonl")[5]
    question = row["messages"][0]["content"].replace("<image>", "")
    images = [data.parent / name for name in row["images"]]
    reply = mvstride("ask", model_folder(), *images, "--question", question, "--max-new-tokens", 6)
    assert reply.strip() == printable(prediction["response"].strip(), keep="\n\t") != ""


def test_ask_places_images_and_prints_a_reply_as_text(mvstride, server, data):
    server.answer = lambda body: "[bold]red\x1b[2J\nblue"
    images = [data.parent / "red/40.png", data.parent / "blue/40.png"]
    reply = mvstride("ask", "m", *images, "--question", "Is <image> like <image>?", "--endpoint", server.url)
    assert reply == "[bold]red\\x1b[2J\nblue\n"
    assert [part["type"] for part in server.bodies[0]["messages"][0]["content"]] == [
        "text",
        "image_url",
    ] * 2 + ["text"]
    with pytest.raises(UserError, match="1 <image> placeholders for 2 images"):
        mvstride("ask", "m", *images, "--question", "<image>?", "--endpoint", server.url)


@pytest.mark.slow
def test_two_launched_ranks_predict_what_one_process_does(mvstride, model_folder, data, tmp_path):
    arguments = ["eval", str(model_folder()), str(data), "--max-new-tokens", "6", "--out"]
    mvstride(*arguments, tmp_path / "one")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "mvstride"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    launch = subprocess.run(
        [*launcher, *arguments, tmp_path / "two"], capture_output=True, text=True, env=environment
    )
    assert "on rank 0 of 2" in launch.stderr and "on rank 1 of 2" in launch.stderr, launch.stderr
    for name in ("predictions.jsonl", "score.json"):
        assert (tmp_path / "two/records" / name).read_text() == (tmp_path / "one/records" / name).read_text()
