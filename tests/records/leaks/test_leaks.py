import io
import shutil

import av
import numpy as np
import PIL.Image
import pytest
from PIL import ImageDraw

from mvstride.errors import UserError
from mvstride.records import load_records, refuse_leaks
from mvstride.records.leaks import picture_matching
from mvstride.records.leaks.picture_matching import MAX_HASH_DISTANCE, near_hashes
from mvstride.scenes.rooms import RoomSettings, build_rooms


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """Two views each of 24 rooms, as small and plain as the demo's."""
    out = tmp_path_factory.mktemp("rooms")
    build_rooms(
        out,
        24,
        5,
        RoomSettings(palette="category", width=96, height=96, views=2, draft=True, maps=False),
        workers=1,
    )
    return sorted(out.glob("*/*.png"))


def load(path, **options):
    return load_records(path, purpose="sft", **options)


def check(folder, train, held_out):
    tests = load_records(folder.write("held.jsonl", held_out), purpose="eval")
    refuse_leaks(load(folder.write("train.jsonl", train)), tests)


def generated(folder, scene, image="a.png", source="rooms", **meta):
    return folder.row(
        scene, [image], meta={"level": 3, "group": "g", "scene": scene, "source": source, **meta}
    )


def saved(folder, picture, name, **options):
    picture.save(folder.path / name, **options)
    return folder.row(name, [name])


@pytest.mark.parametrize(
    ("suffix", "side", "options"),
    [
        (".png", 96, {"compress_level": 1}),
        (".jpg", 96, {"quality": 50}),
        (".webp", 96, {}),
        (".jpg", 300, {}),
    ],
)
def test_every_copy_in_another_encoding_is_found_and_no_other_room(folder, views, suffix, side, options):
    train = [
        saved(folder, PIL.Image.open(view).resize((side, side)), f"{number}{suffix}", **options)
        for number, view in enumerate(views)
    ]
    folder.write("held.jsonl", [folder.row(number, [str(view)]) for number, view in enumerate(views[:24])])
    folder.write("train.jsonl", train)
    table = load(folder.mixture({"path": "train.jsonl", "exclude_overlap_with": "held.jsonl"}))
    assert [record.id for record in table] == [row["id"] for row in train[24:]]
    assert table.shards[0].excluded == 24
    assert table.where(0).endswith("train.jsonl:25")
    assert table.fingerprint == load(folder.write("clean.jsonl", train[24:])).fingerprint


def test_a_refusal_names_the_training_record_and_the_test_that_it_shows(folder, views):
    saved(folder, PIL.Image.open(views[0]), "copy.jpg")
    train = [folder.row("text", []), folder.row("other"), folder.row("pair", ["a.png", "copy.jpg"])]
    held_out = [folder.row("first", ["b.png"]), folder.row("second", ["c.jpg", str(views[0])])]
    with pytest.raises(
        UserError, match=r"(?s)^1 training.*an image.*jsonl:3 \(id 'pair'\), like its 'second'"
    ):
        check(folder, train, held_out)


def test_a_picture_with_the_benchmarks_boxes_drawn_on_it_is_still_that_picture(folder, views):
    picture = PIL.Image.open(views[3]).resize((640, 480))
    plain = saved(folder, picture, "plain.jpg")
    ImageDraw.Draw(picture).rectangle((100, 120, 300, 330), outline="red", width=2)
    with pytest.raises(UserError, match="an image"):
        check(folder, [plain], [saved(folder, picture, "boxed.png")])


def test_plain_pictures_that_hash_alike_but_differ_are_not_copies(folder):
    def drawing(name, ground, fill=None, dot=None):
        picture = PIL.Image.new("RGB", (96, 96), ground)
        ImageDraw.Draw(picture).ellipse((10, 25, 60, 70), fill or ground)
        if dot:
            ImageDraw.Draw(picture).ellipse((*dot, dot[0] + 6, dot[1] + 6), "black")
        return saved(folder, picture, f"{name}.png")

    train = [drawing(1, "#808080"), drawing(2, "white", "red"), drawing(3, "white", "blue", (80, 8))]
    held_out = [drawing(4, "#818181"), drawing(5, "white", "green"), drawing(6, "white", "blue", (80, 80))]
    check(folder, train, held_out)


def test_a_video_encoded_again_is_found_but_not_one_that_only_opens_alike(folder, views):
    def video(name, frames, codec):
        with av.open(str(folder.path / name), "w") as container:
            stream = container.add_stream(codec, rate=2, width=96, height=96, pix_fmt="yuv420p")
            for view in frames:
                container.mux(stream.encode(av.VideoFrame.from_image(PIL.Image.open(view))))
            container.mux(stream.encode())
        return folder.row(name, [], "<video>Where?", videos=[name])

    held_out = [video("test.mp4", views[:4], "mpeg4")]
    check(folder, [video("other.mp4", [views[0], *views[10:13]], "mpeg4")], held_out)
    with pytest.raises(UserError, match="an image or a video"):
        check(folder, [video("again.mkv", views[:4], "ffv1")], held_out)


def test_an_embedded_picture_is_compared_too_and_each_is_hashed_once(folder, views, monkeypatch):
    PIL.Image.open(views[7]).save(encoded := io.BytesIO(), "JPEG")
    train = load(folder.write("train.parquet", [folder.row(images=[encoded.getvalue()])]))
    held_out = [folder.row(images=[str(views[7])])]
    for name in ("first.jsonl", "second.jsonl"):
        with pytest.raises(UserError, match="an image"):
            refuse_leaks(train, load_records(folder.write(name, held_out), purpose="eval"))
        monkeypatch.setattr(picture_matching, "perceptual_hash", None)


