"""What the scripts in train/ run."""

import sys
from pathlib import Path

from mvstride.errors import UserError, plain_errors
from mvstride.machine import set_up_process
from mvstride.settings import parse_overrides
from mvstride.training.recipe import Stage, load_recipe
from mvstride.training.run.stopping import STOPPED


def main(stage: Stage) -> None:
    usage = f"usage: accelerate launch train/{stage}.py RECIPE [--key value ...]"
    if {"-h", "--help"} & set(sys.argv[1:2]):
        print(usage)
        return
    set_up_process()
    with plain_errors():
        if len(sys.argv) < 2 or sys.argv[1].startswith("--"):
            raise UserError(usage)
        recipe = load_recipe(Path(sys.argv[1]), parse_overrides(sys.argv[2:]), stage)

        from mvstride.training.ranks import Ranks  # torch loads only once the recipe is known to be valid
        from mvstride.training.trainer import train

        ranks = Ranks()
        ranks.exit(0 if train(recipe, ranks) else STOPPED)
