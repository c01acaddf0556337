import functools
import json
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="use the GPU, and run the tests that need one")


def pytest_configure(config):
    """Most tests hold results to a CPU's exact arithmetic, so they and their subprocesses see no GPU."""
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not item.config.getoption("--gpu"):
        pytest.skip("needs --gpu")


@pytest.fixture(scope="session")
def samples():
    """The folder of real third-party files. Tests that need it skip without it."""
    if not os.environ.get("MVSTRIDE_SAMPLES"):
        pytest.skip("MVSTRIDE_SAMPLES is not set")
    return Path(os.environ["MVSTRIDE_SAMPLES"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the record cache of tests apart from the user's."""
    os.environ["MVSTRIDE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Gives the folder of a tiny random model of a family."""
    from tests.support import WRITERS

    return functools.cache(
        lambda family="qwen3_vl": WRITERS[family](tmp_path_factory.mktemp(family) / "model")
    )


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    from tests.support import write_images

    return write_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="session")
def data(tmp_path_factory, images):
    from tests.training.support import write_data

    return write_data(tmp_path_factory.mktemp("data") / "train.jsonl", images)


@pytest.fixture(scope="session")
def real_processor_model(samples, tmp_path_factory):
    """A tiny random Qwen3-VL with Qwen's own tokenizer, chat template and image processor."""
    from transformers import AutoProcessor, Qwen3VLForConditionalGeneration

    from mvstride.models.tiny import make_config

    folder = tmp_path_factory.mktemp("real-processor")
    processor = AutoProcessor.from_pretrained(samples / "qwen3-vl" / "4B-Instruct")
    config = make_config(processor.tokenizer, tie_word_embeddings=True, text_config={"hidden_size": 32})
    Qwen3VLForConditionalGeneration(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture
def mvstride():
    """Runs a command in this process and returns what it printed. A `UserError` is raised as it is."""

    from mvstride.cli import app

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def score(mvstride, tmp_path):
    """Scores responses: a mapping from ids, or a list that answers ids 0, 1, 2, ..."""

    def run(benchmark, data, responses):
        pairs = responses.items() if isinstance(responses, dict) else enumerate(responses)
        path = tmp_path / "predictions.jsonl"
        path.write_text("".join(json.dumps({"id": id, "response": text}) + "\n" for id, text in pairs))
        return json.loads(mvstride("score", benchmark, "--data", data, "--predictions", path, "--json"))

    return run


@pytest.fixture(scope="module")
def browser():
    """Chromium, driven by Playwright."""
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
