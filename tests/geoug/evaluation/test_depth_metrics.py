import numpy as np
import pytest

from mvstride.geoug.evaluation.depth_metrics import ALIGNMENTS, depth_errors, fit_affine, fit_scale

TRUTH = np.random.default_rng(0).uniform(1, 8, (70, 90)).astype(np.float32)


@pytest.mark.parametrize(
    ("predicted", "undone_by"),
    [
        (TRUTH, ALIGNMENTS),
        (2 * TRUTH, ALIGNMENTS[1:]),
        (2 * TRUTH + 3, ["scale and shift"]),
        (1 / (2 / TRUTH + 0.5), ["inverse-depth affine"]),
        (np.full_like(TRUTH, 3), []),
    ],
)
def test_each_alignment_undoes_its_own_distortion_and_no_other(predicted, undone_by):
    errors = depth_errors(predicted, TRUTH)
    assert [name for name in ALIGNMENTS if errors[name]["abs_rel"] < 1e-4] == list(undone_by)


@pytest.mark.parametrize("kind", ["noisy", "inverted", "tied", "nearly flat"])
def test_the_fits_are_the_exact_minima_of_relative_error(kind):
    """The best scale passes through one of the points, and the best line through two."""
    generator = np.random.default_rng(1)
    for _ in range(20):
        truth = generator.uniform(1, 9, 30)
        noisy = truth * generator.lognormal(0.3, 0.3, 30) + 1
        truth = truth.round() if kind == "tied" else truth
        predicted = {"inverted": 50 / noisy, "tied": noisy.round(), "nearly flat": 3 + noisy / 1e5}.get(
            kind, noisy
        )
        first, second = np.nonzero(predicted[:, None] > predicted)
        scales = (truth[first] - truth[second]) / (predicted[first] - predicted[second])
        lines = np.stack([scales, truth[first] - scales * predicted[first]], axis=1)
        through_zero = np.stack([truth / predicted, 0 * truth], axis=1)
        for fit, candidates in (
            (fit_affine(predicted, truth), lines),
            ((fit_scale(predicted, truth), 0), through_zero),
        ):
            found, *others = abs(np.vstack([fit, candidates]) @ [predicted / truth, 1 / truth] - 1).sum(
                axis=1
            )
            assert found == pytest.approx(min(others))


def test_holes_and_sky_in_the_truth_do_not_count_but_holes_in_the_prediction_do():
    truth, predicted = np.full((10, 10), 2.0), np.full((10, 10), 2.2)
    truth[0], truth[1] = 0, 5000
    assert depth_errors(predicted, truth)["raw"] == pytest.approx({"abs_rel": 0.1, "delta_1": 1}, abs=1e-5)
    predicted[2:4] = 0
    for name in ALIGNMENTS[1:]:
        assert depth_errors(predicted, truth)[name] == pytest.approx(
            {"abs_rel": 0.25, "delta_1": 0.75}, abs=1e-5
        )
    assert depth_errors(0 * predicted, truth)["scale"]["delta_1"] == 0


def test_sparse_truth_is_fitted_wherever_its_pixels_lie():
    truth = np.zeros((640, 640))
    truth[::10, ::10] = TRUTH[:64, :64]
    assert depth_errors(2 * truth + 3, truth)["scale and shift"]["abs_rel"] < 1e-4


def test_a_prediction_that_alignment_makes_negative_is_not_within_the_ratio():
    truth = np.arange(1.0, 11)[None]
    predicted = truth + 10
    predicted[0, 5] = 1
    assert depth_errors(predicted, truth)["scale and shift"]["delta_1"] == 0.9
