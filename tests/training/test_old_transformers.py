"""`final/` loads in transformers 4.57, which evaluation kits pin, if its base does.

MVSTRIDE_OLD_TRANSFORMERS names a folder into which `pip install --target` put that version.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import product

import pytest
import torch

from tests.training import old_transformers
from tests.training.support import run, update, weights

pytestmark = pytest.mark.slow
CASES = list(product(["dense", "tied", "moe"], ["full", "lora"]))


def in_old_transformers(*arguments):
    if not (overlay := os.environ.get("MVSTRIDE_OLD_TRANSFORMERS")):
        pytest.skip("MVSTRIDE_OLD_TRANSFORMERS is not set")
    command = [sys.executable, "-P", old_transformers.__file__, *arguments]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": overlay}, capture_output=True, text=True)
    assert not done.returncode, done.stderr[-3000:]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model_folder, data):
    folder = tmp_path_factory.mktemp("old")
    for name in ("tokenizer.json", "chat_template.jinja"):
        shutil.copy(model_folder() / name, folder)
    in_old_transformers("bases", folder)
    for base, tuning in CASES:
        lora = {"r": 2} if tuning == "lora" else None
        run(folder / base, data, folder / f"{base}-{tuning}", lora=lora, learning_rate=0.01, max_steps=1)
    in_old_transformers("logits", *folder.glob("*/final"))
    return folder


@pytest.mark.parametrize(("base", "tuning"), CASES)
def test_both_versions_give_the_same_logits(folder, base, tuning):
    trained = folder / f"{base}-{tuning}"
    theirs = torch.tensor(json.loads((trained / "logits.json").read_text()))
    torch.testing.assert_close(theirs, old_transformers.logits(trained / "final"), rtol=0, atol=1e-4)
    assert len(theirs) < 50, "the processor must have the run's image budget"
    moves = update(trained, folder / base)
    assert 1e-4 < max(move.abs().max() for move in moves.values()) < 0.2
    assert tuning == "lora" or all(move.any() for name, move in moves.items() if ".experts." in name)


@pytest.mark.parametrize(("base", "tuning"), CASES)
def test_the_base_s_files_and_layout_are_kept(folder, base, tuning):
    start, final = folder / base, folder / f"{base}-{tuning}/final"
    assert {n: w.shape for n, w in weights(final).items()} == {n: w.shape for n, w in weights(start).items()}
    changed = {path.name for path in start.iterdir() if path.read_bytes() != (final / path.name).read_bytes()}
    assert {name for name in changed if ".safetensors" not in name} == {"preprocessor_config.json"}
