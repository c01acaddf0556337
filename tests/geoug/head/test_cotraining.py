import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from mvstride.errors import UserError
from mvstride.geoug.config import Generation
from mvstride.geoug.head.cotraining import target_picture
from mvstride.geoug.head.image_generator import ImageGenerator
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.geoug.head.model import GenerationHead
from mvstride.models.loader import load_weights
from mvstride.models.location import model_digests
from mvstride.records import Image, Message, Record, Target
from mvstride.training.job import prepare
from mvstride.training.planning.summary import summary
from mvstride.training.run.checkpoint_models import export
from tests.geoug.training_support import HEAD, depth_rows, write_halves
from tests.support import assert_same_tensors
from tests.training.support import metrics, recipe, row, run, update, weights, write_lines

SGD = {"optim": "sgd", "learning_rate": 0.3, "max_grad_norm": 0, "lr_scheduler_type": "constant"}


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    return write_halves(tmp_path_factory.mktemp("halves"))


@pytest.fixture(scope="module")
def mixed(halves, images):
    views = [
        {"query": f"turns {way}", "image": str(images[0]), "target_image": str(images[index])}
        for index, way in enumerate(["left", "right behind the table"], 1)
    ]
    texts = [row(0, "is", "left chair", images[:1]), row(1, "the", "3")]
    return write_lines(halves / "mixed.jsonl", [*depth_rows(halves), *views, *texts])


@pytest.fixture(scope="module")
def vae(tmp_path_factory):
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2}
    sizes = {"block_out_channels": [8, 8], "norm_num_groups": 4, "scaling_factor": 3.0, "shift_factor": 0.5}
    AutoencoderKL(**blocks, **sizes).save_pretrained(folder := tmp_path_factory.mktemp("vae"))
    return folder


@pytest.mark.parametrize("prediction", ["sample", "velocity"])
def test_a_perfect_denoiser_has_no_loss_and_samples_its_picture(prediction):
    settings, times = Generation(**HEAD | {"prediction": prediction, "sampling_steps": 4}), []
    head, (clean, noise) = GenerationHead(settings, LatentCodec(settings), 8), torch.randn(2, 2, 3, 8, 8)

    def perfect(noisy, time, guidance):
        times.append(time[0].item())
        return clean if prediction == "sample" else (noisy - clean) / time[:, None, None, None]

    head.predict = perfect
    torch.testing.assert_close(head.sample(noise, None), clean)
    assert times == pytest.approx([3 * t / (1 + 2 * t) for t in (1, 0.75, 0.5, 0.25)])
    assert head.errors(clean, noise, torch.tensor([0.2, 0.9]), None).max() < 1e-9


def test_depth_and_views_are_learned_through_the_backbone_alone(model_folder, halves, tmp_path):
    views = [
        {"query": w, "image": f"{halves}/A.png", "target_image": f"{halves}/{x}.png"}
        for w, x in (("left", "A"), ("right", "B"))
    ]
    data = write_lines(tmp_path / "data.jsonl", depth_rows(halves) + views)
    head = HEAD | {"prediction": "sample", "source_image": False, "shift": 3, "size": 4, "channels": [32]}
    folder = run(model_folder(), data, tmp_path / "run", generation=head, max_steps=150, max_image_tokens=4)
    generator, pictures = ImageGenerator(folder / "final"), [Image(str(halves / f"{x}.png")) for x in "AB"]
    for depth, letter in zip(generator.depths(pictures), "AB", strict=True):
        assert np.median(abs(depth / np.load(halves / f"{letter}.npy") - 1)) < 0.3
    asked = [Record(words, (Message("user", (pictures[0], words)),)) for words in ("left", "right")]
    left, right = (int(p[:, :32].mean()) - int(p[:, 32:].mean()) for p in generator.generate(asked, "image"))
    assert left > 100 and right < -100


@pytest.mark.parametrize("family", ["qwen3_vl", "smolvlm"])
def test_rows_and_sharing_do_not_change_the_update(model_folder, mixed, tmp_path, family):
    model, settings = model_folder(family), {"generation": HEAD | {"learning_rate": 0.3}, "freeze": [], **SGD}
    settings["self_check"] = True
    longest = int(prepare(recipe(model, mixed, tmp_path, **settings)).records.tokens.max())
    one, many = (run(model, mixed, tmp_path / str(n), row_tokens=n, **settings) for n in (2000, longest))
    assert_same_tensors(update(many, model), update(one, model), 1e-3)
    assert_same_tensors(weights(many / "final/generation"), weights(one / "final/generation"))


