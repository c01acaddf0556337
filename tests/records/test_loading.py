import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from mvstride import processes
from mvstride.errors import UserError
from mvstride.records import load_records, read_records, refuse_leaks, with_system_prompt
from mvstride.records.media import loading as media
from mvstride.records.media.loading import probe

load = partial(load_records, purpose="sft")


class Characters:
    """Stands for the model's check: a token is a character."""

    def __init__(self, limit=100):
        self.limit, self.key, self.calls = limit, str(limit), 0

    def __call__(self, record):
        self.calls += 1
        assert all(item.digest for item in record.media)
        if (count := sum(len(message.text) for message in record.messages)) > self.limit:
            raise UserError(f"has {count} tokens")
        return count, 0


@pytest.fixture
def decoded(folder, monkeypatch):
    """The names of the images decoded so far, in any process."""
    log, inspect = folder.text("decoded.log", ""), media.INSPECTORS["image"]

    def logging(path):
        with log.open("a") as file:
            file.write(f"{Path(path).name} {os.getpid()}\n")
        return inspect(path)

    monkeypatch.setitem(media.INSPECTORS, "image", logging)
    return lambda field=0: sorted(line.split()[field] for line in log.read_text().splitlines())


def test_the_table_gives_back_what_the_reader_read(folder):
    embedded = {"bytes": (folder.path / "b.png").read_bytes(), "path": None}
    files = [{"bytes": None, "path": name} for name in ("a.png", "c.jpg")]
    rows = [
        folder.row("mixed", [files[0], embedded, files[1]], solution="B", meta={"level": 1}, hint=[1.5]),
        folder.row("marked", files[:1], red_point=[[1, 2]]),
        folder.row("frames", [], "<video>", videos=[["a.png", "b.png"]]),
        folder.row("text", []),
    ]
    path = folder.write("a.parquet", rows)
    table = load(path, system_prompt="Think.", check=Characters())
    expected = [with_system_prompt(probe(record), "Think.") for record in read_records(path)]
    assert list(table) == expected
    assert table.take([3, 0, -1]) == [expected[3], expected[0], expected[3]]
    assert table.tokens.tolist() == [17, 17, 11, 17]
    assert len(pickle.dumps(table)) < 2000
    assert list(pickle.loads(pickle.dumps(table))) == expected
    with pytest.raises(IndexError):
        table[4]


def test_image_keys_group_records_that_share_a_prefix(folder):
    shutil.copy(folder.path / "a.png", folder.path / "copy.png")
    rows = [
        folder.row(images=["a.png", "b.png"]),
        folder.row(images=["copy.png", "b.png"], question="Other?"),
        folder.row(images=["a.png"]),
        folder.row(images=["b.png", "a.png"]),
        folder.row(images=["a.png"], red_point=[[1, 2]]),
        folder.row(images=["a.png"], system="Other."),
        folder.row(images=[]),
    ]
    first, whole = (keys.tolist() for keys in load(folder.write("a.jsonl", rows)).image_keys)
    assert [first.index(key) for key in first] == [0, 0, 0, 3, 4, 5, 6]
    assert [whole.index(key) for key in whole] == [0, 0, 2, 3, 4, 5, 6]
    assert first[6] == whole[6] == 0


def test_every_bad_record_is_listed_by_file_line_and_id_or_skipped_and_counted(folder):
    folder.text("cut.jpg", (folder.path / "c.jpg").read_bytes()[:-400])
    rows = [
        folder.row("good"),
        folder.row("gone", ["nowhere.png"]),
        folder.row("cut", ["cut.jpg"]),
        folder.row("long", question="x" * 200),
        folder.row("silent", reply=None),
        folder.row("empty\x1b[2J", reply=" "),
    ]
    path = folder.text("a.jsonl", "\n" + "".join(json.dumps(row) + "\n" for row in rows) + "{broken\n")
    with pytest.raises(UserError) as refusal:
        load(path, check=Characters())
    expected = [
        ("3 (id 'gone')", "nowhere.png does not exist"),
        ("4 (id 'cut')", "truncated"),
        ("5 (id 'long')", "205 tokens"),
        ("6 (id 'silent')", "no assistant turn"),
        ("7 (id 'empty\\x1b[2J')", "empty assistant turn"),
        ("8 (id '6')", "not valid JSON"),
    ]
    for line, (place, cause) in zip(str(refusal.value).split("\n")[1:-1], expected, strict=True):
        assert f"{path}:{place}: " in line
        assert cause in line
    table = load(path, check=Characters(), skip_bad=True)
    assert ([record.id for record in table], table.skipped, table.where(0)) == (["good"], 6, f"{path}:2")
    assert len(table.skipped_list.read_text().splitlines()) == 6


