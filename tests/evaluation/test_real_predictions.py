"""The grader on published files, which are read from MVSTRIDE_SAMPLES."""

import ast
import csv
import gzip
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from mvstride.evaluation.scoring.scores import score_file
from mvstride.geoug.evaluation.cues import audit_benchmark
from mvstride.records.answers import choose, grade
from tests.evaluation.support import write

pytestmark = pytest.mark.skipif("MVSTRIDE_SAMPLES" not in os.environ, reason="MVSTRIDE_SAMPLES is not set")
SAMPLES = Path(os.environ.get("MVSTRIDE_SAMPLES", ""))

POINTS = [f"Point {letter}" for letter in "ABCD"]
IMAGES = [f"the {place} image" for place in ("first", "second", "third", "fourth")]
# BLINK's saved replies come without options. These are the ones that its replies quote.
BLINK_OPTIONS = {
    **dict.fromkeys(("Art_Style", "Jigsaw", "Visual_Similarity"), IMAGES[1:3]),
    **dict.fromkeys(
        ("Visual_Correspondence", "Semantic_Correspondence", "Functional_Correspondence"), POINTS
    ),
    "Forensic_Detection": IMAGES,
    "Multi-view_Reasoning": ["left", "right"],
    "Object_Localization": ["Box A", "Box B"],
    "Relative_Depth": ["A is closer", "B is closer"],
    "Relative_Reflectance": ["A is darker", "B is darker", "About the same"],
    "Spatial_Relation": ["yes", "no"],
    "IQ_Test": [f"picture {letter}" for letter in "ABCD"],
}


def shares(pairs):
    """Of the replies in which their publishers found a letter, those that we read alike, and not at all."""
    found = Counter("same" if ours == theirs else ours for ours, theirs in pairs if theirs in tuple("ABCDEF"))
    return found["same"] / found.total(), found[None] / found.total()


@pytest.mark.parametrize(
    ("split", "least_same", "most_unread"), [("val", 0.96, 0.025), ("test", 0.945, 0.04)]
)
def test_gpt_4os_replies_to_blink(split, least_same, most_unread):
    same, unread = shares(
        (
            choose(row["full_prediction"], BLINK_OPTIONS.get(path.name.partition(".")[0])),
            row["prediction"][1:-1],
        )
        for path in SAMPLES.glob("benchmarks/blink/GPT4o_outputs/*.json.gz")
        for row in json.loads(gzip.decompress(path.read_bytes()))[split]
    )
    assert same > least_same and unread < most_unread


def test_qwens_replies_to_site():
    with gzip.open(SAMPLES / "benchmarks/site/zeroshot_7b_predictions.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    same, _ = shares(
        (choose(row["raw_output"], ast.literal_eval(row["options"])), row["prediction"]) for row in rows
    )
    assert same > 0.995


def test_vsi_benchs_lengths_are_in_the_units_that_its_questions_name():
    rows = json.loads(gzip.decompress((SAMPLES / "benchmarks/vsi-bench/eval_vsibench.json.gz").read_bytes()))
    millimetres = {"object_abs_distance": 1000, "object_size_estimation": 10}
    rows = [row for row in rows if row["original_question_type"] in millimetres]
    assert len(rows) == 834 + 953
    for row in rows:
        number = float(row["solution"].removeprefix("<answer>").removesuffix("</answer>"))
        converted = round(number * millimetres[row["original_question_type"]])
        assert grade(f"It is {converted} mm.", row["solution"], question=row["problem"])
        assert not grade(f"It is {number} mm.", row["solution"], question=row["problem"])


@pytest.mark.parametrize(
    ("model", "published", "right"),
    [("GPT4o", 60.0, 1139), ("GPT4V", 51.1, 959), ("llava-v1.6-34b", 46.8, 878)],
)
def test_blinks_published_scores(model, published, right):
    """The makers count 958 for GPT-4V: they compare texts, and one prediction reads "(C) Point C"."""
    folder = SAMPLES / "benchmarks/blink"
    files = folder / "val_answers.json.gz", folder / f"val_predictions_{model}.json.gz"
    result = score_file("blink", *files).summary
    assert (round(100 * result["accuracy"], 1), round(100 * result["chance"], 1)) == (published, 38.1)
    assert result["measures"]["mean over questions"]["accuracy"] == pytest.approx(right / 1901)


def test_sites_reported_score():
    path = SAMPLES / "benchmarks/site/zeroshot_7b_predictions.csv.gz"
    result, reported = score_file("site", path, path).summary, path.with_name("zeroshot_image_metrics.json")
    reported = json.loads(reported.read_text())["all_images"]
    assert (result["accuracy"], result["count"]) == (pytest.approx(reported["caa"], abs=1e-12), reported["n"])
    assert result["measures"]["mean over questions"]["accuracy"] == pytest.approx(reported["raw"])


def test_all_of_vsi_bench_loads_and_scores(tmp_path):
    path = SAMPLES / "benchmarks/vsi-bench/eval_vsibench.json.gz"
    rows = json.loads(gzip.decompress(path.read_bytes()))
    # Every choice is right, and every number 12% too high, which earns 0.8.
    truths = {row["problem_id"]: row["solution"][len("<answer>") : -len("</answer>")] for row in rows}
    replies = [
        {"id": id, "response": t if t.isalpha() else f"{1.12 * float(t):.4f}"} for id, t in truths.items()
    ]
    result = score_file("vsi", path, write(tmp_path / "replies.jsonl", replies)).summary
    assert (result["count"], result["unparsed"], result["measures"]["debiased"]["count"]) == (5130, 0, 2362)
    assert result["accuracy"] == pytest.approx((4 * 0.8 + 4) / 8)
    tasks = result["breakdowns"]["task"].values()
    assert [task["count"] for task in tasks] == [618, 834, 565, 968, 710, 953, 288, 194]
    assert round(100 * sum(task["chance"] or 0 for task in tasks) / 4, 1) == 28.6


def test_the_2d_rule_on_cv_bench():
    tasks = audit_benchmark(f"cvbench={SAMPLES / 'cvbench/test_3d.jsonl'}")["tasks"]
    assert {task: (found["count"], round(100 * found["rule"], 1)) for task, found in tasks.items()} == {
        "depth": (600, 85.1),  # 85.3 in pixels; three pairs of edges tie once they are in 0-1000
        "distance": (600, 80.2),
    }
