"""Whatever in a row is meant for the model is used, or refused with the line that mends it."""

import re
from pathlib import Path

import pytest
import yaml

from mvstride.errors import UserError
from mvstride.records import load_records, read_records, read_rows
from mvstride.records.summary import source_lines

QA = {"question": "Where?", "answer": "left"}
LETTERED = {"question": "Where?", "image": "a.png", "answer": "B"}
LISTED = "Where?\nA. left\nB. right"
CHAIN = "The lamp is nearer than the door, so the sofa must be on the left."


def load(folder, *rows, name="rows.jsonl", purpose="sft", **source):
    folder.write(name, rows)
    return load_records(folder.mixture({"path": name, **source}), purpose=purpose)


def shown(record):
    return [Path(item.source).name for item in record.media]


def advice(folder, row):
    """The `columns` lines of a row's refusal."""
    with pytest.raises(UserError) as refusal:
        load(folder, row)
    return [yaml.safe_load(line) for line in re.findall(r"`(columns: .*?)`", str(refusal.value))]


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"path": "./a.png", "data_type": "image", "options": []}, ["a.png"]),
        ({"file_name": "a.png"}, ["a.png"]),
        ({"Bild": ["b.png", "a.png"]}, ["b.png", "a.png"]),
        ({"image2": "b.png", "image": "a.png"}, ["a.png", "b.png"]),
        ({"view_10": "c.jpg", "view_2": "b.png", "view_1": "a.png"}, ["a.png", "b.png", "c.jpg"]),
        ({"img_b": "b.png", "img_a": "a.png"}, ["a.png", "b.png"]),
        ({"image_1_path": "a.png", "image_2_path": "b.png", "image_3_path": None}, ["a.png", "b.png"]),
        ({"Image": "['a.png', 'b.png']"}, ["a.png", "b.png"]),
        ({"images": "['a.png' 'b.png']"}, ["a.png", "b.png"]),
        ({"image": "./a.png", "file_name": "a.png", "id": "b.png"}, ["a.png"]),
        ({"image": "a.png", "extra_info": {"file": "a.png"}, "prompt": "Where? Be brief."}, ["a.png"]),
        ({"name": "a.png", "where": "./././a.png"}, ["a.png"]),
        ({"note": "See the picture.", "version": "1.0"}, []),
    ],
)
def test_pictures_are_known_by_their_values(folder, columns, names):
    assert shown(load(folder, QA | columns)[0]) == names


def test_embedded_pictures_are_read_from_any_column_and_may_have_a_name(folder):
    picture = (folder.path / "a.png").read_bytes()
    (record,) = load(folder, QA | {"photo": picture, "original": "COCO_1.jpg"}, name="a.parquet")
    assert ([image.source for image in record.media], record.columns) == (
        [picture],
        {"answer": "left", "original": "COCO_1.jpg"},
    )


@pytest.mark.parametrize(
    ("columns", "rest"),
    [({"before": "a.png", "after": "b.png"}, 1), ({"image": "a.png", "mask": "b.png"}, 1)],
)
def test_pictures_of_unknown_order_or_purpose_are_refused_with_both_remedies(folder, columns, rest):
    use, ignore = advice(folder, QA | columns)
    assert shown(load(folder, QA | columns, **use)[0]) == ["a.png", "b.png"]
    (record,) = load(folder, QA | columns, **ignore)
    assert (shown(record), list(record.columns.values())[-rest:]) == (["a.png"], ["b.png"])


@pytest.mark.parametrize("column", ["image", "path", "Image"])
def test_a_blank_cell_beside_filled_ones_is_refused(folder, column):
    blank, filled = QA | {column: ""}, QA | {column: "a.png"}
    with pytest.raises(UserError, match=rf"rows.jsonl:1 .*'{column}' is blank, while line 2 has a picture"):
        load(folder, blank, filled)
    assert list(map(shown, load(folder, QA | {column: None}, QA | {column: "[]"}, filled))) == [
        [],
        [],
        ["a.png"],
    ]
    assert list(map(shown, load(folder, blank, blank))) == [[], []]


def test_a_blank_second_view_is_refused_and_a_blank_video_is_not(folder):
    pair = QA | {"image": "a.png", "image2": "b.png", "video": ""}
    with pytest.raises(UserError, match=r"1 bad record.*\n.*'image2' is blank"):
        load(folder, pair, pair | {"image2": ""})
    assert len(load(folder, pair, QA | {"image": "", "video": ["a.png", "b.png"]})) == 2


