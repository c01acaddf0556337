"""Each benchmark in its maker's layout. Expected scores are worked out in the comments, not by the code."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import benchmarks, find_benchmark
from mvstride.evaluation.scoring.scores import load_items
from mvstride.evaluation.variants import in_every_order
from mvstride.records.media.loading import load_image
from tests.evaluation.support import encoded, picture, write

approx = pytest.approx


def load(name, location, **options):
    return load_items(find_benchmark(name), location, **options)


def text(item):
    return item.record.prompt[-1].text


def colours(item):
    return [load_image(image).getpixel((0, 0)) for image in item.record.media]


def test_the_real_viewspatial_file_loads_whole_and_scores_correctly(samples, score):
    path = samples / "viewspatial" / "ViewSpatial-Bench.json"
    rows = json.loads(path.read_text())
    items = load("viewspatial", path.parent, images=False)
    assert Counter(len(item.options) for item in items) == {4: 5539, 2: 173}
    assert all(
        text(item) == f"{row['question'].strip()}\n{row['choices']}"
        for item, row in zip(items, rows, strict=True)
    )
    assert score("viewspatial", path, [row["answer"] for row in rows])["accuracy"] == 1
    assert score("viewspatial", path, [row["answer"][3:] for row in rows])["accuracy"] == 1
    always_b = score("viewspatial", path, ["B"] * 5712)
    assert (always_b["count"], always_b["accuracy"]) == (5712, approx(1506 / 5712))
    assert [kind["count"] for kind in always_b["breakdowns"]["type"].values()] == [996, 1773, 996, 842, 1105]
    assert score("viewspatial", path, ["C"] * 5712)["unparsed"] == approx(173 / 5712)
    assert len(in_every_order(items)) == 4 * 5539 + 2 * 173


@pytest.fixture
def viewspatial(tmp_path):
    paths = [
        ["ViewSpatial-Bench/val2017/1.jpg"],
        [f"ViewSpatial-Bench/scannetv2_val/scene0011_00/{n}.jpg" for n in (9, 10)],
    ]
    rows = [
        {
            "question_type": "Camera perspective - X",
            "image_path": images,
            "question": "Where?",
            "answer": "B. left",
            "choices": "A. right\nB. left",
        }
        for images in paths
    ]
    for path, colour in zip([*paths[0], *paths[1]], ("red", "green", "blue"), strict=True):
        write(tmp_path / path, picture(colour))
    return write(tmp_path / "ViewSpatial-Bench" / "ViewSpatial-Bench.json", rows).parent


@pytest.mark.parametrize("form", ["as named", "renamed", "zipped"])
def test_viewspatial_images_are_found_in_their_order(viewspatial, form):
    folder = viewspatial if form == "as named" else viewspatial.rename(viewspatial.with_name("my cópy"))
    for name in ("val2017", "scannetv2_val") if form == "zipped" else ():
        shutil.make_archive(folder / name, "zip", folder, name)
        shutil.rmtree(folder / name)
    assert [colours(item) for item in load("viewspatial", folder)] == [
        [(255, 0, 0)],
        [(0, 255, 0), (0, 0, 255)],
    ]


def test_the_article_a_is_not_option_a(viewspatial, score):
    assert (
        score("viewspatial", viewspatial, ["It is a bit to the left.", "That is a hard one"])["accuracy"]
        == 0.5
    )


def test_scoring_needs_no_images_and_no_torch(viewspatial, tmp_path):
    shutil.rmtree(viewspatial / "val2017")
    with pytest.raises(UserError, match=r"json:1: its image ViewSpatial-Bench/val2017/1\.jpg is not"):
        load("viewspatial", viewspatial)
    predictions = write(tmp_path / "p.jsonl", [{"response": "B"}, {"response": "A"}])
    program = (
        "import sys; sys.modules['torch'] = None;"
        "import mvstride.evaluation.report, mvstride.evaluation.runner;"
        "from mvstride.cli import main; main()"
    )
    arguments = ["score", "viewspatial", "--data", viewspatial, "--predictions", predictions, "--json"]
    output = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, check=True
    ).stdout
    assert json.loads(output)["accuracy"] == 0.5


def test_mmsi_counts_questions_not_types_and_hides_the_thought(tmp_path, score):
    kinds = [
        "Positional Relationship (Cam.\N{EN DASH}Cam.)",
        "Positional Relationship (Cam.-Cam.)",
        *["MSR"] * 3,
    ]
    rows = [
        {
            "id": 10 + number,
            "images": [picture("red"), picture("blue")],
            "question_type": kind,
            "question": "Where is point A?\nOptions: A: Left, then up, B: Right, C: Behind, D: In front",
            "answer": "A",
            "thought": "GIVEAWAY",
        }
        for number, kind in enumerate(kinds)
    ]
    write(tmp_path / "MMSI_Bench.parquet", rows)
    result = score("mmsi", tmp_path, {10: "``A``", 11: "Left, then up", 12: "``B``", 13: "A or B", 14: "D"})
    assert result["accuracy"] == approx(2 / 5)  # The mean of the two types would be 1/2.
    assert result["categories"] == {"MSR": 0, "Positional Relationship (Cam.-Cam.)": 1}
    assert result["unparsed"] == approx(1 / 5)
    first, second, *_ = in_every_order(load("mmsi", tmp_path))
    assert (text(first), colours(first)) == (rows[0]["question"], [(255, 0, 0), (0, 0, 255)])
    assert text(second).endswith("Options: A: In front, B: Left, then up, C: Right, D: Behind")
    assert (second.id, second.record.solution) == ("10#1", "B")


def cvbench_rows(sources, first=0):
    return [
        {
            "idx": first + number,
            "type": "3D" if source == "Omni3D" else "2D",
            "task": "Depth" if source == "Omni3D" else "Count",
            "image": {"bytes": picture(), "path": None},
            "question": "How many?",
            "choices": ["1", "2", "3", "4", "5", "0"],
            "answer": "(F)",
            "prompt": "How many? Select one.\n(A) 1\n(B) 2\n(C) 3\n(D) 4\n(E) 5\n(F) 0",
            "source": source,
        }
        for number, source in enumerate(sources)
    ]


def test_cvbench_weighs_sources_not_questions(tmp_path, score):
    write(tmp_path / "test_2d.parquet", cvbench_rows(["ADE20K"] + ["COCO"] * 4))
    write(tmp_path / "test_3d.parquet", cvbench_rows(["Omni3D"] * 5, first=5))
    # ADE20K 1/1, COCO 1/4, Omni3D 1/5: ((1 + 0.25) / 2 + 0.2) / 2. By question, or by task, it would be 0.3.
    result = score("cvbench", tmp_path, ["(F)", "0", "A", "A", "A", "F", "A", "A", "A", "A"])
    assert result["accuracy"] == approx(0.4125)
    assert {name: figure["accuracy"] for name, figure in result["measures"].items()} == approx(
        {"2D": 0.625, "3D": 0.2, "mean over questions": 0.3}
    )
    assert (result["categories"], result["notes"]) == (approx({"Count": 0.4, "Depth": 0.2}), [])
    assert text(load("cvbench", tmp_path)[0]) == cvbench_rows(["COCO"])[0]["prompt"]


def test_half_of_cvbench_says_that_it_is_partial(tmp_path, score):
    rows = [row | {"image": None} for row in cvbench_rows(["Omni3D"] * 2)]
    result = score("cvbench", write(tmp_path / "test_3d.jsonl", rows), ["F", "A"])
    assert result["accuracy"] == 0.5
    assert "partial" in result["notes"][0]


@pytest.fixture
def threedsr(tmp_path):
    qids = ["AAAAAAAA", "AAAAAAAA-1", "AAAAAAAA-flip", "AAAAAAAA-flip-1"]
    rows = [{"qid": qid, "C": "nan", "D": "None", "category": "height_higher"} for qid in qids]
    qids = ["BBBBBBB1-1", "BBBBBBB1", "BBBBBBB1-2", "BBBBBBB1-3"]
    rows += [{"qid": qid, "C": "back", "D": "front", "category": "multi_object_facing"} for qid in qids]
    shared = {"question": "Which\tone?\nLook.", "A": "left", "B": "right", "answer": "A"}
    rows = [
        {"index": n, **row, **shared, "image": "0" if n else encoded("red")} for n, row in enumerate(rows)
    ]
    return write(tmp_path / "3dsrbench_v1_vlmevalkit_circular.tsv", rows)


def test_3dsrbench_needs_every_order_right_and_keeps_mirrors_apart(threedsr, score):
    # A: right, right. A mirrored: right, wrong. B: right four times. So 2/3; by row 7/8; mirrors joined 1/2.
    result = score("3dsrbench", threedsr.parent, list("AAABAAAA"))
    assert (result["accuracy"], result["count"], result["notes"]) == (approx(2 / 3), 3, [])
    assert result["measures"]["each row alone"]["accuracy"] == 7 / 8
    assert result["measures"]["circular and mirrored"]["accuracy"] == 1 / 2
    assert result["categories"] == {"height_higher": 0.5, "multi_object_facing": 1}
    assert list(result["breakdowns"]["family"]) == ["height", "multi_object"]
    items = load("3dsrbench", threedsr)
    assert text(items[3]) == "Which\tone?\nLook.\nA. left\nB. right"
    assert {colour for item in items for colour in colours(item)} == {(255, 0, 0)}
    assert in_every_order(items) == items


def test_3dsrbench_without_its_other_orders_is_not_passed_off_as_official(tmp_path, score):
    row = {"index": "AAAAAAAA", "question": "?", "A": "yes", "B": "no", "C": None, "D": None, "answer": "A"}
    path = write(tmp_path / "3dsrbench_v1-00000-of-00001.parquet", [row | {"category": "height_higher"}])
    assert "one option order" in score("3dsrbench", tmp_path, {"AAAAAAAA": "yes"})["notes"][0]
    with pytest.raises(UserError, match="can be scored, but not shown"):
        load("3dsrbench", path)


@pytest.mark.parametrize("zipped", [False, True])
def test_mindcube_leaves_translation_out(tmp_path, score, zipped):
    ids = [
        "among_group1_q1",
        "among_group1_q2",
        "aroundnew_among_1",
        "rotation_2",
        "translation_1",
        "translation_2",
    ]
    rows = [
        {
            "id": id,
            "category": ["perpendicular", "P-O"],
            "type": number if number % 2 else "1_frame",
            "meta_info": [["a"], 1] if number % 2 else {"a": 1},
            "question": "What is behind? A. TV B. Wall C. Sofa D. Door E. Bed",
            "images": ["other_all_image/among/shoe/front.jpg"],
            "gt_answer": "E",
        }
        for number, id in enumerate(ids)
    ]
    write(tmp_path / "data/raw/MindCube_tinybench.jsonl", rows)
    write(tmp_path / "data/raw/MindCube_train.jsonl", rows[:1])
    write(tmp_path / "data" / rows[0]["images"][0], picture("green"))
    if zipped:
        shutil.make_archive(tmp_path / "data", "zip", tmp_path, "data")
        shutil.rmtree(tmp_path / "data")
    result = score("mindcube", tmp_path, dict(zip(ids, ["E. Bed", "A", "A", "A", "E", "E"], strict=True)))
    assert (result["accuracy"], result["count"]) == (1 / 4, 4)  # With translation it would be 3/6.
    assert result["categories"] == {"among": 0.5, "around": 0, "rotation": 0, "translation": 1}
    assert colours(load("mindcube", tmp_path)[0]) == [(0, 255, 0)]


@pytest.fixture
def da2k(tmp_path):
    """The closer point is in row 10, column 160 of a 200 x 100 image."""
    pair = {"point1": [10, 160], "point2": [90, 20], "closer_point": "point1"}
    annotations = {"images/indoor/a.jpg": [pair] * 300, "images/aerial/b.jpg": [pair] * 100}
    for name in annotations:
        write(tmp_path / "DA-2K" / name, picture(size=(200, 100)))
    write(tmp_path / "DA-2K" / "annotations.json", annotations)
    return tmp_path


def test_da2k_cannot_be_passed_with_a_constant_answer(da2k, score):
    assert 0.4 < score("da2k", da2k, ["A"] * 400)["accuracy"] < 0.6  # Unshuffled, it would be 1.
    both_orders = {f"{number}{order}": "A" for number in range(400) for order in ("", "#1")}
    assert score("da2k", da2k, both_orders)["measures"]["circular"]["accuracy"] == 0


def test_da2k_points_are_row_then_column(da2k, score):
    items = load("da2k", da2k)
    closer = ["AB"[item.options.index("the point at [800, 100]")] for item in items]
    result = score("da2k", da2k, closer[:300] + ["I cannot tell."] * 100)
    assert (result["accuracy"], result["categories"]) == (0.75, {"aerial": 0, "indoor": 1})  # by type: 0.5
    assert "".join(closer[:12]) == "BAABAAAABABA", "stored predictions depend on this order"
    for item in load("da2k", da2k, marks="drawn")[:12]:
        colour = {(255, 0, 0): "red", (0, 128, 0): "green"}[
            load_image(item.record.media[0]).getpixel((160, 10))
        ]
        assert f"{item.record.solution}. the point at the {colour} dot" in text(item)


@pytest.fixture
def threedcue(tmp_path):
    shared = {
        "image": {"bytes": picture(size=(200, 100)), "path": "x.jpg"},
        "source": "nyu",
        "domain": "indoor",
        "difficulty_bin": "0.10-0.16",
        "question": "Closer: <point>100 400</point> or <point>900 250</point>?",
        "option_a": "chair",
        "option_b": "lamp",
        "answer": "B",
        "point_a": [100, 400],
        "point_b": [900, 250],
        "grid_width": 1000,
        "grid_height": 500,
    }
    depth = {"split": "depth", "anchor": None, "point_anchor": None, "shortcut_point_correct": True}
    distance = {
        "split": "distance",
        "anchor": "sofa",
        "point_anchor": [500, 50],
        "shortcut_point_correct": False,
    }
    rows = [
        {"question_id": f"q{number}", "image_id": f"i{number}", **shared, **task}
        for number, task in enumerate([depth, depth, depth, distance])
    ]
    write(tmp_path / "data" / "test-00000-of-00001.parquet", rows)
    return tmp_path


def test_3dcuebench_is_plain_accuracy_with_circular_beside_it(threedcue, score):
    first = {"q0": "B", "q1": "B. lamp", "q2": "B", "q3": "A"}
    swapped = {"q0#1": "A", "q1#1": "B", "q2#1": "B", "q3#1": "A"}
    result = score("3dcuebench", threedcue, first | swapped)
    # Published order 3/4; both orders only q0; by row it would be 5/8, and by task 1/2.
    assert (result["accuracy"], result["measures"]["circular"]["accuracy"]) == (3 / 4, 1 / 4)
    assert result["categories"] == {"depth": 1, "distance": 0}
    assert result["breakdowns"]["2D cue"]["conflicts"]["accuracy"] == 0


def test_3dcuebench_points_leave_its_grid(threedcue):
    item = load("3dcuebench", threedcue)[3]
    assert item.options == ("chair at [100, 800]", "lamp at [900, 500]")
    assert "closer to the sofa at [500, 100]" in text(item)
    drawn = load("3dcuebench", threedcue, marks="drawn")[3]
    pixels = [load_image(drawn.record.media[0]).getpixel(at) for at in ((20, 80), (180, 50), (100, 10))]
    assert pixels == [(255, 0, 0), (0, 128, 0), (0, 0, 255)]
    assert "[" not in text(drawn)


def test_vlmevalkit_images_come_in_four_forms(tmp_path):
    write(tmp_path / "pictures" / "b.png", picture("blue"))
    shared = {"Question": "Which?", "A": "NA", "B": "None", "answer": "B"}
    cells = [{"image": "1.0"}, {"image": str([encoded("red"), encoded("green")])}, {"image": encoded("red")}]
    cells += [{"image_path": "['b.png']", "hint": "Look."}]
    path = write(tmp_path / "any.tsv", [{"index": n, **shared, **cell} for n, cell in enumerate(cells)])
    items = load("tsv", path, image_root=tmp_path / "pictures")
    red, green, blue = (255, 0, 0), (0, 255, 0), (0, 0, 255)
    assert [colours(item) for item in items] == [[red, green], [red, green], [red], [blue]]
    assert text(items[3]) == "Hint: Look.\nWhich?\nA. NA\nB. None"


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    write(tmp_path / "1.png", picture())
    row = {"question": "?", "A": "x", "B": "y", "answer": "A", "image_path": "cats/1.png"}
    with pytest.raises(UserError, match=r"cats/1\.png is not"):
        load("tsv", write(tmp_path / "any.tsv", [row]))


def test_a_vlmevalkit_copy_is_scored_by_its_benchmarks_rule(tmp_path, score):
    shared = {"question": "Which?", "A": "x", "B": "y", "answer": "A"}
    rows = [
        {"index": 1, "g_index": 1, "category": "among"},
        {"index": 1000001, "g_index": 1, "category": "among"},
    ]
    rows += [{"index": 2, "g_index": 2, "category": "translation"}]
    path = write(tmp_path / "copy.tsv", [row | shared for row in rows])
    responses = {1: "A", 1000001: "B", 2: "B"}
    assert score("mindcube", path, responses)["accuracy"] == 1
    plain = score("tsv", path, responses)
    assert (plain["accuracy"], plain["measures"]["circular"]["accuracy"]) == (0.5, 0)


@pytest.mark.parametrize("name", sorted(benchmarks()))
def test_a_file_in_another_layout_is_refused_by_name(tmp_path, name):
    with pytest.raises(UserError, match=r"other\.json"):
        load(name, write(tmp_path / "other.json", [{"question": "Where?"}]), images=False)


def test_an_answer_that_is_not_an_option_is_refused(tmp_path):
    path = write(tmp_path / "bad.tsv", [{"index": 0, "question": "?", "A": "x", "B": "y", "answer": "C"}])
    with pytest.raises(UserError, match=r"bad\.tsv:2: its answer 'C' is not"):
        load("tsv", path, images=False)


@pytest.mark.parametrize("name", ["viewspatial", "mindcube"])
def test_only_the_files_needed_are_fetched_from_the_hub(name, viewspatial, tmp_path, monkeypatch):
    from huggingface_hub.utils import filter_repo_objects

    row = {"id": "among_1", "question": "? A. x B. y", "images": ["a.png"], "gt_answer": "A"}
    write(tmp_path / "data/raw/MindCube_tinybench.jsonl", [row])
    hub = tmp_path / "hub"
    shutil.make_archive(hub / "MLL-Lab/MindCube/data", "zip", tmp_path, "data")
    shutil.make_archive(hub / "lidingm/ViewSpatial-Bench/val2017", "zip", viewspatial, "val2017")
    shutil.copy(viewspatial / "ViewSpatial-Bench.json", hub / "lidingm/ViewSpatial-Bench")
    snapshot = tmp_path / "snapshot"

    def snapshot_download(repo_id, *, repo_type, revision, allow_patterns):
        snapshot.mkdir(exist_ok=True)
        for file in filter_repo_objects(
            [p.name for p in (hub / repo_id).iterdir()], allow_patterns=allow_patterns
        ):
            shutil.copy(hub / repo_id / file, snapshot)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert len(load(name, None, images=False)) == {"viewspatial": 2, "mindcube": 1}[name]
    assert [path.name for path in snapshot.iterdir()] == [
        {"viewspatial": "ViewSpatial-Bench.json", "mindcube": "data.zip"}[name]
    ]
