"""A record's images in one budget, a row's video settings, and boxes in each family's coordinates."""

import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from mvstride.batching.encoder import Encoder
from mvstride.batching.video import choose_frames
from mvstride.errors import UserError
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.records import load_records
from mvstride.records.record import Image
from mvstride.training.length_check import LengthCheck
from tests.support import INFERENCE_CONFIG, WRITERS, chat, load_policy, write_video


def picture(path, size):
    PIL.Image.new("RGB", size, "teal").save(path)
    return Image(str(path))


def record_of(folder, row):
    (folder / "row.jsonl").write_text(json.dumps(row))
    return load_records(folder / "row.jsonl", purpose="sft")[0]


def encoder_of(folder, inference_config):
    family = load_family(folder, inference_config)
    return Encoder(family.processor, family)


@pytest.mark.parametrize("family", WRITERS)
def test_many_images_share_one_budget_and_the_tower_gives_that_many_features(model_folder, tmp_path, family):
    policy, view = load_policy(model_folder(family)), picture(tmp_path / "a.png", (640, 480))
    six, many = (policy.encoder.conversation(chat(0, (*[view] * count, "is"), "left")) for count in (6, 32))
    (full,), (shrunk,) = ({len(visual.slots) for visual in s.visuals} for s in (six, many))
    assert full == policy.family.layout(chat(0, (view,)).media[0]).features
    assert 0 < 32 * shrunk <= 6 * INFERENCE_CONFIG.max_image_tokens
    row = policy.collate([six, many])
    assert len(policy.family.features(policy.model, row.pixels)[0]) == full + shrunk


def test_small_images_keep_their_size_and_leave_the_rest_to_large_ones(model_folder, tmp_path):
    encoder = encoder_of(model_folder(), InferenceConfig(max_image_tokens=100, max_total_image_tokens=132))
    small, large = picture(tmp_path / "s.png", (64, 64)), picture(tmp_path / "l.png", (320, 320))
    record = chat(0, (large, small, "is"), "left", (large, "the"), "right")
    assert [len(visual.slots) for visual in encoder.conversation(record).visuals] == [64, 4, 64]
    assert [len(visual.slots) for visual in encoder.prompt(record).visuals] == [64, 4, 64]
    with pytest.raises(UserError, match="raise max_total_image_tokens or set use_vllm"):
        LengthCheck(encoder, "", 1000, 10, use_vllm=True)(record)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Six seconds at ten frames a second."""
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", frames=60)


def rows_with(video, settings):
    """The settings in a typed part, in a part that points to a column, and in columns."""
    reply = {"role": "assistant", "content": "now"}
    for part, columns in (({"video": video}, {}), ({}, {"videos": [video]})):
        asked = {"role": "user", "content": [{"type": "video", **part, **settings}, "When?"]}
        yield {"messages": [asked, reply], **columns}
    yield {"video": video, "question": "When?", "answer": "now", **{k: str(v) for k, v in settings.items()}}


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        ({}, [0, 5, 11, 16, 21, 27, 32, 38, 43, 48, 54, 59]),
        ({"video_start": 2.0, "video_end": 4.0}, [20, 27, 33, 40]),
        ({"video_start": 5}, [50, 53, 56, 59]),
        ({"nframes": 4}, [0, 20, 39, 59]),
        ({"fps": 1}, [0, 12, 24, 35, 47, 59]),
        ({"max_frames": 2}, [0, 59]),
    ],
)
def test_a_rows_settings_choose_its_frames(clip, settings, frames):
    for row in rows_with("clip.mp4", settings):
        assert choose_frames(record_of(clip.parent, row).media[0], 32).frames_indices == frames


def test_two_parts_of_one_video_are_different_inputs_with_their_own_times(model_folder, clip):
    policy = load_policy(model_folder())
    spans = ({"video_end": 2}, {"video_start": 2, "video_end": 4})
    first, second = (
        policy.encoder.prompt(record_of(clip.parent, next(rows_with("clip.mp4", s)))) for s in spans
    )
    assert "<3.6 seconds>" in policy.encoder.decode(second.tokens)
    patches = np.split(policy.collate([first, second]).pixels["levels"].numpy(), 2)
    assert not np.array_equal(*patches)


def test_sample_fps_gives_the_times_of_a_list_of_frames(model_folder, tmp_path):
    picture(tmp_path / "a.png", (64, 64))
    encoder = encoder_of(model_folder(), INFERENCE_CONFIG)
    for row in rows_with(["a.png"] * 4, {"sample_fps": 0.2}):
        assert "<2.5 seconds><12.5 seconds>" in encoder.decode(
            encoder.prompt(record_of(tmp_path, row)).tokens
        )


@pytest.mark.parametrize(
    ("settings", "cause"), [({"nframes": 40}, "raise max_video_frames"), ({"video_start": 9}, "does not fit")]
)
def test_settings_that_cannot_be_met_are_refused(clip, settings, cause):
    video = record_of(clip.parent, next(rows_with("clip.mp4", settings))).media[0]
    with pytest.raises(UserError, match=cause):
        choose_frames(video, 32)


@pytest.mark.parametrize(
    ("family", "boxes"),
    [
        ("qwen3_vl", "[100, 250, 500, 1000] and [500, 500]"),
        ("qwen2_5_vl", "[22, 28, 112, 112] and [28, 14]"),  # seen at 224x112 and 56x28
    ],
)
def test_swift_objects_are_written_in_the_familys_coordinates(model_folder, tmp_path, family, boxes):
    picture(tmp_path / "a.png", (448, 224))
    picture(tmp_path / "b.png", (56, 28))
    objects = {"bbox": [[44.8, 56, 224, 224], [28, 14]], "image_id": [0, 1]}
    row = {
        "query": "Where?",
        "response": "<bbox> and <bbox>",
        "images": ["a.png", "b.png"],
        "objects": objects,
    }
    encoder = encoder_of(model_folder(family), INFERENCE_CONFIG.changed(max_image_tokens=32))
    record = record_of(tmp_path, row)
    sequence = encoder.conversation(record)
    assert encoder.decode(sequence.tokens[sequence.targets]) == boxes
    blind = replace(record, messages=(record.messages[0].with_parts(("Where?",)), record.messages[1]))
    assert not encoder.conversation(blind).visuals
