"""EASI-8's newer members and four more, in their makers' layouts. Scores are worked out in the comments."""

import shutil
from pathlib import Path

import pytest

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.intervals import difference
from mvstride.evaluation.scoring.scores import load_items, score_file
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image
from tests.evaluation import layouts
from tests.evaluation.layouts import embedded
from tests.evaluation.support import COLOURS, picture, write

approx = pytest.approx
NAMES = {pixel: name for name, pixel in COLOURS.items()}


def load(name, location, **options):
    return load_items(find_benchmark(name), location, **options)


def laid_out(item):
    """The question, with each picture as its colour in brackets."""

    def shown(part):
        return f"[{NAMES[load_image(part).getpixel((0, 0))] if isinstance(part, Image) else 'video'}]"

    return "".join(part if isinstance(part, str) else shown(part) for part in item.record.prompt[-1].parts)


def measure(summary, name):
    return summary["measures"][name]["accuracy"]


# Row by row, these earn 0.7 (17.5% off), 0.6 (20% off), 1, 0.9 (7.5% off), 0; then 1, 1, 0, 1, 0, 0, 1.
VSI_REPLIES = [
    "3.3",
    "six",
    "It is 200 cm.",
    "0.86 m",
    "",
    "A",
    "A. left",
    "A",
    "(A)",
    "B",
    "A or B",
    "right",
]


def test_vsi_bench_averages_eight_tasks_and_three_difficulties(tmp_path, score):
    folder = layouts.vsi(tmp_path / "vsi")
    items = load("vsi", folder)
    assert laid_out(items[6]) == (
        "[video]These are frames of a video.\nIs the lamp left or right?\nOptions:\nA. left\nB. right"
    )
    replies = {2 * number: reply for number, reply in reversed(list(enumerate(VSI_REPLIES)))}
    result = score("vsi", folder, replies)
    # Directions: (0.5 + 1 + 0) / 3. Tasks: (0.65 + 1 + 0.9 + 0 + 1 + 0.5 + 0 + 1) / 8.
    assert (result["accuracy"], result["categories"]["object_counting"]) == approx((5.05 / 8, 0.65))
    assert (measure(result, "mean over questions"), result["unparsed"]) == approx((7.2 / 12, 2 / 12))
    assert (result["chance"], result["breakdowns"]["task"]["route_planning"]["chance"]) == (None, 0.5)
    # Without rows 1 and 7, counting is 0.7 and the directions are (1 + 1 + 0) / 3.
    debiased = (0.7 + 1 + 0.9 + 0 + 1 + 2 / 3 + 0 + 1) / 8
    assert measure(result, "debiased") == approx(debiased)
    subset = score("vsi_debiased", folder, {id: replies[id] for id in replies.keys() - {2, 14}})
    assert (subset["accuracy"], measure(subset, "mean over questions")) == approx((debiased, 6.6 / 10))
    # The easy type's two questions weigh as much as one of another: not 3 / 4.
    assert score("vsi", folder, replies | {14: "B"})["categories"]["object_rel_direction"] == approx(2 / 3)


def test_the_debiased_subset_is_never_silently_the_whole(tmp_path):
    (layouts.vsi(tmp_path) / "pruned_ids.txt").unlink()
    with pytest.raises(UserError, match="nothing says which questions are left out"):
        load("vsi_debiased", tmp_path, images=False)


def test_site_is_adjusted_for_chance_over_images_and_videos_together(tmp_path, score):
    folder = layouts.site(tmp_path / "site")
    assert list(map(laid_out, load("site", folder))) == [
        "Question: Which is red?\nOptions:\nA: [red]\nB: [blue]",
        "[red]\nQuestion: How many?\nOptions:\nA: 1\nB: 2\nC: 3\nD: 4",
        "Question: How many are in [red]?\nOptions:\nA: 1\nB: 2\nC: 3\nD: 4",
        "[video]Question: Which way?\nOptions:\nA: left\nB: right\nC: up",
    ]
    # Guessing earns 1/2 + 1/4 + 1/4 + 1/3 = 4/3, so two hits give (2 - 4/3) / (4 - 4/3).
    result = score("site", folder, ["A", "B", "A", "I cannot tell."])
    assert (result["accuracy"], measure(result, "mean over questions")) == approx((0.25, 0.5))
    assert result["chance"] == approx(0)
    assert list(result["categories"].values()) == approx([(2 - 1) / (3 - 1), (0 - 1 / 3) / (1 - 1 / 3)])
    before = score_file("site", folder, tmp_path / "predictions.jsonl").outcomes
    assert score("site", folder, [""] * 4)["accuracy"] == approx(-0.5)
    after = score_file("site", folder, tmp_path / "predictions.jsonl").outcomes
    assert difference(before, after).value == approx(-0.75)


