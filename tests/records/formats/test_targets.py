"""Generation records, and replies of which only parts are learned."""

import io
import json

import numpy as np
import PIL.Image
import pytest

from mvstride.errors import UserError
from mvstride.records import load_records, refuse_leaks
from mvstride.records.media.depth import load_depth
from mvstride.records.media.loading import load_target
from mvstride.records.record import DEPTH_INSTRUCTION

METRES = np.array([[1.5, 0, 2.25, 40]] * 3, np.float32)


def save(path, values):
    np.save(path, values) if path.suffix == ".npy" else PIL.Image.fromarray(values).save(path)
    return path.name


@pytest.fixture
def load(tmp_path):
    save(tmp_path / "rgb.png", np.zeros((6, 8, 3), np.uint8))
    save(tmp_path / "d.npy", METRES)

    def load(*rows, name="a.jsonl", purpose="sft", **options):
        (tmp_path / name).write_text("".join(json.dumps({"image": "rgb.png"} | row) + "\n" for row in rows))
        return load_records(tmp_path / name, purpose=purpose, workers=1, **options)

    return load


@pytest.mark.parametrize(
    ("name", "values", "scale"),
    [
        ("d.png", (METRES * 1000).astype(np.uint16), None),
        ("d.png", np.where(METRES > 0, METRES * 256, 65535).astype(np.uint16), 256),
        ("d.tiff", np.where(METRES > 0, METRES, np.inf), None),
        ("d.npy", np.where(METRES > 0, METRES, np.nan).astype(np.float64)[..., None], None),
        ("d.npy", (METRES * 1000).astype(">i4")[None], None),
    ],
)
def test_every_form_of_a_depth_map_gives_the_same_metres(load, tmp_path, name, values, scale):
    [record] = load(
        {"target_depth": save(tmp_path / name, values), "depth_scale": scale}, system_prompt="Think."
    )
    np.testing.assert_array_equal(load_target(record.target), METRES)
    assert [turn.text for turn in record.messages] == [DEPTH_INSTRUCTION]


@pytest.mark.parametrize(
    ("values", "row", "cause"),
    [
        (np.ones((3, 4, 3), np.float32), {}, "one channel"),
        (np.ones((3, 4), np.uint8), {}, "lost its metres"),
        (np.zeros((3, 4), np.float32), {}, "no pixel with a depth"),
        (METRES.T, {}, "3x4 depth map does not cover its 8x6 image"),
        (np.array([{}]), {}, "cannot be read"),
        (METRES, {"depth_scale": "mm"}, "depth_scale must be"),
        (METRES, {"target_image": "rgb.png"}, "has both"),
        (METRES, {"image": None}, "must show an image first"),
        (METRES, {"target_depth": "gone.npy"}, "gone.npy does not exist"),
    ],
)
def test_an_unusable_target_is_refused_with_its_cause(load, tmp_path, values, row, cause):
    with pytest.raises(UserError, match=f"a.jsonl:1 .*{cause}"):
        load({"target_depth": save(tmp_path / "bad.npy", values)} | row)


def test_a_changed_target_is_other_data_and_is_not_trained_on_unchecked(load, tmp_path):
    before = load({"target_depth": "d.npy"})
    save(tmp_path / "d.npy", METRES * 2)
    with pytest.raises(UserError, match="has changed since"):
        load_target(before[0].target)
    assert load({"target_depth": "d.npy"}).fingerprint != before.fingerprint


def test_a_test_image_may_not_be_a_target_in_training(load, tmp_path):
    other = save(tmp_path / "other.png", np.ones((6, 8, 3), np.uint8))
    held_out = load({"image": other, "query": "Q", "solution": "A"}, name="b.jsonl", purpose="eval")
    with pytest.raises(UserError, match="show an image or a video of the held-out data"):
        refuse_leaks(load({"query": "Turn left.", "target_image": other}), held_out)


def test_a_row_with_a_reply_keeps_a_target_column_as_any_other(load):
    table = load({"query": "Q", "response": "A", "target_image": "rgb.png"})
    assert table[0].columns == {"target_image": "rgb.png"} and not table.generates.any()


def test_a_mixture_renames_the_columns_of_rgb_d_and_embedded_maps_are_read(tmp_path, load):
    import pyarrow as pa
    import pyarrow.parquet as pq

    PIL.Image.fromarray((METRES * 1000).astype(np.uint16)).save(encoded := io.BytesIO(), "PNG")
    pq.write_table(
        pa.Table.from_pylist([{"rgb": "rgb.png", "z": {"bytes": encoded.getvalue()}}]), tmp_path / "a.parquet"
    )
    (tmp_path / "mix.yaml").write_text(
        "sources: [{path: a.parquet, columns: {images: rgb, target_depth: z}}]"
    )
    [record] = load_records(tmp_path / "mix.yaml", purpose="sft", workers=1)
    np.testing.assert_array_equal(load_depth(record.target.source), METRES)


def test_parts_without_loss_survive_the_cache(load):
    parts = [
        {"type": "text", "text": text, "loss": loss}
        for text, loss in (("é1", None), ("22", False), ("3", True))
    ]
    [record] = load({"messages": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": parts}]})
    assert (record.messages[1].text, record.messages[1].masked_spans) == ("é1223", ((2, 4),))


def test_plain_records_keep_the_fingerprint_that_earlier_runs_stored(load):
    assert (
        load({"image": None, "query": "Q", "response": "A"}).fingerprint == "dd83d363075fc49c2ccc1b4754192741"
    )
