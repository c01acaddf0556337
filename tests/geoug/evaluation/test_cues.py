import pytest

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.comparison import Comparison, Thing, comparison_of
from mvstride.evaluation.scoring.scores import load_items
from mvstride.evaluation.variants import in_every_order
from mvstride.geoug.evaluation.cues import audit_benchmark
from mvstride.records.record import Record
from tests.evaluation.support import picture, write

IMAGE = {"bytes": picture(size=(200, 100)), "path": None}


def comparisons(name, path, **options):
    return [comparison_of(item.record) for item in load_items(find_benchmark(name), path, **options)]


def measures(result):
    return {name: figure["accuracy"] for name, figure in result["measures"].items()}


@pytest.fixture
def threedcue(tmp_path):
    """On the grid the lamp is nearer to the sofa (200 to 300). In 0-1000 on each axis it would not be."""
    shared = {"image": IMAGE, "difficulty_bin": "0.10-0.16", "grid_width": 1000, "grid_height": 500}
    shared |= {"option_a": "chair", "option_b": "lamp", "point_a": [800, 100], "point_b": [500, 300]}
    shared |= {"anchor": "sofa", "point_anchor": [500, 100]}
    cases = [("depth", "B", True), ("depth", "A", False), ("distance", "B", True), ("distance", "B", False)]
    rows = [
        shared | {"question_id": str(n), "split": task, "answer": answer, "shortcut_point_correct": flag}
        for n, (task, answer, flag) in enumerate(cases)
    ]
    return write(tmp_path / "test-0.parquet", rows)


def test_3dcuebench_locates_its_things_in_every_option_order(threedcue):
    chair, lamp, sofa = Thing("chair", (800, 200)), Thing("lamp", (500, 600)), Thing("sofa", (500, 200))
    items = in_every_order(load_items(find_benchmark("3dcuebench"), threedcue, marks="drawn"))
    assert comparison_of(items[0].record) == Comparison({"A": chair, "B": lamp}, aspect=2)
    assert comparison_of(items[-1].record) == Comparison({"A": lamp, "B": chair}, sofa, aspect=2)


def test_the_audit_goes_by_the_points_and_not_by_a_stored_flag(threedcue):
    result = audit_benchmark(f"3dcuebench={threedcue}")
    assert [(cell["task"], cell["rule"]) for cell in result["cells"]] == [("depth", 0.5), ("distance", 1)]
    assert (result["rule"], result["labelled_otherwise"]) == (0.75, 1)


def test_agreement_with_the_rule_leaves_out_replies_that_cannot_be_read(threedcue, score):
    assert measures(score("3dcuebench", threedcue, ["B", "B", "A", "No idea."])) == {
        "cue-consistent": 0.5,
        "cue-conflicting": 0,
        "agreement with the 2D rule": pytest.approx(2 / 3),
    }


def test_da2k_has_its_cue_with_or_without_images(tmp_path):
    lower, higher = [90, 20], [10, 160]
    pairs = [(lower, higher)] * 6 + [(higher, lower), (higher, [10, 20])]
    rows = [{"point1": first, "point2": second, "closer_point": "point1"} for first, second in pairs]
    write(tmp_path / "annotations.json", {"images/indoor/a.png": rows})
    write(tmp_path / "images/indoor/a.png", IMAGE["bytes"])
    assert {thing.point for thing in comparisons("da2k", tmp_path)[0].things.values()} == {
        (100, 900),
        (800, 100),
    }
    result = audit_benchmark(f"da2k={tmp_path}")
    assert (result["rule"], result["ties"]) == (6.5 / 8, 1)


@pytest.mark.parametrize("as_corners", [True, False])
def test_cvbench_goes_by_the_lower_edges_of_its_boxes(tmp_path, as_corners):
    """The tall shelf's middle is higher than the cup's, but its lower edge is lower."""
    shelf, cup, sofa = [20, 0, 60, 90], [150, 60, 170, 70], [160, 20, 200, 40]
    red, blue, green = (f"(highlighted by a {colour} box)" for colour in ("red", "blue", "green"))
    asked = [
        (
            f"Which is closer to the camera taking this photo, the book shelf {red} or the cup {blue}?",
            [shelf, cup],
        ),
        (f"Which is closer to the sofa {red}, the cup {blue} or the book shelf {green}?", [shelf, cup, sofa]),
        ("Which is on the left?", []),
    ]
    rows = [
        {
            "task": "Depth",
            "source": "Omni3D",
            "image": IMAGE,
            "choices": ["book shelf", "cup"],
            "answer": "(A)",
        }
        | {"question": text, "bbox": [b if as_corners else [*b[:2], b[2] - b[0], b[3] - b[1]] for b in boxes]}
        for text, boxes in asked
    ]
    path = write(tmp_path / "test_3d.parquet", rows)
    depth, distance, other = comparisons("cvbench", path)
    assert depth.things == distance.things
    assert depth.things["A"] == Thing("book shelf", (200, 450), (100, 0, 300, 900))
    assert (depth.anchor, distance.anchor.name, other) == (None, "sofa", None)
    result = audit_benchmark(f"cvbench={path}")
    assert [figures["rule"] for figures in result["tasks"].values()] == [1, 0]
    assert result["other_questions"] == 1


def test_a_benchmark_that_locates_nothing_cannot_be_audited(tmp_path):
    row = {"messages": [{"role": "user", "content": "Which?\nA. one\nB. two"}], "solution": "A"}
    with pytest.raises(UserError, match="none of its questions locates"):
        audit_benchmark(str(write(tmp_path / "test.jsonl", [row])))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"option": "b", "point": [5, 1200]}, "2 numbers from 0 to 1000"),
        ({"option": "b"}, "'point' is missing"),
        ({"option": "c", "point": [5, 5]}, "one thing for each"),
    ],
)
def test_a_faulty_comparison_is_refused_with_its_cause(second, cause):
    meta = {"options": ["a", "b"], "comparison": {"things": [{"option": "a", "point": [1, 2]}, second]}}
    with pytest.raises(UserError, match=cause):
        comparison_of(Record("7", (), "A", meta))


def test_a_records_own_use_of_the_key_is_left_alone(tmp_path, score):
    row = {"messages": [{"role": "user", "content": "Which?\nA. one\nB. two"}], "solution": "A"}
    path = write(
        tmp_path / "test.jsonl", [row | {"meta": {"comparison": kind}} for kind in ("size", {"of": 2})]
    )
    assert score("records", path, ["A", "B"])["accuracy"] == 0.5
