"""Runs a list of recipes on several ranks, in one launch, since a launch takes many seconds."""

import atexit
import json
import os
import sys
from pathlib import Path

import torch

from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.training.recipe import recipe_of
from mvstride.training.trainer import train

if __name__ == "__main__":
    if "STANDIN_EXACT" in os.environ and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        from tests.standin import cluster

        cluster.join(1)
    ranks = Ranks()
    assert ranks.launched and ranks.count == (torch.cuda.device_count() or int([*sys.argv, 2][2]))
    for values in json.loads(Path(sys.argv[1]).read_text()):
        folder = Path(values["output_dir"])
        if values.pop("stop", False):
            folder.mkdir(exist_ok=True)
            ranks.on_main((folder / "STOP").touch)
        try:
            train(recipe_of(values), ranks)
        except UserError as error:
            (folder / f"error-{ranks.index}.txt").write_text(str(error))
    # Stands for gloo's threads, which now and then abort a process while Python shuts down.
    if ranks.device.type == "cpu":
        atexit.register(os.abort)
    ranks.exit(0)
