"""How well an object's colour and size tell its category, in each kind of built-in room.

    python benchmarks/realism/shortcuts.py [--assets DIR] [--rooms N]

A random forest learns on the rooms of one seed, and is tested on those of the next. Colour is the median of
an object's pixels, and size its box's three sides. The score is the mean accuracy over categories.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from mvstride.scenes.rooms.build import RoomSettings, capture_room
from mvstride.scenes.rooms.interior import check_assets

MIN_PIXELS = 20
FEATURES = {"colour": slice(0, 6), "size": slice(6, 9), "both": slice(0, 9)}


def describe(seed: int, rooms: int, **values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Features and categories of the objects that show."""
    settings = RoomSettings(width=96, height=72, views=5, draft=True, **values)
    digest = check_assets(settings) if settings.assets else ""
    features, categories = [], []
    for index in range(rooms):
        room = capture_room(seed, index, settings, digest)
        masks, images = np.array([frame.mask for frame in room.frames]), np.array(room.images)
        for label, item in enumerate(room.objects, start=1):
            if len(pixels := images[masks == label]) >= MIN_PIXELS:
                colour = np.median(pixels, axis=0) + 1
                features.append([*colour, *colour / colour.sum(), *item.size])
                categories.append(item.category)
    return np.array(features), np.array(categories)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--assets", type=Path)
    parser.add_argument("--rooms", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    kinds: dict[str, dict[str, Any]] = {palette: {"palette": palette} for palette in ("category", "varied")}
    if arguments.assets:
        kinds["furnished"] = {"assets": arguments.assets}
    for name, values in kinds.items():
        (x, y), (test_x, test_y) = (describe(arguments.seed + n, arguments.rooms, **values) for n in (0, 1))
        categories, scores = np.unique(test_y), []
        for feature, columns in FEATURES.items():
            forest = RandomForestClassifier(50, class_weight="balanced", random_state=0).fit(x[:, columns], y)
            right = forest.predict(test_x[:, columns]) == test_y
            scores.append(f"{feature} {np.mean([right[test_y == one].mean() for one in categories]):.0%}")
        print(f"{name:10}{len(test_y):5} objects, chance 1/{len(categories)}:", ", ".join(scores), flush=True)


if __name__ == "__main__":
    main()
