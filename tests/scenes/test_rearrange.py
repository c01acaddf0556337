import numpy as np
import pytest

from mvstride.errors import UserError
from mvstride.scenes import load_scene
from mvstride.scenes.rooms import RoomSettings
from mvstride.scenes.rooms.build import capture_room
from tests.questions.worlds import camera, thing, write_scene

SMALL = {"palette": "category", "width": 128, "height": 96, "views": 4, "draft": True, "figure": True}


def test_a_retake_shows_the_object_at_its_new_place_and_leaves_the_room_as_it_was():
    room, plain = (capture_room(2, 0, RoomSettings(**SMALL, retakes=count)) for count in (3, 0))
    assert room.objects == plain.objects and np.array_equal(room.images, plain.images)
    assert len(room.retakes) == 3
    for retake, image in room.retakes:
        [item] = [item for item in room.objects if item.id == retake.object]
        assert 0.8 <= np.linalg.norm(np.subtract(retake.center, item.center)) <= 1.8
        _, [pixel], _ = room.frames[retake.view].camera.project(np.array([retake.center]))
        x1, _, x2, _ = retake.sightings[item.id].box
        assert x1 <= pixel % 128 < x2
        assert 0 < (image != room.images[retake.view]).any(axis=2).mean() < 0.5


@pytest.mark.parametrize("index", range(4))
def test_a_turned_head_faces_along_the_gaze(index):
    room = capture_room(2, index, RoomSettings(**SMALL, turned_head=True))
    [(number, person)] = [(n, item) for n, item in enumerate(room.objects) if item.gaze]
    assert room.frames[-1].camera.pose[:3, 2] @ person.gaze > 0.97
    points = room.samples[number]
    head = points[points[:, 2] > 0.86 * person.size[2], :2]
    # The head is a box about 0.3 m deep and wide, whose sides are square to the gaze.
    along, across = np.array(person.gaze[:2]), np.array([-person.gaze[1], person.gaze[0]])
    assert np.ptp(head @ along) <= 0.311 and np.ptp(head @ across) <= 0.271


@pytest.mark.parametrize(("fault", "message"), [({"view": 1}, "has view 1"), ({"object": "x"}, "has 'x'")])
def test_a_retake_must_name_a_view_and_an_object(tmp_path, fault, message):
    retake = {"view": 0, "image": "0.png", "object": "s", "center": [1, 3, 0.4], "sightings": {}} | fault
    folder = write_scene(tmp_path / "a", [thing("s", "sofa", 0, 3)], [camera(0, 0, s=45)], retakes=[retake])
    with pytest.raises(UserError, match=message):
        load_scene(folder)
