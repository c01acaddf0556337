import copy
import json
import random
from collections import Counter
from statistics import fmean

import pytest
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.errors import UserError
from mvstride.questions.audit import blind_baselines
from mvstride.questions.audit.checks import audit
from mvstride.questions.generation.generate import generate
from mvstride.questions.settings import GeneratorSettings
from tests.questions.worlds import read


def items(answer_of, count=400):
    """Camera questions with random geometry, whose answer is `answer_of(the first camera's tilt, rng)`."""
    rng, made = random.Random(0), []
    for number in range(count):
        tilt, options = rng.uniform(-20, 20), rng.sample([0, 90, -180, -90], 4)
        cameras = [{"at": [i, i], "z": 1.5, "heading": 0, "tilt": t} for i, t in enumerate((tilt, 0))]
        geometry = {
            "format": 1,
            "cameras": cameras,
            "middle": [0, 3],
            "things": [],
            "counts": {},
            "needs": [],
        }
        geometry |= {"roles": [[0, None], [1, None]], "family": "", "options": options, "option_roles": None}
        answer = options.index(answer_of(tilt, rng))
        made.append(
            blind_baselines.ChoiceItem(str(number), [*map(str, options)], answer, json.dumps(geometry))
        )
    return made


def test_the_baselines_find_a_planted_shortcut_and_only_that():
    def scores(made):
        return blind_baselines.blind(made, 200, question=True), blind_baselines.one_view(made, 200)

    assert scores(items(lambda tilt, rng: rng.choice([0, 90, -180, -90]))) == pytest.approx(
        (0.25, 0.25), abs=0.07
    )
    assert scores(items(lambda tilt, rng: 90)) == (1, 1)
    blind, one_view = scores(items(lambda tilt, rng: [0, 90, -180, -90][int(tilt // 10)]))
    assert blind < 0.33 and one_view > 0.9


def test_knowing_how_tall_things_usually_are_is_found_out():
    def score(answer_of):
        rng, made = random.Random(0), items(lambda tilt, rng: 0)
        for item in made:
            (a, first), (b, second) = rng.sample(sorted({"stool": 1, "desk": 2, "door": 4}.items()), 2)
            things = {"things": [{"names": [a, b]}, {"names": [a, b]}], "roles": [[0, 0], [1, 1]]}
            item.geometry = json.dumps(json.loads(item.geometry) | things)
            ratios = [0.25, 0.5, 2, 4]
            item.options = [f"about {ratio}" for ratio in ratios]
            item.answer = ratios.index(answer_of(first / second, ratios, rng))
        return blind_baselines.typical(made, 200)

    assert score(lambda true, ratios, rng: true) == 1
    assert score(lambda true, ratios, rng: rng.choice(ratios)) == pytest.approx(0.25, abs=0.07)
    assert blind_baselines.typical(items(lambda tilt, rng: 90), 200) is None


def test_a_question_with_its_options_in_another_order_is_a_repeat(hard, tmp_path):
    again = copy.deepcopy(hard[0])
    again["meta"]["options"].reverse()
    question = again["messages"][0]["content"].partition("\n")[0]
    lines = [f"{letter}. {text}" for letter, text in zip("ABCD", again["meta"]["options"], strict=False)]
    again["messages"][0]["content"] = "\n".join([question, *lines])
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, [hard[0], again])))
    assert audit(tmp_path).duplicates == 1


def test_the_audit_reports_counts_repeats_and_leaks(dataset, tmp_path):
    kept = [r for r in read(dataset, "stage1") if r["meta"]["task"] == "object_bearing"]
    lines = [json.dumps(record) for record in kept]
    (tmp_path / "stage1.jsonl").write_text("\r\n".join([*lines, ""]) + "\r\n", encoding="utf-8-sig")
    (tmp_path / "test.jsonl").write_text(lines[0])
    result = json.loads(CliRunner().invoke(app, ["audit", str(tmp_path), "--json"]).stdout)
    assert result["types"]["object_bearing"]["counts"] == {"stage1": len(kept), "test": 1}
    assert 0 < result["types"]["object_bearing"]["constant"] < 0.35
    assert (result["duplicates"], result["scenes_in_several_splits"]) == (1, [kept[0]["meta"]["scene"]])


def test_the_audit_warns_of_a_type_that_can_be_guessed(hard, tmp_path):
    rigged = [copy.deepcopy(r) | {"solution": "B"} for r in hard[:120]]
    for number, record in enumerate(rigged):
        record["meta"] |= {"task": "rigged", "scene": str(number)}
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, rigged)))
    assert (
        "rigged can be guessed without its images" in CliRunner().invoke(app, ["audit", str(tmp_path)]).stderr
    )


def test_the_audit_names_a_line_that_is_no_generated_record(tmp_path):
    with pytest.raises(UserError, match=r"no stage1\.jsonl"):
        audit(tmp_path)
    (tmp_path / "stage2.jsonl").write_text('\n{"messages": []}\n')
    with pytest.raises(UserError, match=r"stage2\.jsonl:2"):
        audit(tmp_path)


def test_no_member_of_an_option_set_is_right_much_more_often_than_the_others(rooms, tmp_path):
    generate([rooms], tmp_path, GeneratorSettings(types=["camera_object"], splits={"test": 1}))
    answers = {}
    for record in read(tmp_path):
        options = record["meta"]["options"]
        answers.setdefault(frozenset(options), Counter())[options["ABCD".index(record["solution"])]] += 1
    assert sum(counts.total() for counts in answers.values()) > 40
    assert all(max(counts.values()) < counts.total() / 4 + 3.25 for counts in answers.values())


@pytest.mark.slow
def test_balancing_silences_the_words_and_cuts_one_views_lead_by_over_a_quarter(make_rooms, tmp_path):
    scenes = make_rooms(200)

    def leads(name, balance):
        """The words' and one view's lead over chance. A score varies by 1 to 3 points with the seed."""
        found = []
        for seed in range(3):
            settings = GeneratorSettings(
                seed=seed, types=["camera_object"], splits={"test": 1}, balance=balance
            )
            generate([scenes], tmp_path / f"{name}{seed}", settings, workers=1)
            scores = audit(tmp_path / f"{name}{seed}").types["camera_object"]
            found.append((scores.words_only - scores.chance, scores.one_view - scores.chance))
        return map(fmean, zip(*found, strict=True))

    words, one_view = leads("on", {})
    _, unbalanced = leads("off", {"text": 1e9, "view": 1e9, "candidates": 1})
    assert words < 0.02
    assert one_view < 0.75 * unbalanced
