import copy
import random
import re
from collections import Counter

import pytest

from mvstride.questions.chains.arithmetic import combine
from mvstride.questions.chains.settings import ChainSettings
from mvstride.questions.chains.writer import ChainWriter
from mvstride.questions.claims import check, grounding
from mvstride.questions.generation.generate import generate
from mvstride.questions.generation.meta_geometry import geometry_json
from mvstride.questions.scene_layout import SceneLayout
from mvstride.questions.settings import GeneratorSettings
from mvstride.questions.types.base import ObjectRef
from mvstride.questions.types.directions import DIAGONAL
from mvstride.questions.types.group import Group
from mvstride.questions.types.level3_cameras import Turn
from mvstride.scenes import load_scene
from mvstride.scenes.rooms import RoomSettings, build_rooms
from tests.questions.replay import replay
from tests.questions.worlds import camera, read, thing, write_scene

DERIVING = {"reasoning": ["landmarks", "walls", "compact"]}
SOFA, PLANT = thing("s", "sofa", 0, 4), thing("p", "plant", 2, 4)
# Camera 2 has circled the sofa by 45°, which leaves the sofa's bearing and distance as they were.
CIRCLING = [camera(0, 0, s=45, p=70), camera(-2.83, 1.17, 45, s=45, p=60)]
ROOM = {"regions": [{"category": "office", "polygon": [(-4, -1), (4, -1), (4, 5), (-4, 5)]}]}


def level_three(scenes, out, **settings):
    generate([scenes], out, GeneratorSettings(types=["level3"], splits={"test": 1}, **settings), workers=1)
    return read(out)


@pytest.fixture
def turn_chain(tmp_path):
    """The chain of "how did the camera turn?" where the answer is 45° right, and its record's `meta`."""

    def make(style, objects, views, **more):
        folder = write_scene(tmp_path / str(len(list(tmp_path.iterdir()))), objects, views, **more)
        layout, rng = SceneLayout(load_scene(folder), GeneratorSettings()), random.Random(0)
        group = Group(layout, (0, 1), rng, ChainWriter(ChainSettings(reasoning=[style], wordings=1), rng))
        problem = Turn((0, 1), (ObjectRef(0), ObjectRef(1)), DIAGONAL, 0)
        chain = group.chain(problem.pose(group).conclusion)
        return chain, {"geometry": geometry_json(group, problem, range(4))}

    return make


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    """Two rooms seen from one spot, and their records in every style that derives."""
    scenes = tmp_path_factory.mktemp("turning")
    settings = RoomSettings(
        palette="category", width=128, height=96, view_sets=["turn", "look"], draft=True, maps=False
    )
    build_rooms(scenes, 2, 1, settings, 1)
    return scenes, level_three(scenes, tmp_path_factory.mktemp("turned"), chains=DERIVING)


def test_a_sum_past_180_degrees_wraps_in_a_step_of_its_own():
    assert combine(170, "-", -30) == (-160, "170° - (-30°) = 200°, which wraps to 200° - 360° = -160°")
    assert combine(-90, "+", -90) == (-180, "-90° + (-90°) = -180°")


def test_two_landmarks_give_the_turn_that_one_would_hide(turn_chain):
    chain, _ = turn_chain("landmarks", [SOFA, PLANT], CIRCLING)
    assert "is (2.0 - 0.0, 4.0 - 4.0) = (2.0, 0.0), at atan2(2.0, 0.0) = 90°" in chain
    assert "90° - 45° = 45°: from image 1 to image 2, the camera turns 45° right" in chain
    assert "The sofa alone would mislead: it shifts by 0° - 0° = 0°" in chain
    assert "stepped to the left" in chain and "stays" not in chain


