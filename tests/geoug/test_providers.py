import shutil

import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.geoug import providers
from mvstride.geoug.providers import PredictedDepth, load_provider
from mvstride.records.media.loading import probe
from mvstride.records.record import Image, Marker, Message, Record
from tests.evaluation.comparisons import png, wall
from tests.evaluation.support import picture, write


def record(path, markers=(), **meta):
    return probe(Record("0", (Message("user", (Image(str(path), markers), "Which?")),), meta=meta))


@pytest.fixture
def predicted(monkeypatch, tmp_path):
    """Gathers the images that a stand-in for a model is shown."""
    seen = []

    class Model:
        def depths(self, images):
            seen.extend(images)
            return [np.full(image.size[::-1], image.size[0], np.float64) for image in images]

    monkeypatch.setattr(PredictedDepth, "model", Model())
    monkeypatch.setenv("MVSTRIDE_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "model/config.json", {"model_type": "zoedepth"})
    write(tmp_path / "model/model.safetensors", b"weights")
    return seen


def test_an_image_is_predicted_once_for_all_questions_copies_and_processes(predicted, tmp_path):
    first, copy = (write(tmp_path / name, picture()) for name in ("a.png", "b.png"))
    wide = write(tmp_path / "c.png", picture(size=(2048, 100)))
    records = [record(first, (Marker((1, 2)),)), record(wide), record(copy)]
    maps = load_provider(str(tmp_path / "model")).depths(records)
    assert [(depth.shape, depth[0, 0]) for depth in maps] == [
        ((20, 40), 40),
        ((50, 1024), 2048),
        ((20, 40), 40),
    ]
    assert [image.markers for image in predicted] == [(), ()]
    moved = shutil.copytree(tmp_path / "model", tmp_path / "moved")
    again = load_provider("own", moved).depths(records)
    assert len(predicted) == 2 and all(map(np.array_equal, maps, again))
    write(moved / "model.safetensors", b"other weights")
    load_provider("own", moved).depths(records)
    assert len(predicted) == 4


def test_weights_load_ahead_of_sampling_only_if_a_map_is_missing(predicted, tmp_path, monkeypatch):
    known, new = (record(write(tmp_path / f"{colour}.png", picture(colour))) for colour in ("red", "blue"))
    provider, loads = load_provider("own", tmp_path / "model"), []
    provider.depths([known])
    monkeypatch.setattr(PredictedDepth, "model", property(loads.append))
    provider.prepare([known])
    assert not loads
    provider.prepare([known, new])
    assert loads == [provider]


def test_a_damaged_cache_file_is_made_again(predicted, tmp_path):
    records = [record(write(tmp_path / "a.png", picture()))]
    load_provider("own", tmp_path / "model").depths(records)
    (file,) = tmp_path.glob("cache/depth/*/*")
    for content in (file.read_bytes()[:200], b""):
        file.write_bytes(content)
        assert load_provider("own", tmp_path / "model").depths(records)[0].mean() == 40
    assert len(predicted) == 3


def test_memory_is_bounded_and_no_caller_can_change_a_cached_map(predicted, tmp_path, monkeypatch):
    monkeypatch.setattr(providers, "MEMORY_BYTES", 8000)
    records = [record(write(tmp_path / f"{width}.png", picture(size=(width, 20)))) for width in range(40, 46)]
    provider = load_provider("own", tmp_path / "model")
    maps = provider.depths(records)
    assert [depth[0, 0] for depth in maps] == list(range(40, 46))
    assert [new is old for new, old in zip(provider.depths(records), maps, strict=True)] == [False] * 4 + [
        True
    ] * 2
    with pytest.raises(ValueError, match="read-only"):
        maps[0][0, 0] = 1


def test_stored_depth_lies_beside_the_image_and_is_not_keyed_by_it(tmp_path):
    image = write(tmp_path / "é dir/view.png", picture(size=(64, 48)))
    write(image.parent / "near.png", png(wall(2000, 0)))
    write(image.parent / "far.png", png(wall(5000, 0)))
    metas = [{"depth": "near.png"}, {"depth": "far.png"}, {"depth": "far.png", "depth_scale": 500}]
    maps = load_provider("stored").depths([record(image, **meta) for meta in metas])
    assert [(depth[0, 0], depth[0, -1]) for depth in maps] == [(2, 0), (5, 0), (10, 0)]
    square = write(image.parent / "square.png", picture(size=(64, 64)))
    for shown, message in [
        (record(image), r"no meta\.depth"),
        (record(image, depth="gone.png"), "does not exist"),
        (record(image, depth="near.png", depth_scale="mm"), "depth_scale"),
        (record(image, depth="view.png"), "lost its metres"),
        (record(square, depth="near.png"), "unlike its 64x64 image"),
    ]:
        with pytest.raises(UserError, match=message):
            load_provider("stored").depths([shown])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "depth_anything"}, "relative depth"),
        ({"model_type": "depth_anything", "depth_estimation_type": "relative"}, "relative depth"),
        ({"model_type": "depth_pro", "use_fov_model": False}, "relative depth"),
        ({"model_type": "dpt"}, "relative depth"),
        ({"model_type": "qwen3_vl"}, "no generation head"),
        ([], "not a model's configuration"),
    ],
)
def test_a_model_that_does_not_give_metres_is_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=message):
        load_provider(str(write(tmp_path / "config.json", config).parent))


