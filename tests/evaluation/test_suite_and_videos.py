"""`easi8`, each benchmark's own prompt, and videos in `eval` and `ask`."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest

import mvstride as api
from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import find_benchmark
from mvstride.evaluation.items import Verdict, open_question
from mvstride.evaluation.rules import graded_estimate
from mvstride.evaluation.runner import expand_suites
from mvstride.evaluation.samples import samples as stored_samples
from mvstride.evaluation.scoring.scores import load_items
from mvstride.evaluation.variants import with_views
from mvstride.records.record import Video
from tests.chat_server import chat_server
from tests.evaluation import layouts
from tests.evaluation.support import asked, clip, shown

LETTER = "Answer with the option's letter from the given choices directly."


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return layouts.easi8(tmp_path_factory.mktemp("easi8"))


@pytest.fixture
def server():
    with chat_server(lambda body: "4" if "single word" in asked(body) else "A") as running:
        running.model = Endpoint(url=running.url, model="m")
        yield running


def frames(body):
    return [round(picture.getpixel((0, 0))[0] / 6) for picture in shown(body)]


def test_the_suite_is_the_mean_of_its_eight_scores(suite, server, tmp_path, mvstride):
    scores = api.evaluate(server.model, f"easi8={suite}", tmp_path, max_video_frames=2)
    # VSI-Bench: counting (1 + 0.6) / 2; the three measurements 0; distance 1; directions (1/2 + 1 + 1) / 3.
    expected = {"vsi": (0.8 + 1 + 2.5 / 3) / 8, "mmsi": 1, "mindcube": 0, "viewspatial": 1, "site": 1}
    expected |= {"blink": 0, "3dsrbench": 0, "embspatial": 0.25}
    assert scores["easi8"]["categories"] == pytest.approx(expected)
    assert scores["easi8"]["accuracy"] == pytest.approx(mean := sum(expected.values()) / 8)
    other = scores["easi8"]["measures"]["with non-circular 3DSRBench"]
    assert other["accuracy"] == pytest.approx(mean + 1 / 8)
    again = json.loads(mvstride("score", "easi8", "--data", suite, "--predictions", tmp_path, "--json"))
    assert again == scores["easi8"]

    prompts = set(map(asked, server.bodies))
    assert prompts >= {
        f"These are frames of a video.\nWhich turn?\nOptions:\nA. left\nB. right\n{LETTER}",
        "These are frames of a video.\nHow many chair(s) are in this room?\n"
        "Please answer the question using a single word or phrase.",
        f"Where? A. left B. right\n{LETTER} Enclose the option's letter within ``.",
        "Where? A. left B. right\nReply only to the corresponding option.\nAnswer:",
        "How many?\nSelect from the following choices.\n(A) 1\n(B) 2",
        "Choose the best option for this question about the video. Reply with its letter alone.\n"
        "Question: Which way?\nOptions:\nA: left\nB: right\nC: up\n"
        "Give me the answer letter directly. The best answer is:",
    }
    samples = json.loads((tmp_path / "vsi/samples.json").read_text())["samples"]
    assert {(len(sample["images"]), sample["videos"]) for sample in samples} == {(4, 1)}
    whys = {sample["why"] for sample in samples}
    assert "it chose A, not B" in whys and any("% from " in why for why in whys)

    # Other frames make other replies, but only where there is a video.
    count = len(server.bodies)
    api.evaluate(server.model, f"mmsi={suite / 'mmsi'}", tmp_path, max_video_frames=4)
    assert len(server.bodies) == count
    with pytest.raises(UserError, match="max_video_frames"):
        api.evaluate(server.model, f"site={suite / 'site'}", tmp_path, max_video_frames=4)


def test_partial_credit_shows_only_the_tolerance_of_its_own_grader():
    item = open_question("0", [], "How many?", 4, {})
    verdicts = graded_estimate(item, "3", True, ""), Verdict(item, "3", False, credit=0.5)
    tolerances = [stored_samples([verdict])[0]["tolerance"] for verdict in verdicts]
    assert tolerances == ["5% for full credit, and 50% for any", ""]


def test_a_member_named_beside_the_suite_takes_its_place(tmp_path):
    members = ["mmsi", "mindcube", "viewspatial", "site", "blink", "3dsrbench", "embspatial"]
    assert expand_suites(["EASI8", "vsi=here", "mmstar"]) == [*members, "vsi=here", "mmstar"]
    with pytest.raises(UserError, match="holds neither vsi/ nor VSI-Bench/"):
        expand_suites([f"easi8={tmp_path}"])
    assert expand_suites(["easi8=not/yet"])[:2] == ["vsi=not/yet/vsi", "mmsi=not/yet/mmsi"]


def test_replies_to_another_instruction_are_never_mixed_in(suite, server, tmp_path):
    mindcube = f"mindcube={suite / 'mindcube'}"
    scores = api.evaluate(server.model, mindcube, tmp_path, instruction="Be brief.")
    assert (asked(server.bodies[0]), scores["mindcube"]["instruction"]) == (
        "Where? A. left B. right\nBe brief.",
        "Be brief.",
    )
    with pytest.raises(UserError, match="made with another prompt"):
        api.evaluate(server.model, mindcube, tmp_path)
    api.evaluate(server.model, mindcube, tmp_path / "reasoning", mode="reasoning")
    assert asked(server.bodies[1]) == "Where? A. left B. right"


def test_ask_shows_as_many_frames_as_it_is_told_from_first_to_last(server, tmp_path, mvstride):
    path = clip(tmp_path / "walk.mp4")
    mvstride("ask", "m", path, "--question", "Where?", "--endpoint", server.url, "--max-video-frames", 4)
    api.ask(server.model, path, "In <video>, where?")
    assert (frames(server.bodies[0]), len(frames(server.bodies[1]))) == ([0, 13, 26, 39], 32)
    api.ask(server.model, path, "Where?", max_video_frames=5)
    assert frames(server.bodies[2]) == [0, 13, 26, 39]


def test_a_phones_upright_video_and_very_short_ones_are_shown_as_they_play(server, tmp_path):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, :32] = 255
    with av.open(str(path := tmp_path / "phone.MOV"), "w", format="mov") as container:
        stream = container.add_stream("libx264", rate=25)
        stream.width, stream.height = 64, 32
        stream.set_display_rotation(-90)  # Clockwise, so the white left half goes to the top.
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    api.ask(server.model, path, "Where?")
    seen = [
        (p.size, p.getpixel((16, 8))[0] > 200, p.getpixel((16, 56))[0] > 200) for p in shown(server.bodies[0])
    ]
    assert seen == [((32, 64), True, False)] * 4
    for count, expected in ((1, [0, 0]), (2, [0, 1]), (3, [0, 2])):
        api.ask(server.model, clip(tmp_path / f"{count}.mp4", count), "Where?")
        assert frames(server.bodies[-1]) == expected


def test_a_truncated_video_is_named_before_any_question_is_asked(server, tmp_path):
    folder = layouts.vsi(tmp_path / "vsi")
    whole = clip(path := folder / "scannet/scene0001_00.mp4").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    for asking in (
        lambda: api.ask(server.model, path, "Where?"),
        lambda: api.evaluate(server.model, f"vsi={folder}", tmp_path / "out"),
    ):
        with pytest.raises(UserError, match=r"scene0001_00\.mp4.* truncated"):
            asking()
    assert not server.bodies


def test_the_controls_show_one_frame_of_a_video_or_another_video(suite, server, tmp_path):
    api.evaluate(server.model, f"vsi={suite / 'VSI-Bench'}", tmp_path, views="one")
    assert {tuple(frames(body)) for body in server.bodies} == {(20,), (5,)}  # of 40 frames, and of 10

    stills, clips = (
        [
            replace(i, record=replace(i.record, id=name + i.id))
            for i in load_items(find_benchmark(name), folder)
        ]
        for name, folder in (("site", suite / "site"), ("vsi", suite / "VSI-Bench"))
    )
    swapped = with_views(clips, "other", [*stills, *clips])
    assert all(isinstance(item.record.media[0], Video) for item in swapped)


def test_the_benchmark_that_cannot_be_circular_is_named(suite, server, tmp_path):
    with pytest.raises(UserError, match=r"site: .* not all of them are text; ask this benchmark without"):
        api.evaluate(server.model, f"easi8={suite}", tmp_path, circular=True)


def test_a_video_is_decoded_and_read_once_for_all_its_questions(suite, model_folder, monkeypatch):
    from mvstride.inference.generator import Generator
    from mvstride.records.media import loading

    records = [item.record for item in load_items(find_benchmark("vsi"), suite / "VSI-Bench")]
    generator = Generator(model_folder(), max_video_frames=8, max_video_tokens=8)
    alone = [dict(generator.respond([record], max_new_tokens=3))[0] for record in records[:4]]
    decoded, features = [], []
    decode, read = loading.decode_frames, generator.policy.read
    monkeypatch.setattr(loading, "decode_frames", lambda *given: decoded.append(given[2]) or decode(*given))
    monkeypatch.setattr(
        generator.policy,
        "read",
        lambda row, *rest: features.append(len(row.feature_slots)) or read(row, *rest),
    )
    monkeypatch.setattr("mvstride.inference.generator.AHEAD", 0)
    together = dict(generator.respond(records, max_new_tokens=3))  # They alternate between two videos.
    assert [together[index] for index in range(4)] == alone
    assert (list(map(len, decoded)), sum(features)) == ([8, 8], 2 * 8)


def test_a_pipeline_knows_vsi_benchs_rooms_when_it_looks_for_leaks(suite):
    from mvstride.pipeline.leaks import _row

    items = load_items(find_benchmark("vsi"), suite / "VSI-Bench")
    assert [_row(item)["meta"]["scene"] for item in items[:2]] == ["scene0000_00", "scene0001_00"]
