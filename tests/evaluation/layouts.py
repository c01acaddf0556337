"""Small copies of benchmarks, each in its maker's layout. A writer returns the copy's folder."""

import shutil

from tests.evaluation.support import clip, encoded, picture, write


def embedded(colour="white"):
    return {"bytes": picture(colour), "path": None}


def zipped(folder, name, inside):
    shutil.make_archive(folder / name, "zip", folder, inside)
    shutil.rmtree(folder / inside)


VSI = [  # type, truth, question
    ("object_counting", "4", "How many chair(s) are in this room?"),
    ("object_counting", "5", "How many table(s) are in this room?"),
    ("object_abs_distance", "2.0", "What is the distance between the sofa and the stove (in meters)?"),
    ("object_size_estimation", "80", "What is the length of the table, measured in centimeters?"),
    ("room_size_estimation", "20.0", "What is the size of this room (in square meters)?"),
    ("object_rel_distance", "A", "Which is closest?"),
    ("object_rel_direction_easy", "A", "Is the lamp left or right?"),
    ("object_rel_direction_easy", "B", "Is the bed left or right?"),
    ("object_rel_direction_medium", "A", "Is the door left or right?"),
    ("object_rel_direction_hard", "A", "Is the sink left or right?"),
    ("route_planning", "B", "Which turn?"),
    ("obj_appearance_order", "B", "Which comes first?"),
]


def vsi(folder):
    """Ids are twice the row's number. The debiased subset leaves out rows 1 and 7."""
    rows = [
        {
            "id": 2 * number,
            "dataset": "scannet",
            "scene_name": f"scene000{number % 2}_00",
            "question_type": kind,
            "question": question,
            "ground_truth": truth,
            "options": ["A. left", "B. right"] if truth in "AB" else None,
        }
        for number, (kind, truth, question) in enumerate(VSI)
    ]
    write(folder / "test.jsonl", rows)
    write(folder / "pruned_ids.txt", b"2\n14")
    for number in range(2):
        clip(folder / f"scannet/scene000{number}_00.mp4", 40 - 30 * number)
    zipped(folder, "scannet", "scannet")
    return folder


def site(folder):
    """Its card names the files of rows. There are 2, 4, 4 and 3 options, and the last row has a video."""
    shared = {"category": "counting & existence", "dataset": "SPEC", "answer": "A", "visual": ["x/red.png"]}
    images = [
        {"question": "Which is red?", "options": ["<image>"] * 2, "visual": ["x/red.png", "x/blue.png"]},
        {"question": "How many?", "options": list("1234")},
        {"question": "How many are in <image>?", "options": list("1234")},
    ]
    video = {"question": "Which way?", "options": ["left", "right", "up"], "visual": ["y/1.mp4"]}
    write(folder / "rows/stills.json", [shared | row for row in images])
    write(folder / "rows/clips.json", [shared | video | {"category": "movement prediction & navigation"}])
    card = """---
configs:
- {config_name: video_test, data_files: rows/clips.json}
- {config_name: image_test, data_files: [{split: test, path: rows/stills.json}]}
---
"""
    write(folder / "README.md", card.encode())
    for colour in ("red", "blue"):
        write(folder / f"x/{colour}.png", picture(colour))
    clip(folder / "y/1.mp4", 4)
    zipped(folder, "data_chunked_00", "x")
    zipped(folder, "data_chunked_01", "y")
    return folder


def blink(folder):
    """Three questions of one task, and one of another."""
    for task, count in (("Counting", 3), ("Multi-view_Reasoning", 1)):
        for split, answer in (("val", "(B)"), ("test", "hidden")):
            row = {"sub_task": task, "question": "How many?", "choices": ["1", "2"], "answer": answer}
            row |= {
                "prompt": "How many?\nSelect from the following choices.\n(A) 1\n(B) 2",
                "explanation": "",
            }
            row |= {"image_1": embedded("red"), "image_2": embedded("blue"), "image_3": None, "image_4": None}
            rows = [row | {"idx": f"{split}_{task}_{number + 1}"} for number in range(count)]
            write(folder / task / f"{split}-00000-of-00001.parquet", rows)
    return folder


def embspatial(folder):
    row = {"data_source": "mp3d", "question": "Which is nearest?", "image": encoded("green"), "objects": []}
    row |= {"answer_options": ["bed", "sink", "door", "lamp"]}
    rows = [
        row | {"question_id": f"mp3d_{number}", "relation": "close" if number else "far", "answer": number}
        for number in range(4)
    ]
    write(folder / "embspatial_bench.json", rows)
    write(folder / "embspatial_sft.json", [{"other": "schema"}])
    return folder


def easi8(folder):
    """Some members are under their names here, and the others under their names on the hub."""
    for writer, name in ((vsi, "VSI-Bench"), (site, "site"), (blink, "BLINK"), (embspatial, "embspatial")):
        writer(folder / name)
    row = {"question": "Where? A. left B. right", "question_type": "MSR", "answer": "A"}
    write(folder / "mmsi/MMSI_Bench.parquet", [row | {"id": 0, "images": [picture()]}])
    write(folder / "viewspatial/ViewSpatial-Bench.json", [row | {"image_path": ["a.png"]}])
    cube = {"id": "among_1", "question": row["question"], "gt_answer": "B", "images": ["a.png"]}
    write(folder / "mindcube/raw/MindCube_tinybench.jsonl", [cube])
    for name in ("viewspatial", "mindcube"):
        write(folder / name / "a.png", picture())
    row = {"question": "Which is higher?", "category": "height_higher", "image": encoded()}
    orders = [
        row | {"index": 0, "qid": "ABCDEFGH", "A": "cup", "B": "lamp", "answer": "A"},
        row | {"index": 1, "qid": "ABCDEFGH-1", "A": "lamp", "B": "cup", "answer": "B"},
    ]
    write(folder / "3dsrbench/3dsrbench_v1_vlmevalkit_circular.tsv", orders)
    return folder
