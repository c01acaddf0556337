"""`python -m mvstride.pipeline PLAN STEP`: what each rank of a launched step or of a Slurm job runs."""

import sys
from pathlib import Path

from mvstride.errors import UserError, plain_errors
from mvstride.machine import set_up_process
from mvstride.pipeline.cluster import fetch
from mvstride.pipeline.folder import refuse_if_replaced
from mvstride.pipeline.plan import Plan
from mvstride.pipeline.runner import perform
from mvstride.pipeline.steps import steps_of
from mvstride.settings import load_settings

if __name__ == "__main__":
    set_up_process()
    with plain_errors():
        if len(sys.argv) != 3:
            raise UserError("usage: python -m mvstride.pipeline RUN/plan.yaml STEP")
        stored = Path(sys.argv[1])
        plan = load_settings(Plan, stored)
        if sys.argv[2] == fetch.STEP:
            fetch.download(plan)
        elif sys.argv[2] in (steps := steps_of(plan)):
            refuse_if_replaced(plan, stored)
            perform(plan, steps[sys.argv[2]])
        else:
            raise UserError(f"the steps of {stored} are {', '.join(steps)}")