def test_a_long_list_of_bad_records_goes_to_a_file_and_none_good_is_never_skipped(folder):
    with pytest.raises(UserError, match="No record is usable") as refusal:
        load(folder.write("a.jsonl", [folder.row(n, reply=None) for n in range(700)]), skip_bad=True)
    listing = str(refusal.value).split("500 more: all are in ")[1].split("\n")[0]
    assert len(Path(listing).read_text().splitlines()) == 700


@pytest.mark.parametrize("solution", [None, "", "C", "A. right", "<answer>A or B</answer>"])
@pytest.mark.parametrize(
    "options", [{"meta": {"options": ["left", "right"]}}, {"question": "A. left B. right"}]
)
def test_grpo_refuses_a_solution_that_no_reply_could_earn(folder, solution, options):
    rows = [
        folder.row(name, reply=None, solution=s, **options) for name, s in [("good", "B"), ("bad", solution)]
    ]
    with pytest.raises(UserError, match=r"1 bad record.*\n.*id 'bad'.*solution"):
        load_records(folder.write("a.jsonl", rows), purpose="grpo")


def test_a_second_load_does_no_work_and_each_setting_has_its_own_result(folder, decoded):
    path, check = folder.write("a.jsonl", [folder.row(n) for n in range(3)]), Characters()
    assert load(path, check=check).fingerprint == load(path, check=check).fingerprint
    assert check.calls == 3
    assert load(path, check=check, system_prompt="Hi").tokens.tolist() == [13] * 3
    with pytest.raises(UserError, match="11 tokens"):
        load(path, check=Characters(5))
    with pytest.raises(UserError, match="no 'solution'"):
        load_records(path, purpose="grpo", check=check)
    assert decoded() == ["a.png"]


def test_edits_are_noticed_even_at_the_same_size_and_time_and_decode_only_what_changed(folder, decoded):
    def keeping_time(path, edit):
        before = path.stat()
        edit()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size

    folder.picture("a.bmp", 1)
    path = folder.write("a.jsonl", [folder.row(images=["a.bmp", "b.png"])])
    first = load(path)
    keeping_time(folder.path / "a.bmp", lambda: folder.picture("a.bmp", 2))
    second = load(path)
    keeping_time(path, lambda: path.write_text(path.read_text().replace("Left.", "Back.")))
    third = load(path)
    assert len({first.fingerprint, second.fingerprint, third.fingerprint}) == 3
    assert third[0].messages[1].text == "Back."
    assert decoded() == ["a.bmp", "a.bmp", "b.png"]
    assert pickle.loads(pickle.dumps(first))[0] == first[0] != second[0]


def test_an_image_that_goes_or_comes_is_noticed(folder):
    path = folder.write("a.jsonl", [folder.row(), folder.row(images=["new.png"])])
    assert len(load(path, skip_bad=True)) == 1
    folder.picture("new.png", 5)
    assert len(load(path)) == 2
    (folder.path / "a.png").unlink()
    with pytest.raises(UserError, match=r"a\.png does not exist"):
        load(path)


def test_the_fingerprint_survives_moving_and_resaving_the_files(folder):
    rows = [folder.row(n, [name]) for n, name in enumerate(["a.png", "b.png", "c.jpg"] * 3)]
    folder.write("a.jsonl", rows)
    before = load(folder.mixture({"path": "a.jsonl", "count": 5})).fingerprint
    folder.path = folder.path.rename(folder.path.with_name("moved"))
    folder.write("b.json", rows)
    assert load(folder.mixture({"path": "b.json", "count": 5})).fingerprint == before
    folder.write("b.json", rows[::-1])
    assert load(folder.mixture({"path": "b.json", "count": 5})).fingerprint != before


