"""Which views make pairs and sets, in scenes whose poses are written out by number."""

import math

import pytest

from mvstride.errors import UserError
from mvstride.questions.generation.generate import generate
from mvstride.questions.generation.report import print_summary
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.scenes import load_scene
from tests.questions.worlds import camera, read, thing, write_scene

SOFA = thing("s", "sofa", 0, 3)
CHAIRS = [thing("a", "chair", -2, 4), thing("b", "chair", 2, 4)]


@pytest.fixture
def folder(tmp_path):
    return lambda *parts, **more: write_scene(tmp_path / str(len(list(tmp_path.iterdir()))), *parts, **more)


@pytest.fixture
def layout(folder):
    def make(objects, views, settings=None, **more):
        return SceneLayout(load_scene(folder(objects, views, **more)), GeneratorSettings(**settings or {}))

    return make


def round_the_sofa(side):
    angle = math.radians(side)
    return camera(-3 * math.sin(angle), 3 - 3 * math.cos(angle), side, s=45)


@pytest.mark.parametrize(
    ("second", "kind"),
    [
        (camera(0, 0, 30, s=10), "turn"),
        (camera(0, 0, 30, -15, s=10), "look"),
        (camera(0.6, 0, s=35), "step"),
        (round_the_sofa(60), "orbit"),
        (camera(2, 0, s=10), "tour"),
        (camera(0.6, 0, 30, s=10), "tour"),
    ],
)
def test_a_pair_is_known_by_its_poses(layout, second, kind):
    assert layout([SOFA], [camera(0, 0, s=45), second]).kind((0, 1)) == kind


def test_a_turn_keeps_its_spot_and_its_sense(layout):
    poses = [(0, 0, -40), (0, 0, -10), (1, 0, 10), (0, 0, -30), (0, 0, 20), (0, 0, 22)]
    scene = layout([SOFA], [camera(*pose, s=45) for pose in poses])
    assert (scene.turns, scene.orbits, scene.walks) == ([(0, 1, 4)], [], [])
    assert (0, 1, 4) in scene.sets


def test_an_orbit_faces_one_object_all_the_way_round(layout):
    views = [round_the_sofa(0), round_the_sofa(90), camera(1, 0, 40, s=0), *map(round_the_sofa, (180, 270))]
    scene = layout([CHAIRS[0], SOFA], views)
    assert (scene.orbits, scene.pivot((0, 1, 3, 4)), scene.turns) == ([(0, 1, 3, 4)], 1, [])


def test_a_video_is_thinned_and_cut_into_walks_that_stop_at_a_jump(layout):
    frames = [camera(0.15 * n, 0, s=45) for n in range(80)] + [camera(0.5 * n, -4, s=45) for n in range(7)]
    assert layout([SOFA], frames).walks == [tuple(range(0, 40, 2)), tuple(range(40, 80, 2))]


def test_pairs_stay_within_the_scenes_own_sets_which_share_them_evenly(layout):
    views = [camera(0.4 * n, 0, s=45) for n in range(10)] + [camera(0, 1, 20 * n, s=45) for n in range(3)]
    sets = [{"kind": "walk", "views": list(range(9, -1, -1))}, {"kind": "turn", "views": [10, 11, 12]}]
    scene = layout([SOFA], views, {"view_pairs": 8}, view_sets=sets)
    assert sorted((a > 9, b > 9) for a, b in scene.pairs) == [(False, False)] * 4 + [(True, True)] * 4
    assert (scene.walks, scene.turns) == ([tuple(range(9, -1, -1))], [(10, 11, 12)])
    assert all(len({view > 9 for view in views}) == 1 for views in scene.sets)


@pytest.mark.parametrize(("overlap", "paired"), [(0.29, False), (0.3, True)])
def test_good_overlap_makes_a_pair_without_a_landmark(layout, overlap, paired):
    views = [camera(0, 0, a=20), camera(1, 0, b=70)]
    assert bool(layout(CHAIRS, views, covisibility=[[1, overlap], [0.9, 1]]).pairs) == paired


