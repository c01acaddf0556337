import base64
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvstride.errors import UserError
from mvstride.records import Image, Marker, Message, Video, load_records, read_records, with_system_prompt
from mvstride.records.formats.dialects import RowReader
from mvstride.records.formats.references import MediaResolver

QUESTION, REPLY = "Où est la chaise?", "B. left"
TAGGED = f"<image><image>{QUESTION}"
READER = RowReader(MediaResolver(Path("/root")))
A, B, C = (Image(f"/root/{name}") for name in "abc")


def chat(user, reply=REPLY, keys=("role", "content"), roles=("user", "assistant")):
    return [dict(zip(keys, turn, strict=True)) for turn in zip(roles, (user, reply), strict=True)]


def text(words):
    return {"type": "text", "text": words}


def dialects(paths, contents):
    """One conversation about two images, as each tool writes it."""
    sharegpt = chat(TAGGED, keys=("from", "value"), roles=("human", "gpt"))
    typed = chat([{"type": "image"}, {"type": "image"}, text(QUESTION)], [text(REPLY)])
    encoded = [base64.b64encode(content).decode() for content in contents]
    uris = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b}"}} for b in encoded]
    inline = chat([*({"type": "image", "image": path} for path in paths), text(QUESTION)], [text(REPLY)])
    structs = [{"bytes": content, "path": "elsewhere.png"} for content in contents]
    return {
        "swift.jsonl": {"messages": chat(TAGGED), "images": paths},
        "swift_flat.jsonl": {"query": TAGGED, "response": REPLY, "images": encoded},
        "swift_pairs.jsonl": {"conversation": [{"human": TAGGED, "assistant": REPLY}], "images": paths},
        "swift_null_bytes.parquet": {
            "messages": chat(TAGGED),
            "images": [{"bytes": None, "path": p} for p in paths],
        },
        "llava.json": {"conversations": sharegpt, "image": paths},
        "llava_columns.parquet": {
            "conversations": {"from": ["human", "gpt"], "value": [TAGGED, REPLY]},
            "image": paths,
        },
        "alpaca.json": {"instruction": TAGGED, "input": "", "output": REPLY, "images": paths},
        "factory.json": {"talk": chat(TAGGED, keys=("who", "said"), roles=("me", "it")), "pictures": paths},
        "trl.jsonl": {"messages": typed, "images": paths},
        "trl.parquet": {"messages": typed, "images": structs},
        "trl_inline.jsonl": {"messages": inline},
        "trl_inline.parquet": {"messages": inline},
        "trl_prompt.jsonl": {"prompt": typed[:1], "completion": typed[1:], "images": paths},
        "trl_strings.parquet": {"messages": json.dumps(chat(QUESTION)), "images": contents},
        "openai.jsonl": {"messages": chat([*uris, text(QUESTION)])},
        "openai.parquet": {"messages": chat([*uris, text(QUESTION)], [text(REPLY)])},
        "easyr1.parquet": {"problem": TAGGED, "answer": REPLY, "images": structs},
        "verl.parquet": {"prompt": chat(TAGGED), "images": structs, "reward_model": {"ground_truth": REPLY}},
        "spar.jsonl": {
            "conversations": chat(QUESTION, keys=("from", "value")),
            "image": paths,
            "type": "nav",
        },
    }


@pytest.fixture
def every_dialect(folder):
    paths = ["a.png", "c.jpg"]
    tags = {"role_tag": "who", "content_tag": "said", "user_tag": "me", "assistant_tag": "it"}
    entry = {"file_name": "factory.json", "columns": {"messages": "talk", "images": "pictures"}, "tags": tags}
    folder.text("dataset_info.json", json.dumps({"mine": entry, "hub": {"hf_hub_url": "a/b"}}))
    rows = dialects(paths, [(folder.path / path).read_bytes() for path in paths])
    return {name: load_records(folder.write(name, [row]), purpose="sft")[0] for name, row in rows.items()}