@pytest.mark.parametrize(("warmup", "moves"), [(0, True), (2, False)])
def test_the_loss_reaches_the_backbone_once_the_head_is_warm(model_folder, halves, tmp_path, warmup, moves):
    data, head = write_lines(tmp_path / "d.jsonl", depth_rows(halves)), HEAD | {"warmup_steps": warmup}
    moved = update(
        run(model_folder(), data, tmp_path / "run", generation=head, freeze=[], **SGD), model_folder()
    )
    for name in ("visual.patch_embed.proj", "language_model.layers.0.mlp.up_proj"):
        assert bool(moved[f"model.{name}.weight"].any()) == moves
    assert not moved["lm_head.weight"].any()


def test_pictures_count_by_their_sources_loss_weight(model_folder, halves, tmp_path):
    """A new head predicts zeros, so a picture's first loss is the mean square of its code."""
    head, sources, losses = HEAD | {"prediction": "sample"}, [], []
    for metres, weight in ((1.0, 3), (20.0, 1)):
        np.save(depth := tmp_path / f"{weight}.npy", np.full_like(np.load(halves / "A.npy"), metres))
        rows = [{"image": str(halves / "A.png"), "target_depth": str(depth)}]
        sources.append({"path": str(write_lines(tmp_path / f"{weight}.jsonl", rows)), "loss_weight": weight})
        losses.append((target_picture(Target(str(depth), "depth"), Generation(**head))[0] ** 2).mean().item())
    (mixture := tmp_path / "mixture.yaml").write_text(json.dumps({"sources": sources}))
    folder = run(model_folder(), mixture, tmp_path / "run", generation=head, global_batch_size=2, max_steps=1)
    [first], expected = metrics(folder), (3 * losses[0] + losses[1]) / 4
    assert expected != pytest.approx(np.mean(losses))
    assert [first["loss"], first["generation_loss"]] == pytest.approx([expected] * 2)


def test_holes_are_filled_and_carry_no_loss(model_folder, halves, tmp_path):
    depth = np.load(halves / "A.npy")
    depth[:, 48:] = np.nan
    np.save(tmp_path / "holed.npy", depth)
    settings = Generation(**HEAD | {"patch": 2})
    picture, holes = target_picture(Target(str(tmp_path / "holed.npy"), "depth"), settings)
    assert picture[0, 0].tolist() == pytest.approx([-1 / 3] * 4 + [1 / 3] * 4)
    assert holes[0, 0].tolist() == [False] * 6 + [True] * 2

    rows = [{"image": str(halves / "A.png"), "target_depth": "holed.npy"}]
    head = HEAD | {"patch": 2, "prediction": "sample"}  # a new head predicts zeros
    first = metrics(
        run(model_folder(), write_lines(tmp_path / "d.jsonl", rows), tmp_path / "run", generation=head)
    )[0]
    assert first["generation_loss"] == pytest.approx((picture[..., :6] ** 2).mean().item())
    assert first["generation_known_share"] == 0.75


def test_the_vae_is_scaled_and_a_latent_with_any_hole_is_masked(vae):
    latent_codec = LatentCodec(Generation(**HEAD | {"vae": str(vae), "patch": 2})).load(torch.device("cpu"))
    pictures, holes = torch.rand(1, 3, 8, 8), torch.zeros(1, 1, 8, 8)
    modes = latent_codec.vae.encode(pictures).latent_dist.mode()
    latents = latent_codec.encode(pictures)
    torch.testing.assert_close(torch.pixel_shuffle(latents, 2), (modes - 0.5) * 3)
    torch.testing.assert_close(latent_codec.decode(latents), latent_codec.vae.decode(modes).sample)
    holes[0, 0, 1, 3] = 1
    assert (torch.pixel_shuffle(latent_codec.known(holes), 2)[0] == 0).nonzero()[:, 1:].tolist() == [
        [0, 1]
    ] * 4


