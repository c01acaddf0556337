"""Replies that reason, that are cut off, and that an endpoint refuses to give."""

import json
import shutil
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.evaluation.generation import GenerationOptions
from mvstride.evaluation.modes import find_mode
from mvstride.evaluation.scoring.validity import marked
from mvstride.inference.backends import LocalBackend
from mvstride.models.inference_config import InferenceConfig
from tests.chat_server import chat_server
from tests.evaluation.support import asked, colour_questions, name_the_colour, read

GRPO = InferenceConfig(mode="reasoning", max_completion_length=3072, longest_reply=40)


@pytest.mark.parametrize(
    ("inference_config", "mode", "may_think", "limit"),
    [
        (GRPO, "reasoning", False, 3072),
        (GRPO, "reasoning", True, 3072),
        (GRPO, "direct", False, 256),
        (InferenceConfig(mode="adaptive", max_completion_length=900), "always", False, 900),
        (InferenceConfig(mode="reasoning", longest_reply=5000), "reasoning", False, 10_000),
        (InferenceConfig(mode="reasoning"), "reasoning", False, 4096),
        (InferenceConfig(), "direct", False, 1024),
        (InferenceConfig(), "direct", True, 16384),
    ],
)
def test_the_default_limit_follows_the_training_or_is_ample(inference_config, mode, may_think, limit):
    assert find_mode(mode).default_limit(inference_config, may_think=may_think) == limit


@pytest.fixture
def evaluate(mvstride, tmp_path):
    """Evaluates a server's answers. Returns the score, what was printed, and the requests."""
    data = colour_questions(tmp_path / "data")
    with chat_server(lambda body: server.answer(body)) as server:

        def run(answer, *options):
            server.answer, server.bodies = answer, []
            printed = mvstride(
                "eval", "m", data, "--out", tmp_path / "out", "--endpoint", server.url, *options
            )
            return json.loads((tmp_path / "out/records/score.json").read_text()), printed, server.bodies

        yield run


def reasoning_for(tokens):
    """A server that returns the think block apart, and needs so many tokens to finish it."""

    def answer(body):
        finished = body.get("max_tokens", tokens) >= tokens
        message = {
            "reasoning_content": "The answer is A.",
            "content": name_the_colour(body) if finished else None,
        }
        return {"message": message, "finish_reason": "stop" if finished else "length"}

    return answer


def test_a_reasoning_model_behind_an_endpoint_has_room_to_finish(evaluate, tmp_path):
    score, printed, _ = evaluate(reasoning_for(9000))
    assert (score["accuracy"], score["invalid"]) == (1, False) and "invalid" not in printed
    assert (
        read(tmp_path / "out/records/predictions.jsonl")[0]["response"]
        == "<think>The answer is A.</think>red"
    )


def test_a_score_of_cut_off_replies_is_invalid_in_every_figure(evaluate, mvstride, tmp_path):
    score, printed, _ = evaluate(reasoning_for(9000), "--max-new-tokens", 256)
    assert (score["accuracy"], score["cut_off"], score["invalid"]) == (0, 1, True)
    assert printed.count("invalid: 0.0") == 3, "the whole, and its two levels"
    assert "100% of the replies were cut off at the token limit; raise --max-new-tokens" in printed
    assert marked(score) == score
    report = mvstride("report", tmp_path / "out")
    assert "invalid: 0.0" in report and "invalid: 0.0" in (tmp_path / "out/report/report.html").read_text()
    assert evaluate(reasoning_for(9000))[0]["accuracy"] == 1, "a higher limit mends it in the same folder"


def test_a_server_with_a_short_context_sets_the_default_limit_itself(evaluate):
    def answer(body):
        return (400, "'max_tokens' is too large") if "max_tokens" in body else name_the_colour(body)

    with pytest.raises(UserError, match=r"every question was refused.*too large"):
        evaluate(answer, "--max-new-tokens", 9000)
    assert evaluate(answer)[0]["accuracy"] == 1


@pytest.mark.parametrize("number", [0, 5])
def test_one_refused_question_is_named_and_the_others_are_scored(evaluate, number):
    def answer(body):
        return (400, "too many images") if f"Colour {number}?" in asked(body) else name_the_colour(body)

    score, printed, _ = evaluate(answer, "--endpoint-set", "concurrency=1")
    assert (score["accuracy"], score["failed"], score["invalid"]) == (11 / 12, 1 / 12, False)
    assert f"count as wrong: q{number} (" in printed and "too many images" in printed
    score, _, requests = evaluate(name_the_colour, "--on-engine-change", "keep")
    assert (score["accuracy"], score["failed"], len(requests)) == (1, 0, 1)


def test_a_score_of_mostly_refused_questions_is_invalid(evaluate):
    score, printed, _ = evaluate(lambda body: "red" if "Colour 0?" in asked(body) else 400)
    assert score["invalid"] and "the endpoint refused 92% of the questions" in printed


def test_ask_reports_a_refusal(mvstride):
    with (
        chat_server(lambda body: (400, "no images, please")) as server,
        pytest.raises(UserError, match="please"),
    ):
        mvstride("ask", "m", "--question", "Why?", "--endpoint", server.url)


def test_a_thinking_models_reply_includes_what_its_template_opened(mvstride, model_folder, tmp_path):
    model = shutil.copytree(model_folder(), tmp_path / "thinking")
    assert GenerationOptions().token_limit(GenerationOptions().backend(model)) == 1024
    shutil.copy(Path(__file__).parents[1] / "batching/thinking.jinja", model / "chat_template.jinja")
    assert GenerationOptions().token_limit(GenerationOptions().backend(model)) == 16384
    assert mvstride("ask", model, "--question", "Why?", "--max-new-tokens", 2).startswith("<think>\n")


@pytest.mark.parametrize(
    ("template", "direct"),
    [("<think>", 16384), ("<think>{% if not enable_thinking %}</think>{% endif %}", 1024)],
)
def test_a_model_whose_thinking_is_switched_off_gets_the_direct_limit(tmp_path, template, direct):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "chat_template.jinja").write_text(template)
    backend = LocalBackend(str(tmp_path))
    limits = [GenerationOptions(mode=mode).token_limit(backend) for mode in ("direct", "reasoning")]
    assert limits == [direct, 16384]
