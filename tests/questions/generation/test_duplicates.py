from mvstride.questions.generation.duplicates import DuplicateScenes, SceneKeys


def scene(name, whole, objects):
    return SceneKeys(name, whole, frozenset(objects))


def test_a_room_stays_on_one_side_of_the_test_split_whatever_its_name():
    seen = DuplicateScenes()
    assert seen.problem(scene("first", 1, range(8)), "stage1") is None
    assert seen.problem(scene("copy", 1, range(8)), "stage1") == "is a copy of first"
    assert seen.problem(scene("more-views", 2, range(2, 10)), "stage2") is None
    assert "shows the room of first" in seen.problem(scene("renamed", 3, range(1, 9)), "test")
    assert seen.problem(scene("another", 4, [0, 1, *range(20, 26)]), "test") is None


def test_two_scans_of_one_scannet_room_are_one_room():
    seen = DuplicateScenes()
    assert seen.problem(scene("scene0011_00", 1, range(8)), "test") is None
    assert "shows the room of scene0011_00" in seen.problem(scene("scene0011_01", 2, range(10, 18)), "stage1")
