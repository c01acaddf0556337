"""Runs a list of recipes on two ranks, in one launch, since a launch takes many seconds."""

import atexit
import json
import os
import sys
from pathlib import Path

from mvstride.errors import UserError
from mvstride.training.ranks import Ranks
from mvstride.training.recipe import Recipe
from mvstride.training.trainer import train

if __name__ == "__main__":
    ranks = Ranks()
    assert ranks.count == 2
    for values in json.loads(Path(sys.argv[1]).read_text()):
        folder = Path(values["output_dir"])
        if values.pop("stop", False):
            folder.mkdir(exist_ok=True)
            ranks.on_main((folder / "STOP").touch)
        try:
            train(Recipe(**values), ranks)
        except UserError as error:
            (folder / f"error-{ranks.index}.txt").write_text(str(error))
    # Stands for gloo's threads, which now and then abort a process while Python shuts down.
    atexit.register(os.abort)
    ranks.exit(0)
