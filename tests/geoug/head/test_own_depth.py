"""The commands and the provider on a real head, with random weights."""

import shutil

import numpy as np
import PIL.Image
import pytest
import torch
from typer.testing import CliRunner

from mvstride.cli import app
from mvstride.geoug.config import Head
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.geoug.head.model import GenerationHead, save_head
from mvstride.geoug.providers import load_provider
from mvstride.inference import generator as generator
from mvstride.models.location import HEAD
from mvstride.records.record import Image, Message, Record
from tests.support import INFERENCE_CONFIG


@pytest.fixture(scope="module")
def model(model_folder, tmp_path_factory):
    folder = shutil.copytree(model_folder(), tmp_path_factory.mktemp("own") / "model")
    INFERENCE_CONFIG.save(folder)
    settings = Head(vae=None, size=(8, 8), channels=[16], layers_per_block=1, sampling_steps=1)
    width = generator.Generator(folder).policy.model.config.get_text_config().hidden_size
    torch.manual_seed(0)
    head = GenerationHead(settings, LatentCodec(settings, None).load(torch.device("cpu")), width)
    torch.nn.init.normal_(head.unet.conv_out.weight, std=0.02)
    save_head(head.settings, head.latent_codec, head.state_dict(), folder / HEAD)
    return folder


def test_the_live_policy_gives_the_commands_depth_without_a_second_copy(model, images, tmp_path, monkeypatch):
    def run(*arguments):
        assert CliRunner().invoke(app, ["geoug", *map(str, arguments)], catch_exceptions=False).exit_code == 0

    run("depth", model, *images[:3], "--out", tmp_path)
    run("view", model, images[0], "--instruction", "Turn left.", "--out", tmp_path / "view.png")
    assert PIL.Image.open(tmp_path / "view.png").size == PIL.Image.open(images[0]).size
    policy = generator.Generator(model).policy
    monkeypatch.setenv("MVSTRIDE_CACHE", str(tmp_path / "empty"))
    monkeypatch.delattr(generator, "load_for_inference")
    provider = load_provider("own", model)
    provider.share(policy)
    (depth,) = provider.depths([Record("0", (Message("user", (Image(str(images[2])),)),))])
    assert depth.std() > 0.01
    np.testing.assert_allclose(depth, np.load(tmp_path / "2.npy"), rtol=1e-3)