def test_blink_averages_its_tasks(tmp_path, score):
    folder = layouts.blink(tmp_path / "blink")
    first, *_ = items = load("blink", folder)
    assert laid_out(first) == "[red][blue]How many?\nSelect from the following choices.\n(A) 1\n(B) 2"
    result = score("blink", folder, dict(zip([i.id for i in items], ["(B)", "A", "(Z)", "2"], strict=True)))
    assert (result["accuracy"], measure(result, "mean over questions")) == approx(((1 / 3 + 1) / 2, 2 / 4))
    assert result["notes"] == ["only 2 of the 14 tasks were asked, so this is a partial score"]
    with pytest.raises(UserError, match="withheld"):
        load("blink", folder / "Counting/test-00000-of-00001.parquet")


def test_embspatial_counts_answers_from_zero(tmp_path, score):
    folder = layouts.embspatial(tmp_path / "copy")
    assert laid_out(load("embspatial", folder)[0]) == (
        "[green]Question: Which is nearest?\nOptions:\nA: bed\nB: sink\nC: door\nD: lamp"
    )
    result = score("embspatial", folder, {f"mp3d_{n}": r for n, r in enumerate(["A", "A", "door", "D"])})
    assert (result["accuracy"], result["chance"]) == (3 / 4, 1 / 4)
    assert result["categories"] == approx({"close": 2 / 3, "far": 1})


def test_omnispatial_tells_ids_apart_by_task_and_guesses_nothing(tmp_path, score):
    row = {"id": "12_1", "question": "Which car?", "options": ["red", "blue"], "sub_task_type": "Any"}
    tasks = {"Dynamic_Reasoning": "red", "Complex_Logic": "blue", "Perspective_Taking": "green"}
    rows = [row | {"task_type": task, "answer": place % 2} for place, task in enumerate(tasks)]
    write(tmp_path / "OmniSpatial-test/data.json", rows)
    for task, colour in tasks.items():
        write(tmp_path / "OmniSpatial-test" / task / "12.png", picture(colour))
    layouts.zipped(tmp_path, "OmniSpatial-test", "OmniSpatial-test")
    shown = [f"[{colour}]Which car?\nA. red\nB. blue" for colour in tasks.values()]
    assert list(map(laid_out, load("omnispatial", tmp_path))) == shown
    # The makers' scorer would take the last reply for A, which is right.
    replies = ["The red car is ahead.\n\nAnswer: A", "Answer: b", "Hard to say."]
    result = score("omnispatial", tmp_path, dict(zip(["12_1", "12_1~2", "12_1~3"], replies, strict=True)))
    assert (result["accuracy"], result["unparsed"]) == approx((2 / 3, 1 / 3))
    saved = [{"id": "12_1", "task_type": t, "response": r} for t, r in zip(tasks, replies, strict=True)]
    by_columns = score_file("omnispatial", tmp_path, write(tmp_path / "saved.jsonl", saved[::-1]))
    assert by_columns.summary["categories"] == result["categories"]


def test_spar_averages_tasks_with_three_kinds_of_answer(tmp_path, score):
    choice = "Where is it?\nA. left\nB. right\nYour answer can only include one of options A, B."
    motion = "move_right:0.41,move_down:0,move_forward:1.3,rotate_up:5,rotate_left:33"
    cases = [  # task, question, truth, reply
        ("depth_prediction_oc", "How deep is the desk (blue point)?", "4.0", "3.3"),
        ("depth_prediction_oc", "How deep is the bed (red point)?", "2.0", "2 meters"),
        ("distance_prediction_oo_mv", "How far apart are they?", "1.0", "In image 2, they are 1.32 m apart."),
        ("view_change_infer", "How did it move?", motion, "move_right:0.5, move_forward:1, rotate_left:20"),
        ("position_matching", choice, "A", ""),
        ("obj_spatial_relation_oo", choice, "B", "B"),
    ]
    rows = [
        {"id": id, "task": task, "question": question, "answer": truth, "source": "scannet"}
        | {"img_type": "multi_view", "format_type": "fill", "image": [embedded("red"), embedded("blue")]}
        for id, (task, question, truth, _) in enumerate(cases)
    ]
    write(tmp_path / "data/test-00000-of-00002.parquet", rows[:2])
    write(tmp_path / "data/test-00001-of-00002.parquet", rows[2:])
    assert laid_out(load("spar", tmp_path)[4]) == f"[red][blue]{choice}"
    result = score("spar", tmp_path, [case[-1] for case in cases])
    # Depth (0.7 + 1) / 2; distance 0.4, since 32% is within four of the tolerances;
    # view change (0.7 + 1 + 0.5 + 0 + 0) / 5; an empty reply 0, which the makers count as right; then 1.
    assert result["accuracy"] == approx((0.85 + 0.4 + 0.44 + 0 + 1) / 5)
    assert measure(result, "with view change relative to the truth") == approx((0.85 + 0.4 + 0.5 + 0 + 1) / 5)
    levels = {name: figure["accuracy"] for name, figure in result["breakdowns"]["level"].items()}
    assert levels == approx({"Low": (0.85 + 0.4) / 2, "Middle": 0.22, "High": 1})
    for unread in ("", "It moved to the right.", "move_right:0.41 or move_right:2"):
        assert score("spar", tmp_path, {3: unread})["accuracy"] == 0


