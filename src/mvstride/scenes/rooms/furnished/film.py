"""From light to a picture: smoothing away the noise of random rays, and a camera's response."""

from collections.abc import Sequence

import numpy as np

from mvstride.scenes.rooms.furnished.textures import GAMMA

# Exposure brings a view's typical light to this level. It follows the view's brightness only in part.
TYPICAL_LIGHT, MIDDLE_GREY, ADAPTATION = 0.9, 0.27, 0.3
CONTRAST, VIGNETTE, SENSOR_NOISE = 1.22, 0.25, 1.2


def smooth(
    values: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    taps: Sequence[tuple[int, float]],
    tolerance: float,
    labels: np.ndarray | None = None,
) -> np.ndarray:
    """Average (channels, height, width) `values` over each surface, first across and then down.

    Each tap is a step in pixels and its weight. A neighbour counts less as its normal differs, and as it lies
    more than `tolerance` metres off the pixel's plane, and hardly at all if its label differs.
    """
    for axis in (2, 1):
        total, weights = values.copy(), np.ones(values.shape[1:], dtype=np.float32)
        for step, weight in taps:
            near, far = (
                (..., part, *[slice(None)] * (2 - axis)) for part in (slice(-step), slice(step, None))
            )
            apart = points[far] - points[near]
            off = np.abs((apart * normals[near]).sum(axis=0)) + np.abs((apart * normals[far]).sum(axis=0))
            alike = np.maximum((normals[near] * normals[far]).sum(axis=0), 0) ** 2
            share = (
                weight * (0.03 + 0.97 * alike * alike) / (1 + np.square(np.square(off * (0.5 / tolerance))))
            )
            if labels is not None:
                share[labels[near] != labels[far]] *= 0.02
            for here, there in ((near, far), (far, near)):
                total[here] += share * values[there]
                weights[here] += share
        values = total / weights
    return values


def pane_light(light: np.ndarray) -> np.ndarray:
    """How bright a window is drawn, given (3, n) samples of a view's light: so that its view still shows."""
    return np.float32(3.2) * np.median(light, axis=1, keepdims=True)


def develop(radiance: np.ndarray, light: np.ndarray, seed: int) -> np.ndarray:
    """(3, height, width) radiance as bytes. `light` is (3, n) samples of what a white surface would give."""
    typical = np.median(light[:, :: max(1, light.shape[1] // 2000)], axis=1) + 1e-6
    gain = TYPICAL_LIGHT / typical.mean()
    gain *= (MIDDLE_GREY / (gain * np.minimum(radiance[:, ::4, ::4], 2 / gain).mean() + 1e-6)) ** ADAPTATION
    balance = (typical.mean() / typical) ** 0.45
    _, height, width = radiance.shape
    x, y = (np.square(np.arange(side, dtype=np.float32) - (side - 1) / 2) for side in (width, height))
    exposed = radiance * (gain * balance).astype(np.float32)[:, None, None]
    exposed *= 1.08 - (x + y[:, None]) * np.float32(VIGNETTE / (x[0] + y[0]))
    np.maximum(exposed, 0, out=exposed)
    shown = (exposed / np.sqrt(np.float32(0.75) + exposed * exposed)) ** np.float32(CONTRAST / GAMMA) * 262
    shown += np.random.default_rng(seed).standard_normal((height, width), dtype=np.float32) * SENSOR_NOISE
    return np.stack(shown.clip(0, 255).astype(np.uint8), axis=-1)
