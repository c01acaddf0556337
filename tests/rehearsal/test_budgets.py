"""The rehearsal at two layers and a few steps. A count that grows is a stall or a waste on real GPUs."""

import pytest

from tests.rehearsal.rehearse import rehearse

pytestmark = pytest.mark.standin
# The most of each figure. Memory and traffic have a margin of about 5% over what they are now.
# Decode graphs are captured only for new shapes, which depend on the data. A step uses about nine shapes.
COMMON = {"graph_breaks": 0, "illegal_calls": 0, "graphs_after_step_2": 0, "host_syncs_per_row": 3}
BUDGETS = {
    "stage1": COMMON
    | {"compiled_graphs": 3, "cudnn_plans": 0, "reserved_gib": 14.5, "wire_gb_per_step": 6.4},
    "stage3": COMMON
    | {"compiled_graphs": 6, "captures_per_step": 3, "reserved_gib": 20.6, "wire_gb_per_step": 9.7},
}


@pytest.mark.parametrize("name", BUDGETS)
def test_the_cuda_path_keeps_to_its_budgets(name):
    figures = rehearse(name, layers=2, steps=4)
    assert {key: figures[key] for key, most in BUDGETS[name].items() if figures[key] > most} == {}
    assert figures["reductions_per_step"] == pytest.approx(1, abs=0.01)
    assert figures["cudnn_plans"] <= figures["captures"], "only the few shapes of graphs may use cuDNN"
    assert figures["estimated_gib"] == pytest.approx(figures["peak_gib"], rel=0.1)