def tiny_depth_model(kind):
    """A configuration and an image processor."""
    import transformers as hf

    vit = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.2}
    backbone = hf.Dinov2Config(**vit, image_size=56, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    neck = {"backbone_config": backbone, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    sizing = {"size": {"height": 56, "width": 56}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}
    if kind == "depth_anything":
        head = {
            "reassemble_hidden_size": 16,
            "head_hidden_size": 8,
            "max_depth": 20,
            "initializer_range": 0.15,
        }
        config = hf.DepthAnythingConfig(**neck, **head, depth_estimation_type="metric")
        return config, hf.DPTImageProcessor(**sizing)
    if kind == "zoedepth":
        head = {"bottleneck_features": 8, "num_relative_features": 32, "initializer_range": 0.15}
        return hf.ZoeDepthConfig(**neck, **head), hf.ZoeDepthImageProcessor(**sizing)
    if kind == "glpn":
        sizes = {
            "hidden_sizes": [8] * 4,
            "num_attention_heads": [1] * 4,
            "sr_ratios": [1] * 4,
            "depths": [1] * 4,
        }
        return hf.GLPNConfig(**sizes, decoder_hidden_size=8, initializer_range=0.15), hf.GLPNImageProcessor()
    encoders = {
        f"{name}_model_config": vit | {"model_type": "dinov2", "image_size": 32, "patch_size": 4}
        for name in ("image", "patch", "fov")
    }
    scales = {"scaled_images_ratios": [0.5, 1.0], "scaled_images_overlap_ratios": [0.0, 0.25]}
    scales |= {
        "scaled_images_feature_dims": [8, 8],
        "intermediate_hook_ids": [1],
        "intermediate_feature_dims": [8],
    }
    config = hf.DepthProConfig(
        **encoders,
        **scales,
        patch_size=32,
        use_fov_model=True,
        num_fov_head_layers=1,
        fusion_hidden_size=8,
        initializer_range=0.15,
    )
    return config, hf.DepthProImageProcessor(size={"height": 64, "width": 64})


@pytest.mark.parametrize("kind", ["depth_anything", "zoedepth", "glpn", "depth_pro"])
def test_a_transformers_model_gives_what_its_own_pipeline_gives(tmp_path, images, kind):
    import torch
    import transformers as hf

    torch.manual_seed(0)
    config, processor = tiny_depth_model(kind)
    model = hf.AutoModelForDepthEstimation.from_config(config)
    if kind == "depth_pro":  # At random, its inverse depth and its field of view can be negative.
        model.head.layers[-2].weight.data.abs_()
        torch.nn.init.zeros_(model.fov_model.head.layers[-1].weight)
        torch.nn.init.constant_(model.fov_model.head.layers[-1].bias, 60)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    stock, paths = hf.pipeline("depth-estimation", str(tmp_path), device="cpu"), images[:2]
    for path, depth in zip(paths, load_provider(str(tmp_path)).depths(list(map(record, paths))), strict=True):
        assert depth.std() > 1e-3 * depth.mean()
        np.testing.assert_allclose(depth, stock(str(path))["predicted_depth"].clamp(min=0), rtol=1e-5)
