"""The functions of docs/api.md, called with strings as a notebook would."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import mvstride
from tests.training.support import ROOT, SETTINGS, metrics


def test_importing_the_package_loads_no_library():
    code = "import sys, mvstride; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "mvstride" in loaded and not {"torch", "numpy", "pydantic"} & set(loaded)


def test_the_stub_and_the_page_list_what_is_exported():
    stub, page = Path(mvstride.__file__).with_suffix(".pyi").read_text(), (ROOT / "docs/api.md").read_text()
    for name in mvstride.__all__:
        assert f"from {getattr(mvstride, name).__module__} import {name} as {name}\n" in stub
        assert f"mvstride.{name}" in page
    with pytest.raises(AttributeError, match="no attribute 'fit'"):
        _ = mvstride.fit


def test_a_model_is_trained_evaluated_and_asked(model_folder, data, images, tmp_path):
    out = tmp_path / "run"
    recipe = mvstride.load_recipe(
        str(ROOT / "recipes/stage1.yaml"), model=model_folder(), data=data, output_dir=out, **SETTINGS
    )
    out.mkdir()
    (out / "STOP").touch()
    stopped = mvstride.train(recipe)
    assert not stopped and stopped.model is None and len(stopped.metrics) == 1

    result = mvstride.train(str(out / "recipe.yaml"))
    assert result and result.model == out / "final"
    assert result.metrics == metrics(out) and [line["step"] for line in result.metrics] == [1, 2]

    scores = mvstride.evaluate(result.model, [data], out=str(tmp_path / "eval"), limit=2, max_new_tokens=2)
    assert scores == {"records": json.loads((tmp_path / "eval/records/score.json").read_text())}
    answer = mvstride.ask(str(result.model), [str(images[0])], "is it left", max_new_tokens=2)
    assert answer.text == mvstride.ask(result.model, images[0], "<image>is it left", max_new_tokens=2).text