def test_one_landmark_gives_the_turn_only_with_its_front_or_a_wall(turn_chain):
    views = [camera(0, 0, s=45), camera(-2.83, 1.17, 45, s=45)]
    plain, _ = turn_chain("landmarks", [SOFA], views)
    assert "Too few landmarks are shared" in plain and "=" not in plain
    fronted, _ = turn_chain("landmarks", [SOFA | {"front": [0, -1, 0]}], views)
    assert "the sofa is straight ahead (0°), and faces 180°." in fronted and " 180° - 135° = 45°" in fronted
    assert "the wall behind the sofa faces 135° right" in turn_chain("landmarks", [SOFA], views, **ROOM)[0]


def test_with_no_object_the_walls_ahead_give_the_turn(turn_chain):
    chain, meta = turn_chain("landmarks", [], [camera(2, 0, 10), camera(2, 0, 55)], **ROOM)
    assert "Camera 2 faces the next wall to the right" in chain
    assert "170° - (-145°) = 315°" in chain and "-45° + 90° = 45°" in chain
    assert grounding(chain, meta) == 1


def test_a_chain_without_scale_can_be_replayed_and_a_wrong_step_is_caught(tmp_path):
    views = [camera(0, 0), camera(1, 0, 45), camera(1, 1.1, 90), camera(-1, 1, 5), camera(0, -1, -45)]
    scenes, unknown = tmp_path / "scenes", {"scale_known": False, "up_known": False}
    write_scene(scenes / "room", [], views, complete_categories=[], **unknown)
    records = level_three(scenes, tmp_path / "data")
    stepping = [record for record in records if "With the turn taken out" in record["meta"]["chain"]]
    taken = [replay(record, scenes).taken for record in stepping]
    assert {"along" in steps for steps in taken} == {True, False}, "from the map's camera and from another"
    for record in stepping:
        meta = record["meta"]
        chain = re.sub(r"-?\d+(?=° in the frame)", lambda found: str(int(found[0]) + 2), meta["chain"])
        for against in (scenes, None):
            with pytest.raises(AssertionError):
                replay(record | {"meta": meta | {"chain": chain}}, against)


def test_a_compact_turn_in_place_has_grounds_that_the_camera_stayed(turn_chain):
    chain, _ = turn_chain("compact", [SOFA, PLANT], [camera(0, 0, s=45, p=70), camera(0, 0, 40, s=5, p=30)])
    assert chain == (
        "Each view: Image 1: sofa straight ahead (0°), 4.0 m; plant 27° right, 4.5 m. "
        "Image 2: sofa 40° left, 4.0 m; plant 13° left, 4.5 m.\n"
        "Across views: The sofa and the plant shift 40° left at the same distances, "
        "so from image 1 to image 2 the camera stays and turns 40° right.\n"
        "Conclusion: The nearest is right by about 45°."
    )


def test_the_summary_style_states_its_facts_and_checks_no_option(turn_chain, summaries):
    assert turn_chain("summary", [SOFA, PLANT], CIRCLING)[0] == (
        "Each view: In image 1, the sofa is straight ahead (0°). "
        "In image 2, the sofa is straight ahead (0°).\n"
        "Across views: The sofa in image 1 is the sofa in image 2. "
        "From image 1 to image 2, the camera turns 45° right.\n"
        "Conclusion: Seen from camera 1, camera 2 is turned 45° right, so the answer is right by about 45°."
    )
    assert not any(re.search("Options:| sin ", record["meta"]["chain"]) for record in summaries)
    assert {grounding(record["meta"]["chain"], record["meta"]) for record in summaries[::5]} == {1}
    writer = ChainWriter(
        ChainSettings(reasoning=["summary"], check_options=True, wordings=1), random.Random(0)
    )
    assert (
        writer.option_check(["2", "4", "3"], 1, ()) == "\nOptions: A. 2: no. B. 4: yes. So the answer is B."
    )


def test_the_reward_pays_for_any_sound_derivation_and_not_for_a_false_one(turn_chain):
    objects = [SOFA | {"front": [0, -1, 0]}, PLANT]
    written = [turn_chain(style, objects, CIRCLING, **ROOM) for style in DERIVING["reasoning"]]
    assert len({chain for chain, _ in written}) == 3
    assert {grounding(chain, meta) for chain, _ in written for _, meta in written} == {1}
    chain, meta = written[1]
    assert grounding(chain.replace("turns 45° right", "turns 45° left"), meta) == pytest.approx(2 / 3)
    assert grounding(chain.replace("faces 135° right", "faces 35° right"), meta) == pytest.approx(5 / 6)
    assert grounding("The camera turns 45° right.", meta) == pytest.approx(1 / 3)