def test_a_lora_run_keeps_its_head_and_vae_through_later_stages(
    model_folder, mixed, data, vae, halves, tmp_path
):
    head = HEAD | {"vae": str(shutil.copytree(vae, tmp_path / "vae"))}
    settings = {"lora": {"r": 2}, "precision": "bf16"}
    first = run(model_folder(), mixed, tmp_path / "first", generation=head, **settings) / "final"
    exported = export(tmp_path / "first/checkpoint-2", tmp_path / "exported")
    assert model_digests(exported) == model_digests(first)
    shutil.rmtree(tmp_path / "vae")
    assert load_weights(first, torch.float32).state_dict().keys() == weights(model_folder()).keys()
    plain = run(first, data, tmp_path / "plain", **settings) / "final"
    still = (
        run(plain, mixed, tmp_path / "still", generation=head | {"learning_rate": 0}, **settings) / "final"
    )
    torch.testing.assert_close(weights(still / "generation"), weights(first / "generation"), rtol=0, atol=0)
    assert ImageGenerator(still).depths([Image(str(halves / "A.png"))])[0].shape == (64, 64)
    with pytest.raises(UserError, match=r"generation\.depth_codec: this stage continues .* which has multi"):
        prepare(recipe(still, mixed, tmp_path / "other", generation=head | {"depth_codec": "single"}))


def test_a_stopped_run_resumes_to_the_same_bits(model_folder, mixed, tmp_path):
    settings = {"generation": HEAD, "max_steps": 3, "global_batch_size": 4}
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/STOP").touch()
    with pytest.raises(AssertionError):
        run(model_folder(), mixed, tmp_path / "broken", **settings)
    resumed, whole = (run(model_folder(), mixed, tmp_path / name, **settings) for name in ("broken", "whole"))
    for part in ("final", "final/generation"):
        torch.testing.assert_close(weights(resumed / part), weights(whole / part), rtol=0, atol=0)


def test_runs_with_and_without_generation_stop_and_validate_at_equal_text_tokens(
    model_folder, halves, tmp_path
):
    texts = [row(index, "is", "3") for index in range(4)]  # two tokens each, with the end of the turn
    held_out = write_lines(tmp_path / "valid.jsonl", [row(9, "the", "3")])
    settings = {"max_steps": None, "max_text_tokens": 12, "global_batch_size": 1, "eval_data": held_out}
    steps = []
    for name, rows, head in (("text", texts, None), ("both", texts + depth_rows(halves), HEAD)):
        data = write_lines(tmp_path / f"{name}.jsonl", rows)
        lines = metrics(
            run(model_folder(), data, tmp_path / name, generation=head, eval_text_tokens=4, **settings)
        )
        assert [line["text_tokens"] for line in lines if "eval_loss" in line] == [4, 8, 12]
        assert [line["text_tokens"] for line in lines] == np.cumsum(
            [n["target_tokens"] for n in lines]
        ).tolist()
        steps.append(len(lines))
    assert steps[0] == 6 < steps[1]


def test_a_recipe_and_its_data_must_agree_about_generation(model_folder, mixed, data, tmp_path):
    with pytest.raises(UserError, match="has a target_depth, but the recipe has no `generation` section"):
        prepare(recipe(model_folder(), mixed, tmp_path))
    with pytest.raises(UserError, match="has no generation record"):
        prepare(recipe(model_folder(), data, tmp_path, generation=HEAD))
    with pytest.raises(UserError, match="use multiples of 2"):
        prepare(recipe(model_folder(), mixed, tmp_path, generation=HEAD | {"size": "8x7"}))
    assert "Generation: 4 records" in "".join(
        summary(prepare(recipe(model_folder(), mixed, tmp_path, generation=HEAD)), 2)
    )


@pytest.mark.slow
def test_training_without_generation_imports_no_diffusers_and_only_geougs_keys(model_folder, data, tmp_path):
    program = (
        "import sys; from tests.training.support import run; run(*sys.argv[1:]);"
        "loaded = {name for name in sys.modules if name.startswith(('diffusers', 'mvstride.geoug'))};"
        "assert loaded == {'mvstride.geoug', 'mvstride.geoug.config'}, loaded"
    )
    subprocess.run([sys.executable, "-c", program, model_folder(), data, tmp_path], check=True)