def test_one_conversation_gives_the_same_record_in_every_dialect(every_dialect):
    def shape(record):
        parts = [
            [p if isinstance(p, str) else (p.digest, p.size, p.markers) for p in m.parts]
            for m in record.messages
        ]
        return record.id, [(m.role, m.weight) for m in record.messages], parts

    first = every_dialect["swift.jsonl"]
    assert [m.text for m in first.messages] == [QUESTION, REPLY]
    assert [Path(image.source).name for image in first.media] == ["a.png", "c.jpg"]
    assert {name for name, record in every_dialect.items() if shape(record) != shape(first)} == set()
    assert every_dialect["easyr1.parquet"].solution == every_dialect["verl.parquet"].solution == REPLY


def test_one_conversation_gives_the_same_tokens_and_pixels_in_every_dialect(every_dialect, model_folder):
    from tests.support import load_policy, stock_inputs

    policy = load_policy(model_folder())
    expected = stock_inputs(policy.family, every_dialect["swift.jsonl"].messages)
    for name, record in every_dialect.items():
        tokens = policy.encoder.conversation(record).tokens.tolist()
        assert tokens == expected["input_ids"][0].tolist()[: len(tokens)], name
        assert len(tokens) >= expected["input_ids"].shape[1] - 1, name
        assert stock_inputs(policy.family, record.messages)["pixel_values"].equal(expected["pixel_values"]), (
            name
        )


def test_qwens_own_sample_reads_as_it_is(samples):
    root = samples / "qwen-vl-finetune"
    table = load_records(root / "demo/single_images.json", purpose="sft", image_root=root)
    assert [record.messages[1].text for record in table] == ["Yes", "6", "2014"]
    question, image = table[0].messages[0].parts
    assert (question, image.size) == ("Is the value of Favorable 38 in 2015?\n", (422, 359))


@pytest.mark.parametrize(
    ("row", "parts"),
    [
        ({"messages": chat("x<image>y<image>"), "images": ["a", "/root/b"]}, ("x", A, "y", B)),
        ({"messages": chat("x"), "image": "file:///root/a"}, (A, "x")),
        ({"messages": chat("x"), "image": None, "images": [], "video": ""}, ("x",)),
        ({"messages": chat("<image>x"), "video": "a"}, (Video("/root/a"), "x")),
        ({"messages": chat("<video><image>"), "videos": [["a", "b"]], "images": "c"}, (Video((A, B)), C)),
        ({"messages": chat("<video>"), "video": ["x\\1.jpg"]}, (Video((Image("/root/x/1.jpg"),)),)),
        ({"messages": chat([{"type": "video", "video": ["a", "b"]}])}, (Video((A, B)),)),
        (
            {
                "messages": chat([{"type": "image", "index": 1}, {"type": "image", "index": 0}]),
                "images": ["a", "b"],
            },
            (B, A),
        ),
        (
            {"messages": chat([{"type": "image"}, text("a "), text("<image> tag")]), "images": ["a"]},
            (A, "a <image> tag"),
        ),
        ({"messages": chat([text("x<image>") | {"image": None}]), "images": ["a"]}, ("x", A)),
        ({"messages": chat("<|im_end|>", "<image>")}, ("<|im_end|>",)),
        ({"instruction": "x", "input": "y", "output": 3}, ("x\ny",)),
    ],
)
def test_media_land_where_the_row_puts_them(row, parts):
    assert READER.record(row, 0).messages[0].parts == parts


