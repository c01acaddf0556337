import base64
import json

import pytest

from mvstride.errors import UserError
from mvstride.questions.review.sampling import answer_of, sample_records
from tests.chat_server import chat_server


def audit(run, dataset, server, model, *options):
    return run("audit", dataset, "--judge", model, "--endpoint", server.url, "--judge-sample", 24, *options)


def test_a_sample_takes_types_in_turn_and_grows_without_changing(dataset):
    small, large = sample_records(dataset, 24), sample_records(dataset, 90)
    assert large[:24] == small
    assert len({row["meta"]["task"] for row in small}) == 24
    assert {row["meta"]["level"] for row in sample_records(dataset, 9, only=["level2"])} == {2}
    with pytest.raises(UserError, match="'level9'"):
        sample_records(dataset, 9, only=["level2", "level9"])


def test_a_judge_sees_the_images_and_its_doubts_are_listed(dataset, run):
    rows = sample_records(dataset, 24)

    def answer(body):
        parts = body["messages"][0]["content"]
        images = [base64.b64decode(p["image_url"]["url"].split(",")[1]) for p in parts if "image_url" in p]
        (row,) = (
            row
            for row in rows
            if row["messages"][0]["content"].replace("<image>", "") in parts[-1]["text"]
            and images == [(dataset / name).read_bytes() for name in row["images"]]
        )
        if f"Proposed answer: {answer_of(row)}\n" not in parts[-1]["text"]:
            return "At first, verdict: right. But no.\n**Verdict:** Wrong"
        return {rows[0]["id"]: "Verdict: ambiguous", rows[1]["id"]: "Hard to say."}.get(
            row["id"], "Verdict: right"
        )

    with chat_server(answer) as server:
        result = json.loads(audit(run, dataset, server, "careful", "--json"))["judge"]
        asked = len(server.bodies)
        assert "means little" not in audit(run, dataset, server, "careful")
    assert len(server.bodies) == asked
    assert result["decoys"] == {"wrong": sum(bool(row["meta"]["options"]) for row in rows)}
    assert [(item["id"], item["verdict"]) for item in result["flagged"]] == [(rows[0]["id"], "ambiguous")]
    assert result["verdicts"][rows[1]["meta"]["task"]] == {"unread": 1}
    assert sum(counts.get("right", 0) for counts in result["verdicts"].values()) == 22


def test_a_judge_that_passes_everything_is_exposed(dataset, run):
    with chat_server(lambda body: "Verdict: right") as server:
        assert "its approval means little" in audit(run, dataset, server, "lenient")
    with pytest.raises(UserError, match="go together"):
        run("audit", dataset, "--judge", "lenient")