@pytest.mark.parametrize(
    "columns",
    [
        {"options": ["left", "right"]},
        {"options": ["A. left", "B. right"]},
        {"options": {"A": "left", "B": "right", "C": None}},
        {"options": '["left", "right"]'},
        {"choices": "A. left\nB. right"},
        {"choices": {"label": ["A", "B"], "text": ["left", "right"]}},
        {"candidates": ["left", "right"]},
        {"Auswahl": "(A) left (B) right"},
        {"Auswahl": {"a": "left", "b": "right"}, "tags": ["indoor", "sofa"]},
        {"option_b": "right", "option_a": "left", "option_c": ""},
        {"Option A": "left", "Option B": "right"},
        {"choice0": "left", "choice1": "right"},
        {"opa": "left", "opb": "right"},
        {"A": "left", "B": "right", "C": "nan", "K": "camera"},
        {"meta": {"options": ["left", "right"]}},
    ],
)
def test_options_join_the_question_once(folder, columns):
    asked, listing = load(folder, LETTERED | columns, LETTERED | columns | {"question": LISTED})
    assert asked.messages == listing.messages
    assert (asked.messages[0].text, asked.meta["options"]) == (LISTED, ["left", "right"])


def test_options_join_the_last_question_of_a_conversation(folder):
    row = folder.row(reply=None, options=["left", "right"], solution="B")
    row["messages"][:0] = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    (record,) = load(folder, row, reply_with_solution=True)
    assert [turn.text for turn in record.messages] == ["Hello", "Hi", LISTED, "B. right"]


def test_options_that_a_question_words_itself_need_letters_only_for_a_lettered_answer(folder):
    row = {"question": "Is it left or right?", "options": ["left", "right"]}
    worded, lettered = load(folder, row | {"answer": "right"}, row | {"answer": "B"})
    assert worded.messages[0].text == "Is it left or right?"
    assert lettered.messages[0].text == "Is it left or right?\nA. left\nB. right"


@pytest.mark.parametrize("columns", [{"sides": ["left", "right"]}, {"ending0": "left", "ending1": "right"}])
def test_what_only_may_be_options_is_refused_for_an_unexplained_letter(folder, columns):
    use, _ = advice(folder, LETTERED | columns)
    assert load(folder, LETTERED | columns, **use)[0].messages[0].text == LISTED
    unasked = load(folder, QA | columns, LETTERED | columns | {"question": "Point A or B?"})
    assert [record.messages[0].text for record in unasked] == ["Where?", "Point A or B?"]