def test_a_later_turn_takes_the_next_image_and_weights_are_kept():
    turns = chat("<image>1", "x") + chat("<image>2", "y") + chat("3", "z")
    turns[1]["loss"], turns[3]["loss_scale"] = False, 2
    record = READER.record({"id": 7, "messages": turns, "images": ["a", "b"], "hint": "h", "solution": 3}, 0)
    assert [m.parts for m in record.messages[::2]] == [(A, "1"), (B, "2"), ("3",)]
    assert [m.weight for m in record.messages[1::2]] == [0, 2, 1]
    assert (record.id, record.solution, record.columns) == ("7", "3", {"hint": "h"})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": chat("<image><image>"), "images": ["a"]}, r"2 <image> placeholder\(s\) but 1"),
        ({"messages": chat("<image>"), "images": ["a", "b"]}, r"1 <image> placeholder\(s\) but 2"),
        ({"messages": chat([{"type": "image"}])}, "placeholder"),
        ({"messages": chat([{"type": "image", "image": "a"}]), "images": ["b"]}, "different ones"),
        ({"messages": chat("x"), "images": ["a"] * 513}, "limit of 512"),
        ({"messages": chat("x") * 1001}, "limit of 2,000"),
        ({"messages": chat("x" * 2_000_001)}, "limit of 2,000,000 characters"),
        ({"messages": chat("x"), "image": "a", "point_list": [[[1, 2]] * 1001]}, "limit of 1,000"),
        ({"messages": chat("x"), "audios": ["a.wav"], "images": ["a"]}, "'audios' holds media"),
        ({"messages": chat("x"), "images": [None]}, "must be a path"),
        ({"messages": chat("x", roles=("user", "tool"))}, "role 'tool'"),
        ({"messages": chat("x", roles=("user", "system"))}, "system turn after the start"),
        ({"messages": chat("x", [{"type": "image", "image": "a"}])}, "in its assistant turn"),
        ({"messages": chat("x", None)}, "must be text"),
        ({"messages": []}, "no user turn"),
        ({"prompt": "x", "chosen": "y", "rejected": "z"}, "preference data"),
        ({"prompt": "x", "completion": "y", "label": False}, "preference data"),
        ({"caption": "x"}, "no conversation.*caption"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(row, cause):
    with pytest.raises(UserError, match=cause):
        READER.record(row, 0)


def test_a_records_own_system_turn_and_the_prompt_are_both_kept_once():
    record = READER.record({"system": "Be brief.", "messages": chat("x")}, 0)
    both = with_system_prompt(record, "Think first.")
    assert both.messages == (Message("system", ("Be brief.\n\nThink first.",)), *record.messages[1:])
    assert with_system_prompt(both, "Think first.\n") == both
    assert with_system_prompt(record, "") == record


@pytest.mark.parametrize(
    "objects",
    [
        {"bbox": [[8, 12, 40, 48], [20, 10]], "image_id": [0, 1]},
        {"bbox": [[0.1, 0.25, 0.5, 1], [0.5, 0.5]], "bbox_type": "norm1"},
    ],
)
def test_swift_objects_become_names_and_boxes_in_thousandths(folder, objects):
    folder.picture("b.png", 0, (40, 20))
    row = folder.row("q", ["a.png", "b.png"], "Find <ref-object>", "<bbox> and <bbox>")
    (record,) = read_records(folder.write("a.jsonl", [row | {"objects": objects | {"ref": ["the <bbox>"]}}]))
    assert [m.text for m in record.messages] == ["Find the <bbox>", "[100, 250, 500, 1000] and [500, 500]"]


@pytest.mark.parametrize(
    ("objects", "cause"),
    [({"bbox": []}, "1 <bbox> but 'objects' lists 0"), ({"bbox": [[500, 500]]}, "outside")],
)
def test_swift_objects_that_do_not_fit_are_refused(folder, objects, cause):
    with pytest.raises(UserError, match=rf"a.jsonl:1 \(id 'q'\).*{cause}"):
        list(read_records(folder.write("a.jsonl", [folder.row(reply="<bbox>", objects=objects)])))


POINTS = {
    "red_point": [[1, 2]],
    "blue_point": [[3, 4]],
    "green_point": [[5, 6]],
    "point_img_idx": [[2, 0, 1]],
}
BOXES = {f"{colour}_bbox": [[1, 2, 3, 4]] for colour in ("red", "blue", "green")} | {
    "bbox_img_idx": [[2, 0, 1]]
}


@pytest.mark.parametrize(
    ("task", "colours", "numbers"),
    [
        ("depth_prediction_oo_mv", [["blue"], ["green"], ["red"]], 2),
        ("distance_infer_center_oo_mv", [["green"], ["blue"], ["red"]], 2),
        ("spatial_imagination_oc_mv", [["blue"], ["red"], ["green"]], 4),
        ("position_matching", [["red"], [], []], 4),
        ("appearance_order", [[], [], []], 0),
    ],
)
def test_spar_markers_go_to_the_image_that_their_task_means(task, colours, numbers):
    row, fields = {"messages": chat("x"), "image": ["a", "b", "c"]}, {"type": task, **POINTS, **BOXES}
    images = READER.record(row | fields, 0).media
    assert [[marker.colour for marker in image.markers] for image in images] == colours
    assert all(len(marker.coordinates) == numbers for image in images for marker in image.markers)
    assert READER.record(row | {"spar_info": json.dumps(fields)}, 0).media == images


def test_spar_lists_are_labelled_and_a_marker_needs_its_image():
    row = {"messages": chat("x"), "image": ["a", "b"], "type": "distance_infer_center_oo_video"}
    row |= {"point_list": [[[1, 2], [3, 4]]]}
    first, second = READER.record(row | {"point_img_idx": [[1, 0]]}, 0).media
    assert (first.markers, second.markers) == (
        (Marker((3, 4), "red", "object0"),),
        (Marker((1, 2), "red", "objectA"),),
    )
    with pytest.raises(UserError, match="gives the image of 0 of its 2 markers"):
        READER.record(row, 0)


TEXTS = st.text(min_size=1, max_size=12).filter(
    lambda words: "<image>" not in words and "<video>" not in words
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.tuples(st.lists(st.tuples(st.sampled_from([A, B, C]), TEXTS), min_size=1, max_size=3), TEXTS),
        min_size=1,
        max_size=3,
    )
)
def test_any_conversation_is_the_same_with_placeholders_and_typed_parts(exchanges):
    tagged, typed, expected = [], [], []
    for asked, reply in exchanges:
        tagged += chat("".join(f"<image>{words}" for _, words in asked), reply)
        typed += chat(
            [p for image, words in asked for p in ({"image": image.source}, text(words))], [text(reply)]
        )
        expected += [Message("user", sum(asked, ())), Message("assistant", (reply,))]
    images = [image.source for asked, _ in exchanges for image, _ in asked]
    assert READER.record({"messages": tagged, "images": images}, 0).messages == tuple(expected)
    assert READER.record({"messages": typed}, 0).messages == tuple(expected)


