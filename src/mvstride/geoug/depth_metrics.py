"""AbsRel and delta-1 of one predicted depth map, as it is and after each of three alignments to the truth."""

import numpy as np

ALIGNMENTS = ("raw", "scale", "scale and shift", "inverse-depth affine")
FIT_SIDE = 64
FARTHEST = 1000
"""True depth beyond this many times the image's first percentile is sky or a sensor's fault."""


def valid_pixels(truth: np.ndarray) -> np.ndarray:
    known = np.isfinite(truth) & (truth > 0)
    return known & (truth <= FARTHEST * np.percentile(truth[known], 1))


def _subsample(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each cell of a 64x64 grid, the valid pixel that is nearest to its centre."""
    cells, offsets = [], []
    for side in valid.shape:
        place = (np.arange(side) + 0.5) * min(side, FIT_SIDE) / side
        cells.append(place.astype(int))
        offsets.append((place % 1 - 0.5) ** 2)
    rows, columns = np.nonzero(valid)
    cell, distance = cells[0][rows] * FIT_SIDE + cells[1][columns], offsets[0][rows] + offsets[1][columns]
    np.minimum.at(nearest := np.ones(FIT_SIDE**2), cell, distance)
    tied = np.flatnonzero(distance == nearest[cell])
    chosen = tied[np.unique(cell[tied], return_index=True)[1]]
    return rows[chosen], columns[chosen]


def fit_scale(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The scale with the least AbsRel: the median of truth/predicted, weighted by its inverse."""
    ratios = np.sort(truth / predicted)
    weights = np.cumsum(1 / ratios)
    return float(ratios[np.searchsorted(weights, weights[-1] / 2)])


def fit_affine(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The scale and shift with the least AbsRel, exactly: the multipliers of the fit's dual program."""
    from scipy.optimize import linprog

    terms = np.stack([predicted, np.ones_like(predicted)]) / truth
    solved = linprog(
        -np.ones(len(truth)), A_eq=terms, b_eq=[0, 0], bounds=(-1, 1), options={"presolve": False}
    )
    scale, shift = -solved.eqlin.marginals
    return float(scale), float(shift)


def _fit_inverse(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Least squares in inverse depth."""
    given, wanted = 1 / predicted, 1 / truth
    centred = given - given.mean()
    scale = centred @ wanted / (centred @ centred) if np.ptp(given) else 0.0
    return scale, wanted.mean() - scale * given.mean()


def _errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """A prediction at or below zero is never within the ratio."""
    return {
        "abs_rel": float(np.mean(np.abs(predicted - truth) / (truth + 1e-6))),
        "delta_1": float(np.mean((predicted < 1.25 * truth) & (truth < 1.25 * predicted))),
    }


def depth_errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, dict[str, float]]:
    """alignment -> metric -> value, for maps of one shape. A hole in the prediction counts as 0 m."""
    valid = valid_pixels(truth)
    given, wanted = predicted[valid].astype(float), truth[valid].astype(float)
    if not (known := given > 0).any():
        return dict.fromkeys(ALIGNMENTS, _errors(given, wanted))
    few = _subsample(valid & (predicted > 0))
    pair = predicted[few].astype(float), truth[few].astype(float)
    scale, shift = fit_affine(*pair)
    slope, offset = _fit_inverse(given[known], wanted[known])
    inverse = 1 / np.maximum(slope / np.where(known, given, 1) + offset, 1 / wanted.max())
    aligned = (given, fit_scale(*pair) * given, scale * given + shift, inverse)
    return {name: _errors(depth * known, wanted) for name, depth in zip(ALIGNMENTS, aligned, strict=True)}