def test_shuffled_options_put_the_answer_in_any_place(folder):
    rows = [QA | {"options": ["left", "right"]}] * 200
    firsts = [record.meta["options"][0] for record in load(folder, *rows, shuffle_options=True)]
    assert 75 < firsts.count("left") < 125


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"options": ["left", "right"], "answer": 1}, "solution '1' is neither the letter nor the text"),
        ({"options": ["left", "right"], "answer": "C"}, "solution 'C' is neither"),
        ({"options": "left|right"}, "cannot be split into options"),
        ({"A": "left", "B": "", "C": "right"}, "option B is blank"),
        ({"A": "left", "B": "up", "C": None, "D": "right"}, "option C is blank"),
        ({"sound": "a.wav"}, "'sound' holds media that the model cannot hear"),
        ({"image": None, "extra": {"info": {"file": "a.png"}}}, "'extra' holds media"),
        ({"tools": [{"type": "function", "function": {"name": "zoom"}}]}, "'tools' describes tools"),
        ({"apis": '[{"name": "zoom", "parameters": {}}]'}, "'apis' describes tools"),
        ({"image": None, "video_id": "x7Hq"}, "'video_id' points to media, but the row shows none"),
        ({"views": {"left": "b.png"}}, "'views' holds media that the model would not see"),
        ({"instruction": "Be brief."}, "'question' is a second question.*{system: instruction}"),
        ({"question": " "}, "its question is blank"),
        ({"max_pixels": 1000}, "'max_pixels' sets a size"),
        ({"image": None, "video": ["a.png"], "video_start": 1}, "does not apply to a list of frames"),
        ({"image": None, "video": "a.mp4", "sample_fps": 1}, "does not apply to a video file"),
        ({"image": None, "video": "a.mp4", "video_end": "0:04"}, "video_end must be a positive number"),
        ({"image": None, "video": "a.mp4", "start_time": 1}, "columns: {video_start: start_time}"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(folder, columns, cause):
    with pytest.raises(UserError, match=cause):
        list(read_records(folder.write("a.jsonl", [LETTERED | columns])))


def test_keys_of_turns_and_parts_are_looked_at_too(folder):
    in_turn, in_part = folder.row(images=[]), folder.row(images=[])
    in_turn["messages"][0]["images"] = ["a.png"]
    in_part["messages"][0]["content"] = [{"type": "image", "image": "a.png", "max_pixels": 99}, "Where?"]
    assert advice(folder, in_turn) == [{"columns": {"ignore": "images"}}]
    (ignore,) = advice(folder, in_part)
    assert shown(load(folder, in_part, **ignore)[0]) == ["a.png"]


def test_a_turns_reasoning_is_learned_in_a_think_block(folder):
    row = folder.row()
    row["messages"][1]["reasoning_content"] = "The lamp is nearer."
    assert load(folder, row)[0].messages[1].text == "<think>The lamp is nearer.</think>Left."


@pytest.mark.parametrize(
    "columns", [{"notes": CHAIN}, {"process": f"<think>{CHAIN}</think>"}, {"solution": CHAIN}]
)
def test_a_chain_in_a_column_is_refused_until_it_is_named(folder, columns):
    use, ignore = advice(folder, QA | columns)
    assert load(folder, QA | columns, **use)[0].messages[1].text == f"<think>{CHAIN}</think>left"
    assert load(folder, QA | columns, **ignore)[0].messages[1].text == "left"


def test_a_solution_made_the_reply_gets_the_rows_reasoning(folder):
    (record,) = load(folder, folder.row(reply=None, solution="3", reasoning=CHAIN), reply_with_solution=True)
    assert record.messages[1].text == f"<think>{CHAIN}</think>3"


def test_a_rows_weight_is_refused_until_it_is_named_and_grpo_passes_it_on(folder):
    row = QA | {"weight": 0.1}
    use, ignore = advice(folder, row)
    assert [load(folder, row, **line)[0].messages[1].weight for line in (use, ignore)] == [0.1, 1]
    assert load(folder, row | {"rationale": CHAIN}, purpose="grpo")[0].columns["weight"] == 0.1


def test_a_tables_header_may_spell_a_setting_in_words(folder):
    (record,) = load_records(
        folder.text("a.csv", "Question,Answer,Loss Scale\nWhere?,left,0.5"), purpose="sft"
    )
    assert record.messages[1].weight == 0.5


def test_parts_may_hold_their_content_under_value(folder):
    asked = [{"type": "image", "value": "a.png"}, {"type": "text", "value": "What is left of north?"}]
    turns = [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": [{"type": "text", "value": "West."}]},
    ]
    (record,) = load(folder, {"messages": turns})
    assert (shown(record), [turn.text for turn in record.messages]) == (
        ["a.png"],
        ["What is left of north?", "West."],
    )


def test_the_summary_counts_images_and_names_what_is_not_read(folder):
    rows = [LETTERED | {"options": ["x", "y"], "hint": "Look.", "depth": "b.png"}]
    rows += [folder.row(images=["a.png", "b.png"], depth="b.png")]
    rows[1]["messages"][0]["name"] = "Ada"
    assert list(source_lines(load(folder, *rows, columns={"ignore": "depth"}))) == [
        "  2 from rows.jsonl",
        "    a record has 1.5 images (1 to 2) and 0 tokens",
        "    columns that the model does not see: depth, hint (in 1), name (in 1)",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,image,question,answer\n007,a.png,"Où, then?\nSay.",NA\n'),
        (
            "a.csv",
            "\ufeffsep=;\r\nMy questions;;;\r\n\r\n"
            'ID;Image;Question;Answer\r\n007;a.png;"Où, then?\r\nSay.";NA\r\n;;;\r\n',
        ),
        ("a.CSV", ',id, image, question, answer\n0,007, a.png, "Où, then?\nSay.", NA '),
        ("a.tsv", 'id\timage\tquestion\tanswer\n007\ta.png\t"Où, then?\nSay."\tNA\t\n'),
    ],
)
def test_a_table_as_people_save_it_reads_like_json(folder, name, text):
    (record,) = load_records(folder.text(name, text), purpose="sft")
    assert (record.id, shown(record)) == ("007", ["a.png"])
    assert [turn.text for turn in record.messages] == ["Où, then?\nSay.", "NA"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('question,answer\n"a\nb",1\nWhere, then?,2\n', "a.csv:4: it has 3 cells under 2 columns"),
        ('question,answer\nx,1\n"Where?,2\nx,3\n', "a.csv:3: its quotes do not pair up"),
        ("question,answer,answer\nx,1,2\n", "two columns are called 'answer'"),
        ("question\nx\n", "must begin with its columns' names"),
        ("question,answer\nOù?,1\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(folder, text, cause):
    with pytest.raises(UserError, match=cause):
        list(read_rows(folder.text("a.csv", text)))


def test_a_generated_record_refuses_another_picture(folder):
    digest = load(folder, folder.row())[0].media[0].digest[:16]
    row = folder.row(meta={"image_digests": [digest]})
    assert len(load(folder, row)) == 1
    folder.picture("a.png", 9)
    with pytest.raises(UserError, match=r"a\.png is not the picture that this record was generated from"):
        load(folder, row)