def test_erqa_puts_images_at_their_character_offsets(tmp_path, score):
    text = "Is  like ? Choices: A. Yes. B. No. Please answer directly with only the letter."
    row = {"question": text, "question_type": "State Estimation", "answer": "B"}
    row |= {"images": [embedded("red"), embedded("blue")]}
    rows = [
        row | {"question_id": f"ERQA_{n}", "visual_indices": at} for n, at in enumerate([[9, 3], [], [0, 0]])
    ]
    write(tmp_path / "data/test-00000-of-00001.parquet", rows)
    assert list(map(laid_out, load("erqa", tmp_path))) == [
        text.replace("Is  like ?", "Is [blue] like [red]?"),
        *[f"[red][blue]{text}"] * 2,
    ]
    assert score("erqa", tmp_path, {"ERQA_0": "B.", "ERQA_1": "No", "ERQA_2": "A"})["accuracy"] == approx(
        2 / 3
    )


def test_mmstar_gives_both_of_its_means(tmp_path, score):
    questions = [
        "What is shown?\nOptions: A: cat, B: dog, C: fox, D: nan",
        "Hint: Give the letter.\nQuestion: What is shown?\nChoices:\n(A) cat\n(B) dog\n(C) fox",
        "What is shown?\nOptions: A: a cat, or a lynx, B: dog, C:fox, D: owl",
    ]
    rows = [
        {"index": n, "question": question, "answer": "C", "category": "coarse perception"}
        | {"l2_category": "scene" if n else "style", "image": picture("red"), "meta_info": {"source": "x"}}
        for n, question in enumerate(questions)
    ]
    write(tmp_path / "mmstar.parquet", rows)
    assert list(map(laid_out, load("mmstar", tmp_path))) == [f"[red]{question}" for question in questions]
    result = score("mmstar", tmp_path, ["fox", "A", "C"])
    assert (result["accuracy"], measure(result, "mean over subcategories")) == approx(
        (2 / 3, (1 + 1 / 2) / 2)
    )


@pytest.mark.parametrize(
    ("name", "count", "for_scoring"),
    [
        ("vsi", 12, {"test.jsonl", "pruned_ids.txt"}),
        ("site", 4, {"README.md", "rows/clips.json", "rows/stills.json"}),
        ("blink", 4, {f"{task}/val-00000-of-00001.parquet" for task in ("Counting", "Multi-view_Reasoning")}),
        ("embspatial", 4, {"embspatial_bench.json"}),
    ],
)
def test_scoring_fetches_no_media_and_evaluation_fetches_them(
    name, count, for_scoring, tmp_path, monkeypatch
):
    from huggingface_hub.utils import filter_repo_objects

    hub, snapshot = getattr(layouts, name)(tmp_path / "hub"), tmp_path / "cache/snapshot"

    def files(folder):
        return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}

    def snapshot_download(repo_id, *, repo_type, revision, allow_patterns):
        for file in filter_repo_objects(files(hub), allow_patterns=allow_patterns):
            (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hub / file, snapshot / file)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert (len(load(name, None, images=False)), files(snapshot)) == (count, for_scoring)
    assert [bool(item.record.media) for item in load(name, None)] == [True] * count


def test_an_unpacked_archive_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("mvstride.records.cache_folder.REMEMBERED_BYTES", 0)
    monkeypatch.setattr("mvstride.records.cache_folder.SETTLED_SECONDS", 0)
    first = load("vsi", folder := layouts.vsi(tmp_path))
    opened = Path.open

    def open_no_archive(path, *given, **named):
        assert path.suffix != ".zip"
        return opened(path, *given, **named)

    monkeypatch.setattr(Path, "open", open_no_archive)
    assert load("vsi", folder) == first
