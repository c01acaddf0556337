import re
import threading

import pytest

from mvstride.errors import UserError
from mvstride.questions.chains.writer import without_option_check
from mvstride.questions.review.fidelity import fault
from mvstride.questions.review.sampling import question_of, sample_records
from tests.chat_server import chat_server

OPPOSITES = [
    ("left", "right"),
    ("forward", "backward"),
    ("clockwise", "counterclockwise"),
    ("north", "south"),
    ("northeast", "northwest"),
    ("leftmost", "rightmost"),
    ("image 1", "image 2"),
    ("camera 1", "camera 2"),
    ("tall", "long"),
    ("adds", "repeats"),
    ("turn", "move"),
]


def reword(text):
    """A sound rewrite."""
    if "Conclusion:" not in text:
        return "Think it over. " + text.replace("image 2", "the second picture")
    text = text.replace("In image 1,", "Looking at the first view, I can see that").replace("°", " degrees")
    return text.replace("Conclusion:", "Conclusion: Putting this together.").replace(" m away", " metres off")


def original_in(body):
    return body["messages"][0]["content"].split("\n\n", 1)[1]


def distortions(text):
    """Copies of `text` with one fact changed, at each place where it can be."""
    changes = [(rf"\b{a}\b", b) for pair in OPPOSITES for a, b in (pair, pair[::-1])]
    changes += [(r"(?<![\d.])(\d)", r"1\1"), (r"\(-", "("), (r"\+(?=[XYZ\d])", "-"), (r" is ", " is not ")]
    changes += [(r"the (sofa|door|window|plant|painting)\b", "the piano stool")]
    for pattern, replacement in changes:
        for match in re.finditer(pattern, text):
            yield text[: match.start()] + match.expand(replacement) + text[match.end() :]


def test_every_single_changed_fact_is_caught(dataset):
    checked = 0
    for row in sample_records(dataset, 12, only=["level3"]):
        for text, question in ((without_option_check(row["meta"]["chain"]), False), (question_of(row), True)):
            assert fault(text, reword(text), row["meta"], question=question) is None
            for changed in distortions(text):
                assert fault(text, changed, row["meta"], question=question)[0] == "facts", changed
                checked += 1
    assert checked > 1000


@pytest.mark.parametrize(
    ("rewrite", "kind"),
    [
        ("In which direction does the second camera lie, as seen from camera 1?", None),
        ("Seen from camera 2, where is camera 1?", "facts"),
        ("From camera 2's position, where is camera 1?", "facts"),
        ("Where is camera 1 relative to camera 2?", "facts"),
        ("Is camera 2 to the left of camera 1?", "facts"),
        ("Where does camera 2 face relative to camera 1?", "facts"),
        ("Where is camera 2 relative to camera 1? It is nearby.", "form"),
        ("<image>Where stands camera 2 relative to camera 1?", "form"),
        ("where is  camera 2 relative to camera 1?", "unchanged"),
        ("Reworded: Where is camera 2, seen from camera 1?", "form"),
        ("", "form"),
    ],
)
def test_a_question_may_not_swap_roles_or_hint(dataset, rows_of, rewrite, kind):
    meta = rows_of(dataset / "stage3.jsonl")[0]["meta"]
    found = fault("Where is camera 2 relative to camera 1?", rewrite, meta, question=True)
    assert (found and found[0]) == kind


def command(dataset, out, server, *options):
    return "rewrite", dataset, "--out", out, "--model", "writer", "--endpoint", server.url, *options


def test_only_chains_and_questions_change_and_a_second_run_asks_nothing(dataset, tmp_path, run, rows_of):
    out, company = tmp_path / "deep" / "out", threading.Barrier(4)

    def answer(body):
        if len(server.bodies) <= 4:
            company.wait(20)  # Passes only if four requests are under way at once.
        return f'<think>Hm.</think>\n"{reword(original_in(body))}"'

    with chat_server(answer) as server:
        assert "0 kept as they were" in run(*command(dataset, out, server))
        asked, written = len(server.bodies), (out / "stage2.jsonl").read_bytes()
        run(*command(dataset, out, server))
    assert (len(server.bodies), (out / "stage2.jsonl").read_bytes()) == (asked, written)
    assert not any("\nA. " in original_in(body) for body in server.bodies)
    for split in ("stage1", "stage2", "stage3", "test"):
        for old, new in zip(
            rows_of(dataset / f"{split}.jsonl"), rows_of(out / f"{split}.jsonl"), strict=True
        ):
            assert [(out / name).resolve() for name in new["images"]] == [
                (dataset / name).resolve() for name in old["images"]
            ]
            assert (out / new["meta"]["folder"] / "scene.json").exists()
            expected = [message["content"] for message in old["messages"]]
            if split == "stage2":
                reasoning, options, check = old["meta"]["chain"].partition("\nOptions:")
                assert new["meta"]["chain"] == reword(reasoning) + options + check
                expected[1] = expected[1].replace(old["meta"]["chain"], new["meta"]["chain"])
            if split == "stage3":
                expected[0] = expected[0].replace(question_of(old), reword(question_of(old)))
            assert [message["content"] for message in new["messages"]] == expected
            assert (new["id"], new["solution"]) == (old["id"], old["solution"])


def test_a_false_rewrite_is_sent_back_and_then_dropped(dataset, tmp_path, run, rows_of):
    def answer(body):
        text = original_in(body)
        repents = len(body["messages"]) > 1 and "total" in text
        return (
            reword(text) if repents else reword(text).replace("Conclusion:", "Conclusion: It is 7 m north.")
        )

    with chat_server(answer) as server:
        output = run(*command(dataset, tmp_path, server, "--questions", "none"))
    old, new = (rows_of(folder / "stage2.jsonl") for folder in (dataset, tmp_path))
    kept = [a["id"] for a, b in zip(old, new, strict=True) if a["messages"] == b["messages"]]
    assert kept == [row["id"] for row in old if "total" not in row["meta"]["chain"]]
    assert kept == [row["id"] for row in rows_of(tmp_path / "rejected.jsonl")]
    assert 0 < len(kept) < len(old)
    assert f"(facts {len(kept)})" in output
    assert "yours has '7 ... m ... north'" in server.bodies[-1]["messages"][-1]["content"]


def test_a_run_that_fails_resumes_without_paying_twice(dataset, tmp_path, run):
    answered, limit = [], 10

    def answer(body):
        if len(answered) >= limit:
            return 400
        answered.append(original_in(body))
        return reword(original_in(body))

    with chat_server(answer) as server:
        with pytest.raises(UserError, match="400"):
            run(*command(dataset, tmp_path, server, "--questions", "none"))
        assert not list(tmp_path.glob("*.json*"))
        limit = 10_000
        run(*command(dataset, tmp_path, server, "--questions", "none"))
    assert len(answered) == len(set(answered)) > 10


def test_nothing_is_overwritten_or_asked_by_mistake(dataset, tmp_path, run):
    (tmp_path / "stage2.jsonl").write_text("mine")
    with chat_server(lambda body: "") as server:
        for out, options, message in [
            (dataset, [], "another folder"),
            (tmp_path, [], "already holds a different dataset"),
            (tmp_path / "new", ["--questions", "stage4"], "not a split"),
            (tmp_path / "new", ["--questions", "none", "--no-chains"], "nothing to rewrite"),
        ]:
            with pytest.raises(UserError, match=message):
                run(*command(dataset, out, server, *options))
    assert (server.bodies, (tmp_path / "stage2.jsonl").read_text()) == ([], "mine")
