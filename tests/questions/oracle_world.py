"""What is true of a scene, from scene.json alone. Like `oracle`, it imports nothing from mvstride."""

import json
from functools import cache

import numpy as np

UP = np.array([0.0, 0.0, 1.0])
AREAS = {
    "sleeping area": "bed",
    "seating area": "sofa",
    "dining area": "dining table",
    "work area": "desk",
    "cooking area": "stove",
    "bathing area": "bathtub",
    "laundry area": "washing machine",
    "entrance area": "door",
}
# Half a sector, less the margin that the generator promises.
NEAR = 22.5 - 6 + 1e-6


def flat(vector):
    vector = vector - UP * (vector @ UP)
    return vector / np.linalg.norm(vector)


def angle_between(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b))


def rightward(ahead, direction):
    """Degrees by which `direction` lies to the right of `ahead`."""
    return np.degrees(np.arctan2(direction @ np.cross(flat(ahead), UP), direction @ flat(ahead)))


def turned(ahead, degrees_right):
    angle = np.radians(degrees_right)
    return np.cos(angle) * ahead + np.sin(angle) * np.cross(ahead, UP)


def is_plural_of(word, category):
    if category == "person":
        return word in ("people", "person")
    if " of " in category:  # vases of flowers
        return word in (category, category.replace(" of ", "s of "))
    return word in (category + "s", category + "es", category[:-1] + "ves", category[:-1] + "ies", category)


@cache
def read_scene(folder):
    scene = json.loads((folder / "scene.json").read_text())
    return scene, {item["id"]: item for item in scene["objects"]}


class TrueWorld:
    """A record's images, known by their file names, in the scene's own frame."""

    near = NEAR

    def __init__(self, folder, images):
        self.scene, self.objects = read_scene(folder)
        names = [image.rpartition(f"{folder.name}/")[2] for image in images]
        views = self.scene["views"]
        views = views + [views[retake["view"]] | retake for retake in self.scene.get("retakes", ())]
        self.views = [next(v for v in views if v["image"] == name) for name in names]
        self.poses = [np.array(view["camera_to_world"]) for view in self.views]

    def sighted(self, image, word):
        """Everything with a pixel in the image that could be called `word`, from left to right."""
        sightings = self.views[image]["sightings"]
        found = [i for i in sightings if self.objects[i]["category"].lower().endswith(word.lower())]
        return sorted(found, key=lambda i: sightings[i]["box"][0] + sightings[i]["box"][2])

    def find(self, image, phrase):
        place, _, rest = phrase.partition(" ")
        if place not in ("leftmost", "middle", "rightmost"):
            [found] = self.sighted(image, AREAS.get(phrase, phrase))
        else:
            rivals = self.sighted(image, rest)
            assert len(rivals) == 3 if place == "middle" else len(rivals) > 1
            found = rivals[{"leftmost": 0, "middle": 1, "rightmost": -1}[place]]
        sighting = self.views[image]["sightings"][found]
        assert sighting["visible"] >= 0.5 and sighting["truncation"] <= 0.4
        return found

    def image_of(self, phrase):
        """The image that shows best the one thing in all the images that could be called `phrase`."""
        images, word = range(len(self.views)), AREAS.get(phrase, phrase)
        if phrase == "room corner":
            assert len({tuple(corner) for image in images for corner in self.corners_in(image)}) == 1
            return next(image for image in images if self.corners_in(image))
        [found] = {i for image in images for i in self.sighted(image, word)}
        seen = {image: self.views[image]["sightings"].get(found) for image in images}
        return next(i for i, s in seen.items() if s and s["visible"] >= 0.5 and s["truncation"] <= 0.4)

    def box(self, image, found):
        view = self.views[image]
        return np.array(view["sightings"][found]["box"]) * 1000 / ([view["width"], view["height"]] * 2)

    def at(self, image, phrase):
        if phrase is None:
            return self.poses[image][:3, 3]
        if phrase.endswith("room corner"):
            corners = self.corners_in(image)
            assert len(corners) == 1 + (phrase != "room corner")
            return corners[-phrase.startswith("rightmost")]
        found = self.find(image, phrase)
        moved = self.views[image].get("object") == found
        return np.array(self.views[image]["center"] if moved else self.objects[found]["center"])

    def corners_in(self, image):
        """The room's corners that are in the frame, or within 4% of it, from left to right."""
        view, pose, found = self.views[image], self.poses[image], []
        for x, y in (corner for room in self.scene["regions"] for corner in room["polygon"]):
            edge = np.array([[x, y, self.scene["floor_height"] + z, 1] for z in np.linspace(0.2, 2.2, 6)])
            u, v, depth = view["K"] @ np.linalg.solve(pose, edge.T)[:3]
            off_centre = np.maximum(
                abs(u / depth / view["width"] - 0.5), abs(v / depth / view["height"] - 0.5)
            )
            if ((depth > 0) & (off_centre <= 0.54)).any():
                found.append(np.array([x, y, 0.0]))
        return sorted(found, key=lambda corner: rightward(pose[:3, 2], corner - pose[:3, 3]))

    def ahead(self, image, phrase):
        if phrase is None:
            return flat(self.poses[image][:3, 2])
        return flat(np.array(self.objects[self.find(image, phrase)]["front"]))

    def tilt(self, image):
        return 90 - angle_between(self.poses[image][:3, 2], UP)

    def tilt_change(self):
        return self.tilt(1) - self.tilt(0)

    def edges(self, image, phrase):
        """A box's edges as vectors: the upright one, then the longer and the shorter."""
        item = self.objects[self.find(image, phrase)]
        assert item.get("size_trusted", True)
        upright, *level = sorted(
            (np.array(item["rotation"]) * item["size"]).T,
            key=lambda e: angle_between(e * np.sign(e[2] or 1), UP),
        )
        return np.array([upright, *sorted(level, key=np.linalg.norm, reverse=True)])

    def size(self, image, phrase, measure):
        height, length, width = np.linalg.norm(self.edges(image, phrase), axis=1)
        top = self.objects[self.find(image, phrase)]["center"][2] + height / 2 - self.scene["floor_height"]
        return {"height": height, "length": length, "width": width, "top": top}[measure]

    def instances(self, image, plurals):
        sightings = self.views[image]["sightings"]
        kinds = {item["category"] for item in self.objects.values()}
        singulars = [kind for kind in kinds if any(is_plural_of(word, kind) for word in plurals)]
        assert len(singulars) == len(plurals)
        found = {i for kind in singulars for i in self.sighted(image, kind)}
        assert all(sightings[i]["visible"] * (1 - sightings[i]["truncation"]) >= 0.2 for i in found)
        return found

    def count(self, plurals):
        per_image = [self.instances(image, plurals) for image in range(len(self.views))]
        total = len(set().union(*per_image))
        assert total > max(map(len, per_image)), "one image shows them all"
        return total

    def needs_several_images(self, mentions):
        def shows(viewer, image, phrase):
            if phrase is None:
                return viewer == image
            if phrase.endswith("room corner"):
                return any((corner == self.at(image, phrase)).all() for corner in self.corners_in(viewer))
            return self.find(image, phrase) in self.views[viewer]["sightings"]

        return not any(all(shows(viewer, *m) for m in mentions) for viewer in range(len(self.views)))