def test_a_scene_with_poses_and_no_objects_yields_the_camera_questions(folder, tmp_path):
    views = [camera(0, 0), camera(0, 0, 45, 20), camera(2, 0), camera(0, -2, -90), camera(2, 2, 90)]
    summary = generate([folder([], views)], tmp_path / "out", GeneratorSettings(splits={"test": 1}))
    assert {task for _, task in summary.records} >= {
        *("camera_tilt", "camera_turn", "tilt_change", "forward_shift", "sideways_shift"),
        *("move_direction", "camera_position", "turn_direction", "camera_rotation", "many_camera"),
    }
    turns = [r for r in read(tmp_path / "out") if r["meta"]["task"] == "camera_turn"]
    assert {tuple(r["meta"]["views"]): r["solution"] for r in turns}[0, 1].endswith("45° to the right.")
    assert summary.empty_levels == []


def test_a_look_alike_in_the_image_spoils_the_name_and_the_count(layout):
    objects = [thing("c", "Cabinet", -1, 4), thing("u", "shelving_unit", 1, 4), SOFA]
    views = [camera(0, 0, c=20, u=70, s=45), camera(0, 0, u=70, c=(0, {"truncation": 0.95}))]
    scene = layout(objects, views)
    both, sliver = scene.sights
    assert (both.names, both.doubtful) == ({2: "sofa"}, {"cabinet", "shelving unit"})
    assert (sliver.names, sliver.doubtful) == ({1: "shelving unit"}, {"cabinet"})
    assert scene.unique == {2}


def test_a_safe_is_not_named_beside_what_it_passes_for(layout):
    for other, named in {
        "cabinet": False,
        "filing cabinet": False,
        "nightstand": False,
        "desk": True,
    }.items():
        objects = [thing("a", "safe", -1, 4), thing("b", other, 1, 4)]
        [sight] = layout(objects, [camera(0, 0, a=20, b=70)]).sights
        assert (0 in sight.names) == named, other


def test_records_carry_their_view_set_and_difficulty(folder, tmp_path):
    views = [camera(0, 0, s=45), camera(0, 0, 30, s=10), camera(0, 0.6, s=45), camera(-2, 0, 70, s=5)]
    settings = GeneratorSettings(
        types=["camera_tilt", "camera_turn"], per_scene={"camera_turn": 12}, splits={"test": 1}
    )
    generate([folder([SOFA], views)], tmp_path / "out", settings)
    found = {tuple(m["views"]): (m["view_set"], m["difficulty"]) for m in _metas(tmp_path / "out")}
    assert [found[0, other] for other in (1, 2, 3)] == [("turn", 1), ("step", 2), ("tour", 4)]
    assert {grade for views, grade in found.items() if len(views) == 1} == {("single", 0)}


def _metas(out):
    return [record["meta"] for record in read(out)]


def test_an_empty_level_names_the_filters_that_stopped_it(folder, tmp_path, capsys):
    views = [camera(0, 0, s=45), camera(0.1, 0, s=45), camera(0, -7, s=45)]
    scene, settings = folder([SOFA], views), GeneratorSettings(splits={"test": 1})
    print_summary(generate([scene], tmp_path / "out", settings), settings, tmp_path / "out")
    assert (
        f"{scene} yields nothing at Level II or III: no two views make a pair: of 3, "
        "filters.max_baseline (6) stops 2, filters.min_baseline (0.2) stops 1"
    ) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        (camera(0, 0, 0, -70, s=45), r"none of its 1 views is usable: filters.max_tilt \(60\) stops 1"),
        (camera(0, 0), "none of its 1 views is usable: 1 show no object"),
        (camera(0, 0, s=(45, {"visible": 0.3})), r"no object can be named: .* filters.min_visible \("),
    ],
)
def test_a_dataset_with_no_question_is_refused_with_the_cause(folder, tmp_path, view, cause):
    with pytest.raises(UserError, match=f"nothing at Level I: {cause}"):
        generate(
            [folder([SOFA], [view])], tmp_path, GeneratorSettings(types=["object_box"], splits={"test": 1})
        )


def test_a_level_that_the_counts_leave_out_is_not_reported(folder, tmp_path):
    settings = GeneratorSettings(per_scene={"level2": 0}, total={"level3": 0}, splits={"test": 1})
    assert generate([folder([SOFA], [camera(0, 0, s=45)])], tmp_path / "out", settings).empty_levels == []