def test_the_search_finds_exactly_the_pairs_that_comparing_all_would():
    rng = np.random.default_rng(0)
    few = rng.integers(1, 2**64, 300, np.uint64)
    masks = [sum(1 << int(bit) for bit in rng.permutation(64)[: n % 12]) for n in range(3000)]
    many = rng.choice(few, 3000) ^ np.array(masks, np.uint64)
    expected = np.argwhere(np.bitwise_count(many[:, None] ^ few) <= MAX_HASH_DISTANCE).tolist()
    assert len(expected) == 2000
    assert [[row, other] for row, others in near_hashes(many, few) for other in others] == expected


@pytest.mark.parametrize(
    ("trained", "tested", "leaks"),
    [
        (("s1", "rooms"), ("s2", "rooms"), False),
        (("s1", "rooms"), ("s1", "scans"), False),
        (("s1", "rooms"), ("s1", ""), True),
        (("s1", ""), ("s1", "rooms"), True),
        (("scene0011_00", "spar"), ("scene0011_01", "scannet"), True),
        (("scene0011_00", "spar"), ("scene0012_00", "spar"), False),
        (("visit-7@41000001", "arkitscenes"), ("visit-7@41000002", "arkitscenes"), True),
        (("visit-7@41000001", "arkitscenes"), ("visit-8@41000002", "arkitscenes"), False),
        (("41000001", "vsi"), ("visit-7@41000001", "arkitscenes"), True),
        (("flat@monday", "colmap"), ("flat", "colmap"), True),
        (("7b6477cb95", "spar"), ("7b6477cb95", "scannetpp"), True),
    ],
)
def test_scenes_are_compared_by_room(folder, trained, tested, leaks):
    train, held_out = (
        [folder.row(images=[image], meta={"scene": scene, "source": source})]
        for image, (scene, source) in (("a.png", trained), ("b.png", tested))
    )
    if leaks:
        with pytest.raises(UserError, match="show a scene"):
            check(folder, train, held_out)
    else:
        check(folder, train, held_out)


def test_a_scannet_room_counts_in_the_path_of_any_picture(folder):
    shutil.copy(folder.path / "b.png", folder.path / "scannet-scene0011_01-40.png")
    train = [folder.row(images=["a.png", "scannet-scene0011_01-40.png"], meta={"scene": "mine"})]
    with pytest.raises(UserError, match="show a scene"):
        check(folder, train, [folder.row(images=["c.jpg"], scene_name="scene0011_00")])


def test_a_benchmarks_arkitscenes_video_rules_out_the_other_videos_of_its_visit(folder):
    (folder.path / "arkitscenes").mkdir()
    shutil.copy(folder.path / "b.png", folder.path / "arkitscenes" / "41000001.png")
    names = ["visit-7@41000001", "visit-7@41000002", "visit-8@41000003"]
    train = [generated(folder, name, source="arkitscenes") for name in names]
    with pytest.raises(UserError, match=r"\b2 .*show a scene"):
        check(folder, train, [folder.row(images=["arkitscenes/41000001.png"])])


def test_questions_without_pictures_are_compared_by_their_text(folder):
    held_out = [folder.row("sum", [], "What is 2 + 3?"), folder.row("seen", ["b.png"], "Where?")]
    check(folder, [folder.row("a", [], "What is 2 - 3?"), folder.row("b", ["a.png"], "Where?")], held_out)
    with pytest.raises(UserError, match=r"(?s)ask a question.*like its 'sum'"):
        check(folder, [folder.row("a", [], "what is  2 + 3?\n", "Five.")], held_out)


def test_generated_test_data_is_never_training_data(folder, views):
    test = folder.write(
        "test.jsonl", [generated(folder, "s1", str(views[0])), generated(folder, "s9", "gone.png")]
    )
    stage1 = folder.write("stage1.jsonl", [generated(folder, "s2")])
    assert len(load(stage1)) == 1
    folder.write("mine.jsonl", [saved(folder, PIL.Image.open(views[0]), "copy.jpg")])
    for path in (
        test,
        folder.write("merged.jsonl", [generated(folder, "s2"), generated(folder, "s9")]),
        folder.write("renamed.jsonl", [generated(folder, "s3", str(views[0]))]),
        folder.mixture({"path": "stage1.jsonl"}, {"path": "mine.jsonl"}),
        folder.write("elsewhere/copy.jsonl", [generated(folder, "s3", "../a.png", split="test")]),
        folder.write("elsewhere/column.jsonl", [folder.row(images=["../a.png"], split="test")]),
    ):
        with pytest.raises(UserError, match="test data must stay out of training"):
            load(path, skip_bad=True)


def test_only_the_source_that_names_a_test_file_loses_records(folder):
    folder.write("held.jsonl", [folder.row(images=["b.png"])])
    folder.write("rows.jsonl", [folder.row("a"), folder.row("b", ["b.png"])])
    excluding = {"path": "rows.jsonl", "exclude_overlap_with": ["held.jsonl"]}
    assert [record.id for record in load(folder.mixture(excluding, {"path": "rows.jsonl"}))] == [
        "a",
        "a",
        "b",
    ]
    with pytest.raises(UserError, match="none is left"):
        load(folder.mixture(excluding | {"path": "held.jsonl"}))
    folder.write("held.jsonl", [folder.row(images=["b.png"]), folder.row(images=["gone.png"])])
    with pytest.raises(UserError, match=r"held.jsonl has bad records"):
        load(folder.mixture(excluding))