@pytest.mark.parametrize("suffix", [".arrow", ".media", ".json", ".npz"])
def test_a_damaged_cache_is_made_again(folder, monkeypatch, suffix):
    monkeypatch.setenv("MVSTRIDE_CACHE", str(folder.path / "cache"))
    path = folder.write("a.jsonl", [folder.row()])
    expected = list(load(path))
    for file in list((folder.path / "cache").rglob(f"*{suffix}")):
        file.write_bytes(file.read_bytes()[:20])
    assert list(load(path)) == expected


def test_workers_give_the_same_table_and_decode_each_image_once(folder, decoded, monkeypatch):
    monkeypatch.setattr(processes, "INLINE_SECONDS", 0)
    names = [f"{n:02}.png" for n in range(20)]
    for seed, name in enumerate(names):
        folder.picture(name, seed, (8, 8))
    rows = [folder.row(n, [names[n % 20]], reply=None if n == 900 else "x") for n in range(3000)]
    parallel = load(folder.write("a.jsonl", rows), workers=2, skip_bad=True, check=Characters())
    assert decoded() == names
    assert str(os.getpid()) not in decoded(1)
    serial = load(folder.write("b.jsonl", rows), workers=1, skip_bad=True, check=Characters())
    assert (parallel.fingerprint, parallel.skipped, parallel[2998].id) == (serial.fingerprint, 1, "2999")


RANK = """
import os, sys, time
from mvstride import processes
from mvstride.records import load_records
processes.INLINE_SECONDS = 0
class Check:
    key = ""
    def __call__(self, record):
        print("checked", flush=True)
        time.sleep(float(sys.argv[2]))
        return 1, 0
print(load_records(sys.argv[1], purpose="sft", check=Check(), workers=2).fingerprint)
assert not {"torch", "datasets", "av"} & set(sys.modules)
"""


def rank(path, seconds):
    return subprocess.Popen(
        [sys.executable, "-c", RANK, path, str(seconds)], stdout=subprocess.PIPE, text=True
    )