def test_the_reward_reads_a_derived_camera_place_and_no_working(turn_chain):
    _, meta = turn_chain("landmarks", [SOFA, PLANT], CIRCLING)
    text = (
        "Work in the frame of camera 1. From camera 2, the sofa lies along 45° + (-45°) = 0°. In image 2, "
        "the sofa shifts 9° left. So camera 2 is at (0.0 - 4.0 sin 45°, 4.0 - 4.0 cos 45°) = (-2.8, 2.2)."
    )
    claims = [(claim.topic.kind, claim.stated, claim.holds) for claim in check(text, meta)]
    assert claims == [("sideways", -2.8, True), ("forward", 2.2, False)]


def test_every_step_of_every_chain_can_be_replayed(hard, rooms, turning):
    scenes, turned = turning
    taken = Counter(step for record in hard[::3] for step in replay(record, rooms).taken)
    taken.update(step for record in turned for step in replay(record, scenes).taken)
    assert min(taken[step] for step in ("by_line", "by_wall", "by_front", "in_place", "parallax", "adds")) > 5
    assert {grounding(record["meta"]["chain"], record["meta"]) for record in turned} == {1}
    assert not any(
        re.search(r"\b0\.0 m (left|right|forward|back)", r["meta"]["chain"]) for r in hard + turned
    )


def test_a_scene_of_poses_alone_has_chains_that_say_they_estimate(tmp_path):
    views = [camera(x, y, heading) for x, y, heading in [(0, 0, 0), (1, 1, 45), (1, 1, 90), (3, 1, 45)]]
    write_scene(tmp_path / "scenes" / "poses", [], views)
    steps = [replay(r, tmp_path / "scenes").taken for r in level_three(tmp_path / "scenes", tmp_path / "out")]
    assert len(steps) > 10 and all("estimate" in taken for taken in steps)


def test_the_motion_style_estimates_the_cameras_motion_and_derives_the_rest(turn_chain, turning, tmp_path):
    assert turn_chain("motion", [SOFA, PLANT], CIRCLING)[0] == (
        "Across views: By the overlap, from image 1 to image 2 the camera turns 45° right.\n"
        "Conclusion: The nearest is right by about 45°."
    )
    settings = {"chains": {"reasoning": ["motion"]}, "per_scene": {"level3": 80}}
    records = level_three(turning[0], tmp_path / "all", **settings)
    turns = GeneratorSettings(
        types=["turn_direction"], splits={"test": 1}, balance={"view": 1000}, **settings
    )
    generate([turning[0]], tmp_path / "turns", turns, workers=1)
    records += read(tmp_path / "turns")
    taken = {step for record in records for step in replay(record, turning[0]).taken}
    assert "estimate" in taken and not taken & {"in_place", "by_front", "by_wall", "by_line", "by_pitch"}
    assert any("the camera tilts" in record["meta"]["chain"] for record in records)


def with_chain(record, chain):
    changed = copy.deepcopy(record)
    changed["meta"]["chain"] = chain
    return changed


