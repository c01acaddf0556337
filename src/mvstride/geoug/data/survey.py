"""The work that scenes can do side by side: their generation records, and their candidate questions."""

import os
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from mvstride.errors import UserError
from mvstride.geoug.data import candidates, targets
from mvstride.geoug.data.image_points import Picture, find_points
from mvstride.geoug.data.rows import Origin
from mvstride.geoug.data.settings import DataSettings
from mvstride.questions.generation.dataset import lines
from mvstride.questions.generation.duplicates import SceneKeys
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes import Scene, load_scene


@dataclass(slots=True)
class Survey:
    origin: Origin
    keys: SceneKeys
    has_maps: bool
    lines: dict[str, list[str]]
    """Generation records, by their file."""
    pictures: dict[int, Picture]
    candidates: np.ndarray


def numbers(*keys: object) -> np.random.Generator:
    return np.random.default_rng(Random("/".join(map(str, keys)).encode(errors="replace")).getrandbits(64))


def survey(folder: Path, out: Path, settings: DataSettings) -> Survey | str:
    """What a scene offers, or what is wrong with it."""
    try:
        return _survey(load_scene(folder), out, settings)
    except (UserError, OSError) as error:
        return str(error)
    except (ArithmeticError, ValueError) as error:
        return f"{folder}: its geometry cannot be used: {error}"


def _survey(scene: Scene, out: Path, settings: DataSettings) -> Survey:
    if not scene.scale_known:
        raise UserError(
            f"{scene.folder}: its scale is unknown, and these records state depths and moves in metres"
        )
    layout = SceneLayout(scene, GeneratorSettings(filters=settings.filters, view_pairs=1, view_sets=1))
    split = settings.splits.of(scene.name)
    origin = Origin(
        scene.name, scene.source, split, Path(os.path.relpath(scene.folder.resolve(), out)).as_posix()
    )
    written = {}
    if split == "test" or split in settings.generation_from:
        writer, suffix = targets.Targets(scene, layout, origin, settings), "-test" * (split == "test")
        written = {task + suffix: lines(writer.rows(task), out) for task in targets.TASKS}

    questions, rng = settings.questions, numbers(settings.seed, scene.name)
    pictures, found = {}, [np.zeros(0, candidates.CANDIDATE)]
    for index in layout.views if questions.wanted(split) else ():
        if seen := find_points(scene, layout, index):
            pictures[index] = seen[0]
            for task in sorted(set(questions.tasks)):
                found.append(candidates.in_view(*seen, task, questions, rng))
                found[-1]["view"] = index
    best = candidates.shortlist(
        np.concatenate(found), questions.wanted(split), split in questions.balanced, rng
    )
    has_maps = any(view.depth and view.mask for view in scene.views)
    return Survey(origin, SceneKeys.of(layout), has_maps, written, pictures, best)