def test_data_that_is_checked_already_loads_without_importing_pandas(folder):
    path = folder.write("a.jsonl", [folder.row()])
    for ending in ("", 'assert "pandas" not in sys.modules'):
        run = subprocess.run([sys.executable, "-c", RANK + ending, path, "0"], capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
    assert "checked" not in run.stdout


def test_of_several_ranks_one_checks_even_after_a_killed_job_and_none_imports_torch(folder):
    path = folder.write("a.jsonl", [folder.row()])
    with rank(path, 600) as killed:
        assert killed.stdout.readline() == "checked\n"
        killed.send_signal(signal.SIGKILL)
    ranks = [rank(path, 0.5) for _ in range(2)]
    lines = [line for process in ranks for line in process.communicate(timeout=120)[0].split()]
    assert [process.returncode for process in ranks] == [0, 0]
    assert (lines.count("checked"), len(set(lines)), len(lines)) == (1, 2, 3)


@pytest.fixture
def server(folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder.path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", requests
        http.shutdown()


def test_a_url_is_fetched_only_when_asked_once_and_its_token_is_never_shown(folder, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    address, requests = server
    path = folder.write("a.jsonl", [folder.row(n, [f"{address}/late.png?token=secret"]) for n in range(2)])
    with pytest.raises(UserError, match="set allow_urls") as refusal:
        load(path)
    assert requests == []
    with pytest.raises(UserError, match="404") as failure:
        load(path, allow_urls=True)
    assert "secret" not in f"{refusal.value}{failure.value}"
    folder.picture("late.png", 1)
    requests.clear()
    assert [record.media[0].size for record in load(path, allow_urls=True)] == [(80, 48)] * 2
    assert requests == ["/late.png?token=secret"]


def generated(folder, scene, image="a.png", source="rooms", **meta):
    return folder.row(
        scene, [image], meta={"level": 3, "group": "g", "scene": scene, "source": source, **meta}
    )


def test_held_out_scenes_and_images_are_refused_in_training_data(folder):
    shutil.copy(folder.path / "b.png", folder.path / "renamed.png")
    rows = [folder.row("text", []), generated(folder, "s1"), folder.row("pair", ["a.png", "b.png"])]
    train = load(folder.write("train.jsonl", rows))

    def against(row):
        refuse_leaks(train, load_records(folder.write("held.jsonl", [row]), purpose="eval"))

    against(generated(folder, "s2", "c.jpg"))
    against(generated(folder, "s1", "c.jpg", source="scans"))
    with pytest.raises(UserError, match=r"(?s)1 training record.*'s1'.*train.jsonl:2"):
        against(folder.row(images=["c.jpg"], meta={"scene": "s1"}))
    with pytest.raises(UserError, match=r"(?s)1 training record.*an image.*train.jsonl:3 \(id 'pair'\)"):
        against(folder.row(images=["renamed.png"]))


def test_open_data_of_a_test_scan_is_found_by_its_path_and_can_be_left_out(folder):
    folder.write("test.jsonl", [generated(folder, "7b6477cb95", "c.jpg", source="scannetpp")])
    folder.write("stage1.jsonl", [generated(folder, "s2")])
    for scan in ("7b6477cb95", "0a5c013435"):
        folder.text(f"{scan}/1.png", (folder.path / "b.png").read_bytes())
    rows = [folder.row(scan, [f"{scan}/1.png"]) for scan in ("7b6477cb95", "0a5c013435")]
    folder.write("open.jsonl", [*rows, folder.row("named", scene_name="7b6477cb95")])
    with pytest.raises(UserError, match=r"2 training record.*'7b6477cb95'.*exclude_scenes_of"):
        load(folder.mixture({"path": "stage1.jsonl"}, {"path": "open.jsonl"}))
    mixture = folder.mixture(
        {"path": "stage1.jsonl"}, {"path": "open.jsonl", "exclude_scenes_of": "test.jsonl"}
    )
    assert [record.id for record in load(mixture)] == ["s2", "0a5c013435"]


def test_a_benchmarks_arkitscenes_video_rules_out_its_whole_visit(folder):
    folder.write("vsi.jsonl", [folder.row("asked", scene_name="41069025")])
    scenes = ["visit-7@41069025", "visit-7@41069042", "visit-8@41069043"]
    folder.write("stage1.jsonl", [generated(folder, scene, source="arkitscenes") for scene in scenes])
    mixture = folder.mixture({"path": "stage1.jsonl", "exclude_scenes_of": "vsi.jsonl"})
    assert [record.id for record in load(mixture)] == scenes[2:]


def test_samples_and_fingerprints_stay_the_same_so_that_stored_runs_resume(folder):
    """Run folders hold the fingerprint: a release that changes these values refuses to continue them."""
    folder.text("dot.ppm", b"P6 1 1 255 abc")
    rows = [folder.row(n, ["dot.ppm"], solution="B", meta={"level": 1}, red_point=[[1, 2]]) for n in range(9)]
    folder.write("a.jsonl", rows)
    table = load(folder.mixture({"path": "a.jsonl", "count": 3}), system_prompt="Think.", seed=1)
    assert ([record.id for record in table], table.fingerprint) == (
        ["1", "2", "8"],
        "9efeab545c3dc5559194c6f8a799b59e",
    )


def test_a_repeated_record_is_checked_once_and_counted_each_time(folder):
    folder.write("a.jsonl", [folder.row("short"), folder.row("long", reply="x" * 200), folder.row("last")])
    check = Characters()
    table = load(folder.mixture({"path": "a.jsonl", "fraction": 4}), check=check, skip_bad=True, workers=1)
    assert [record.id for record in table] == ["short"] * 4 + ["last"] * 4
    assert (check.calls, table.skipped) == (3, 4)


def test_questions_are_alike_by_their_type_and_objects_or_else_by_their_text(folder):
    metas = [{"task": "box", "objects": ids} for ids in (["a"], ["a"], ["b"])] + [
        {"task": "tilt"},
        {},
        {},
        {},
    ]
    rows = [
        {"query": query, "response": f"reply {n}", "meta": meta}
        for n, (query, meta) in enumerate(zip("pqppppq", metas, strict=True))
    ]
    keys = load(folder.write("a.jsonl", rows)).task_keys.tolist()
    assert list(map(keys.index, keys)) == [0, 0, 2, 3, 4, 4, 6]