JUNK = st.recursive(
    st.sampled_from(
        [None, True, -1, 0, 2.5, float("nan"), 10**400, "", "a", "<image>", "<bbox>", "[", "data:,=é", "user"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "bytes", "role", "url"]), inner, max_size=2)
    ),
    max_leaves=3,
)
VALID = [
    *dialects(["a", "b"], [b"a", b"b"]).values(),
    {
        "messages": chat("<video>"),
        "videos": [["a"]],
        "image": ["a", "b", "c"],
        "type": "x",
        **POINTS,
        **BOXES,
    },
    {"query": "<bbox>", "history": [["a", "b"]], "system": "s", "meta": {"level": 1}, "images": ["a"]}
    | {"objects": {"bbox": [[0, 1]], "ref": [], "bbox_type": "norm1", "image_id": [0]}, "spar_info": "{}"},
]


def damaged(value, draw):
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 3)) == 0:
        return draw(JUNK)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = damaged(value[key], draw)
    return copy


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.sampled_from(VALID), st.data())
def test_a_damaged_row_is_a_record_or_a_plain_error(row, data):
    key = data.draw(st.sampled_from(list(row)))
    try:
        record = READER.record(row | {key: damaged(row[key], data.draw)}, 0)
    except UserError:
        return
    assert any(message.role == "user" for message in record.messages)
    assert all(isinstance(part, str | Image | Video) for message in record.messages for part in message.parts)
