"""AbsRel and delta-1 of one predicted depth map, as it is and after each of three alignments to the truth."""

from typing import NamedTuple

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
    counts = [min(side, FIT_SIDE) for side in valid.shape]
    centres = np.meshgrid(
        *(((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(counts, valid.shape, strict=True))
    )
    if valid[*centres].all():
        return centres[0].ravel(), centres[1].ravel()
    cells, offsets = [], []
    for count, side in zip(counts, valid.shape, strict=True):
        place = (np.arange(side) + 0.5) * count / side
        cells.append(place.astype(int))
        offsets.append((place % 1 - 0.5) ** 2)
    rows, columns = np.nonzero(valid)
    cell, distance = cells[0][rows] * FIT_SIDE + cells[1][columns], offsets[0][rows] + offsets[1][columns]
    np.minimum.at(nearest := np.ones(FIT_SIDE**2), cell, distance)
    tied = np.flatnonzero(distance == nearest[cell])
    chosen = tied[np.unique(cell[tied], return_index=True)[1]]
    return rows[chosen], columns[chosen]


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """The order that sorts `values`, and the median's place in it."""
    order = np.argsort(values)
    sums = np.cumsum(weights[order])
    return order, int(np.searchsorted(sums, sums[-1] / 2))


def fit_scale(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The scale with the least AbsRel: the median of truth/predicted, weighted by its inverse."""
    order, middle = _weighted_median(ratios := truth / predicted, 1 / ratios)
    return float(ratios[order[middle]])


class _Fit(NamedTuple):
    scale: float
    shift: float
    error: float
    slope: float
    """The derivative of the error with respect to the scale."""


def fit_affine(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The scale and shift with the least AbsRel.

    At any scale the best shift is a weighted median, and the error left is convex and piecewise linear in
    the scale. So tangents from both sides meet at its minimum, ten times sooner than a linear program does.
    """
    weights = 1 / truth

    def at(scale: float) -> _Fit:
        order, middle = _weighted_median(shifts := truth - scale * predicted, weights)
        pulls = (weights * (predicted - predicted[order[middle]]))[order]
        shift = shifts[order[middle]]
        return _Fit(
            scale, shift, weights @ np.abs(shifts - shift), pulls[:middle].sum() - pulls[middle:].sum()
        )

    best = low = high = at(step := fit_scale(predicted, truth))
    while low.slope > 0:
        low, step = at(low.scale - step), 2 * step
    while high.slope < 0:
        high, step = at(high.scale + step), 2 * step
    while low.slope < 0 < high.slope:
        gap = high.error - high.slope * (high.scale - low.scale) - low.error
        best = at(low.scale + gap / (low.slope - high.slope))
        floor = low.error + low.slope * (best.scale - low.scale)
        if best.error - floor < 1e-9 * len(truth) or not low.scale < best.scale < high.scale:
            break
        low, high = (best, high) if best.slope < 0 else (low, best)
    return min(best, low, high, key=lambda fit: fit.error)[:2]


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
    given, wanted = predicted[valid], truth[valid]
    if not (known := given > 0).any():
        return dict.fromkeys(ALIGNMENTS, _errors(given, wanted))
    few = _subsample(valid & (predicted > 0))
    pair = predicted[few].astype(float), truth[few].astype(float)
    scale, shift = map(float, fit_affine(*pair))
    slope, offset = _fit_inverse(given[known], wanted[known])
    inverse = 1 / np.maximum(slope / np.where(known, given, 1) + offset, 1 / wanted.max())
    aligned = (given, fit_scale(*pair) * given, scale * given + shift, inverse)
    return {name: _errors(depth * known, wanted) for name, depth in zip(ALIGNMENTS, aligned, strict=True)}
