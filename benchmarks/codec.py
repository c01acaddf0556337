"""The depth codec's round trip through a real VAE, beside the single scale's, on built-in rooms.

python benchmarks/codec.py [--rooms 4] [--vae stabilityai/sd-vae-ft-mse]
"""

import argparse

import numpy as np
import torch

from mvstride.geoug.codec import decode_depth, encode_depth, fill_holes
from mvstride.geoug.config import Architecture
from mvstride.geoug.head.latent_codec import LatentCodec
from mvstride.scenes.rooms.build import RoomSettings, capture_room

SIZE = (192, 144)


def abs_rel(space: LatentCodec, given: np.ndarray, truth: np.ndarray, scales: str) -> float:
    """Unaligned, in percent, on the pixels where `truth` has a depth."""
    code = space.decode(space.encode(encode_depth(torch.from_numpy(given), scales)))
    known = truth > 0
    return 100 * float(np.mean(np.abs(decode_depth(code, scales).numpy()[known] / truth[known] - 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=4)
    parser.add_argument("--vae", default=Architecture().vae)
    arguments = parser.parse_args()
    space = LatentCodec(Architecture(vae=arguments.vae, size=SIZE, channels=[16])).load(torch.device("cpu"))
    settings = RoomSettings(palette="category", width=SIZE[0], height=SIZE[1], views=1, draft=True)
    depth = np.stack([capture_room(0, index, settings).frames[0].depth for index in range(arguments.rooms)])
    missing = np.random.default_rng(0).random((len(depth), SIZE[1] // 4, SIZE[0] // 4)) < 0.075
    holed = np.where(missing.repeat(4, 1).repeat(4, 2), 0, depth)
    both = ("multi", "single")
    cases = {
        f"rooms, {depth.min():.1f} to {depth.max():.1f} m": (depth, depth, both),
        "the same, ten times as far": (10 * depth, 10 * depth, both),
        "7.5% holes, filled": (np.stack(list(map(fill_holes, holed))), holed, both[:1]),
        "7.5% holes, left": (holed, holed, both[:1]),
    }
    print("AbsRel, %")
    for name, (given, truth, codecs) in cases.items():
        print(
            name,
            *(f"{scales} {abs_rel(space, given, truth, scales):.2f}" for scales in codecs),
            sep="  ",
            flush=True,
        )


if __name__ == "__main__":
    main()