# What is planted, where, and what takes its place. None of these needs the scene to be found out.
ERRORS = {
    "a result": (r"(?<=° = )(-?\d+)(?=°)", lambda m: str(int(m[1]) + 1)),
    "a coordinate": (r"(?<=\) = \()(-?\d+\.\d)", lambda m: f"{float(m[1]) + 0.2:.1f}"),
    "an operand": (r"(?<=sin )(-?\d+)", lambda m: str(int(m[1]) + 1)),
    "an arctangent": (r"(?<=\) = )(-?\d+)(?=°)", lambda m: str(int(m[1]) + 2)),
    "a silent wrap": (r"-?\d+°, which wraps to -?\d+° [-+] 360° = ", ""),
    "the side of a turn": (r"(turns \d+°) left(?=\.)", r"\1 right"),
    "the side of parallax": (r"to the left of (its|the) line", r"to the right of \1 line"),
    "the frame": (r"frame of camera 2", "frame of camera 1"),
    "a move taken for none": (r"(\d)\.\d( m[^\n]*\n[^\n]*(?:keep their|unchanged distances))", r"1\1.0\2"),
    "an unstated fact": (r"Each view: .+?\. (?=[A-Z])", "Each view: "),
    "a skipped step": (r"(?<=\. )(Stepping back|Going back|I walk back).+?\)\. ", ""),
    "a missed repeat": (r"(?<=[.:] )The [\w ]+ in image \d is the [\w ]+ in image \d\. (?=So image)", ""),
    "a total": (r"(?<=The total is )(\d)", lambda m: str(int(m[1]) + 1)),
    "a ratio": (r"(?<=The ratio is )(\d)", lambda m: str(int(m[1]) + 1)),
    "a verdict": (r": no\.", ": yes."),
    "an unchecked option": (r"(?<=Options: )A\. .+?: no\. ", ""),
    "an option's angle": (r"\((-?\d+)°\): no", lambda m: f"({int(m[1]) + 45}°): no"),
    "the letter": (r"A\.$", "B."),
    "an assertion from nowhere": (r"\nConclusion: ", "\nConclusion: The camera clearly turned. "),
}


@pytest.mark.parametrize("error", ERRORS)
def test_the_replay_fails_a_planted_error(error, hard, turning):
    pattern, replacement = ERRORS[error]
    planted = 0
    for record in [*turning[1][::3], *hard]:
        chain = record["meta"]["chain"]
        if error == "a skipped step" and len(record["images"]) > 2:
            continue  # where a camera on the way stands need not matter to the answer
        # An estimate follows from nothing, so only the scene could tell a wrong one.
        if planted < 15 and "overlap" not in chain and "estimate" not in chain and re.search(pattern, chain):
            planted += 1
            replay(record)
            with pytest.raises(AssertionError):
                replay(with_chain(record, re.sub(pattern, replacement, chain, count=1)))
    assert planted >= 3


def test_with_the_scene_the_replay_fails_any_changed_number(hard, rooms):
    for record in list({record["meta"]["task"]: record for record in hard}.values())[::2]:
        chain = record["meta"]["chain"]
        for number in re.finditer(r"(?<![\d.])(?<!atan)\d+", chain):
            changed = f"{chain[: number.start()]}{int(number[0]) + 7}{chain[number.end() :]}"
            with pytest.raises(AssertionError):
                replay(with_chain(record, changed), rooms)


def test_options_names_and_length_follow_the_settings(hard, rooms, tmp_path):
    assert {len(record["meta"]["options"]) for record in hard} >= {2, 3, 4}
    asked = [r["messages"][0]["content"] for r in hard if r["meta"]["task"] == "camera_object"]
    assert 0 < sum("in image" in question for question in asked) < len(asked)
    settings = GeneratorSettings(
        types=["camera_object"],
        splits={"test": 1},
        option_counts=[2],
        bare_names=0,
        chains={"max_length": 1100},
    )
    generate(sorted(rooms.glob("room*"))[:2], tmp_path, settings, workers=1)
    pairs = read(tmp_path)
    assert {len(record["meta"]["options"]) for record in pairs} == {2}
    assert all(record["meta"]["chain"].index("\nOptions:") <= 1100 for record in pairs)
    assert all("in image" in record["messages"][0]["content"] for record in pairs)


@pytest.mark.slow
def test_thousands_of_chains_replay_and_state_nothing_false(make_rooms, tmp_path):
    scenes = make_rooms(20)
    records = level_three(scenes, tmp_path, chains=DERIVING)
    assert len(records) > 2000
    for record in records:
        replay(record, scenes)
        assert all(claim.holds for claim in check(record["meta"]["chain"], record["meta"]))
