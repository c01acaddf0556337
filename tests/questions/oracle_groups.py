"""A world rebuilt from the text of a group's sub-answers, with no access to the scene.

It follows the summary style, whose groups start from camera 1. `replay` checks the chains that derive.
"""

import re

import numpy as np

from tests.questions.oracle import boxes_in, signed, subject_of
from tests.questions.oracle_world import UP, turned


class ToldWorld:
    near = 22.5

    def __init__(self, meta):
        self.images = range(len(meta["views"]))
        self.steps = [
            (step["task"], tuple(map(meta["views"].index, step["views"])), step["question"], step["answer"])
            for step in meta["steps"]
        ]

    def told(self, tasks, images, phrase=None):
        [answer] = [
            answer
            for task, on, _, answer in self.steps
            if task in tasks and on == images and (phrase is None or subject_of(answer) == phrase)
        ]
        return answer

    def image_of(self, phrase):
        tasks = ("ground_distance", "region_position", "object_facing", "size_ratio")
        return next(
            on[0] for task, on, _, answer in self.steps if task in tasks and subject_of(answer) == phrase
        )

    def camera(self, image):
        if image == 0:
            return np.zeros(3), np.array([1.0, 0, 0])
        [pair] = [on for task, on, _, _ in self.steps if task == "camera_turn" and on[1] == image]
        position, ahead = self.camera(pair[0])
        if any(task == "forward_shift" for task, *_ in self.steps):
            forward, right = (signed(self.told([t], pair), " m") for t in ("forward_shift", "sideways_shift"))
            position = position + forward * ahead + right * np.cross(ahead, UP)
        else:
            position = np.full(3, np.nan)
        return position, turned(ahead, signed(self.told(["camera_turn"], pair), "°"))

    def at(self, image, phrase):
        position, ahead = self.camera(image)
        if phrase is None:
            return position
        bearing = signed(self.told(["object_bearing", "region_position"], (image,), phrase), "°")
        distance = signed(self.told(["ground_distance", "region_position"], (image,), phrase), " m")
        return position + distance * turned(ahead, bearing)

    def ahead(self, image, phrase):
        if phrase is None:
            return self.camera(image)[1]
        [(image,)] = [on for task, on, *_ in self.steps if task == "object_facing"]
        return turned(self.camera(image)[1], signed(self.told(["object_facing"], (image,), phrase), "°"))

    def tilt_change(self):
        return signed(self.told(["tilt_change"], (0, 1)), "°")

    def size(self, image, phrase, measure):
        answer = self.told(["size_ratio"], (image,), phrase)
        assert {"height": "tall", "length": "long", "top": "tops"}[measure] in answer
        return signed(answer, " m")

    def count(self, plurals):
        """The boxes, less those that a match shows to be a repeat."""
        boxes, repeats = [], set()
        for task, on, question, answer in self.steps:
            if task == "category_boxes":
                assert re.search("|".join(plurals), question)
                boxes.append([(on[0], *box) for box in boxes_in(answer)])
            elif task == "object_match":
                repeats |= {(on[1], *box) for box in boxes_in(answer)}
        assert len(boxes) == len(self.images) * len(plurals)
        return sum(box not in repeats for found in boxes for box in found)

    def needs_several_images(self, mentions):
        return True
