import numpy as np
import pytest

from mvstride.geoug.evaluation.gate_figures import GateFigures


def modes(never, always, probability, orders=1, per_scene=1, has_draft=True):
    """The decisions of three runs, from what each option order would give without and with depth."""

    def run(generates):
        return {
            str(at): {
                "question": str(at // orders),
                "cluster": str(at // orders // per_scene),
                "right": bool((always if generates(chance) else never)[at]),
                "draft_right": bool(never[at]) if has_draft else None,
                "probability": float(chance),
                "generated": bool(generates(chance)),
                "failed": False,
            }
            for at, chance in enumerate(probability)
        }

    return {"never": run(lambda p: False), "always": run(lambda p: True), "adaptive": run(lambda p: p > 0.5)}


def test_a_question_counts_only_if_every_order_is_right():
    gate = GateFigures(modes([1, 0, 1, 0], [0, 1, 1, 1], [0.1, 0.9, 0.2, 0.3], orders=2))
    values = {name: figure.value for name, figure in gate.figures.items()}
    assert [values[name] for name in ("never", "always", "adaptive", "oracle")] == [0, 0.5, 0.5, 1]
    assert (values["random gate"], values["always: harm rate"]) == (0.125, 0.5)
    assert [point[1:] for point in gate.curve] == [(0, 0), (0.25, 0.5), (0.5, 1), (0.75, 1), (1, 0.5)]


def test_a_gate_that_decides_before_drafting_is_measured_against_its_never_run():
    found = modes([1, 0, 1, 0], [1, 1, 1, 1], [0.5, 0.5, 0.1, 0.9], has_draft=False)
    assert GateFigures(found).figures["AUC"].value == 3.5 / 4
    del found["never"]
    assert not {"never", "AUC", "oracle", "random gate"} & GateFigures(found).figures.keys()


def test_intervals_hold_the_truth_for_a_blind_gate_although_scenes_go_together():
    """A gate that ignores the question gains nothing over the random one, and has an AUC of a half."""
    generator, covered, gains = np.random.default_rng(0), [], []
    for _ in range(150):
        never, always = (np.repeat(generator.random(30) < share, 3) for share in (0.4, 0.9))
        figures = GateFigures(modes(never, always, np.repeat(generator.random(30), 3), per_scene=3)).figures
        gain, auc = figures["adaptive - random gate"], figures["AUC"]
        covered.append([not gain.excludes_zero, auc.low < 0.5 < auc.high])
        gains.append([gain.value, (gain.high - gain.low) / 2])
    assert np.mean(covered, axis=0).min() > 0.9
    values, halves = np.transpose(gains)
    assert halves.mean() == pytest.approx(2 * values.std(), rel=0.2), "and they are no wider than need be"
