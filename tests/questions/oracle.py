"""A second opinion on every answer: it reads a record's text and works from scene.json alone.

It imports nothing from mvstride. The generator uses clockwise azimuths and a table of sector names; this uses
matrices, and picks the option whose words, as a vector, lie nearest to the true direction.
"""

import json
import re

import numpy as np

from tests.questions.oracle_world import (
    NEAR,
    UP,
    TrueWorld,
    angle_between,
    flat,
    rightward,
    turned,
)

# (ahead, right). North is ahead of itself.
STEPS = {
    **dict.fromkeys(["north", "front", "forward"], (1, 0)),
    **dict.fromkeys(["south", "back"], (-1, 0)),
    **dict.fromkeys(["east", "right"], (0, 1)),
    **dict.fromkeys(["west", "left"], (0, -1)),
}
# F faces N, or the line from P to Q points N; with no N, that is "front". The question is the way from S to
# T; without S, from F or P. With W, it is which option lies that way. With G, it is the way G faces.
SENTENCES = r"""
^Where is {T} relative to {F}\?
If you stand at {F} and look the way it points, in which direction is {T}\?
From the viewpoint of {F}, where (?:is|would you find) {T}\?
You are looking through {F}\. In which direction is {T}\?
Seen from {F}, where is {T}\?
In the coordinate system of {F} \(.*\), ignoring any tilt, in which direction is {T}\?
Put the origin at {F}, with .*\. Ignoring tilt, in which direction is {T}\?
The axes of {F} are .*\. Ignoring tilt and height, in which direction from it is {T}\?
Taking the front of {F} as ahead, in which direction from it is {T}\?
Imagine {STANCE}\. (?:Where|In which direction from you) is {T}\?
Suppose {F} faces {N}\. In which direction is {T} from {S}\?
Suppose {F} faces {N}\. In which direction from it is {T}\?
If {F} is pointing {N}, where is {T} relative to {S}\?
If {F} (?:points|is facing) {N}, which way would you walk from {S} to {T}\?
Given that {F} faces {N}, where is {T} in relation to {S}\?
The front of {F} faces {N}\. Where is {T} relative to {S}\?
Suppose {Q} sees {P} from the {N}\. From which side does {T} see it\?
If {Q} is {N} of {P}, on which side of {S} is {T}\?
Suppose {Q} is to the {N} of {P}\. In which direction from {S} is {T}\?
Suppose {Q} is directly {N} of {P}\. In which direction is {T} from {S}\?
Seen from {P}, {Q} lies to the {N}\. In which direction from {S} is {T}\?
Going from {P} to {Q}, you head {N}\. Which way would you head from {S} to {T}\?
If {Q} is to the {N} of {P}, where is {T} in relation to {S}\?
You are standing (?:by|in) {P}, facing {Q}\. Where is {T}\?
Imagine standing (?:by|in) {P} and looking toward {Q}\. In which direction is {T}\?
You are (?:by|in) {P}, with {Q} straight ahead\. Where is {T}\?
If I stand (?:by|in) {P} and face {Q}, which way is {T}\?
Someone standing (?:by|in) {P} is facing {Q}\. From their point of view, where is {T}\?
Suppose {Q} is directly {N} of {P}\. Which object is {W} of {S}\?
Seen from {P}, {Q} lies to the {N}\. What lies to the {W} of {S}\?
If {Q} is to the {N} of {P}, what would you find by heading {W} from {S}\?
Going from {P} to {Q}, you head {N}\. Which of these is {W} of {S}\?
How is {G} turned relative to {F}\?
You are facing the same way as {F}\. How would you turn to face the same way as {G}\?
Compared with {F}, which way is {G} pointing\?
How would {F} have to turn to point the same way as {G}\?
right-hand rule, .* In the coordinate system of {F} \(.*\), how is {G} rotated\?
Put the origin at {F}, with .*\. Ignoring tilt and using the right-hand rule, how is {G} turned\?
The axes of {F} are .* right-hand rule\. .* which rotation would point it the same way as {G}\?
"""
RATIOS = r"""
Compared with (?:the top of )?{B}, how many times as (?:tall is|long is|high .* the top of) {A}\?
(?:height|length) of {A} (?:divided by|to) that of {B}\?
{B} is 1 unit.*(?:how tall is|how long is|the top of) {A}\?
"""
COUNTED = r"[hH]ow many(?: different)? (.+?) (?:do the|appear|can be|are th)"
MENTION = r"camera \d|the (?:(?!the )[\w ])+?(?: in image \d+)?"

# The ways to take the place of F, and its heading.
STANCE = (
    rf"(?:you are|sitting on|sitting in the middle of|standing with your back to) (?P<F>{MENTION}), "
    r"(?:looking straight ahead|facing forward|facing its foot|facing the same way it does)"
)


def _patterns(lines):
    groups = {key: rf"(?P<{key}>{MENTION})" for key in "FGPQSTAB"} | {key: rf"(?P<{key}>\w+)" for key in "NW"}
    groups |= {"S": rf"(?P<S>{MENTION}|that [\w ]+?)", "STANCE": STANCE}
    return [re.compile(line.format(**groups) + "$") for line in lines.strip().splitlines()]


SENTENCE_PATTERNS, RATIO_PATTERNS = _patterns(SENTENCES), _patterns(RATIOS)


def measure_in(question):
    return (
        "length"
        if re.search(r"\blong\b|length", question)
        else "top"
        if re.search("(above|from) the floor|altitude", question)
        else "height"
    )


def mention(text, world=None):
    """(image, phrase), with no phrase for a camera. `world` knows where to find a name with no image."""
    if found := re.fullmatch(r"camera (\d+)|the (.+) in image (\d+)", text):
        return int(found[1] or found[3]) - 1, found[2]
    return world.image_of(text[4:]), text[4:]


def split_question(record):
    question, *lines = record["messages"][0]["content"].replace("<image>", "").split("\n")
    assert [line[:3] for line in lines] == ["A. ", "B. ", "C. ", "D. "][: max(len(lines), 2)]
    return question, [line[3:] for line in lines]


def solve(question, options, world):
    """The index of the one right option."""
    assert len(set(options)) == len(options)
    if counted := re.search(COUNTED, question):
        return options.index(str(world.count(counted[1].split(" and "))))
    if options[0].startswith("about "):
        [found] = [match for pattern in RATIO_PATTERNS if (match := pattern.search(question))]
        a, b = mention(found["A"], world), mention(found["B"], world)
        assert world.needs_several_images([a, b])
        ratio = world.size(*a, measure_in(question)) / world.size(*b, measure_in(question))
        misses = [abs(np.log(ratio / float(option[6:]))) for option in options]
        return _only(misses, 0.11 + 1e-6 if world.near == NEAR else 0.15)
    if options[0].endswith((" and up", " and down")):
        turn, tilt = rightward(world.ahead(0, None), world.ahead(1, None)), world.tilt_change()
        assert abs(turn) >= 12 and abs(tilt) >= 8
        return options.index(f"{'right' if turn > 0 else 'left'} and {'up' if tilt > 0 else 'down'}")
    return _solve_direction(question, options, world)


def roles_in(question):
    """The question's parts, by their letters in SENTENCES."""
    if re.search("did the camera (move|travel)|did you move|would you step", question):
        return {"F": "camera 1", "T": "camera 2"}
    if re.search("did the camera (turn|pan)|camera's heading change|How did you turn", question):
        return {"F": "camera 1", "G": "camera 2"}
    [found] = [match.groupdict() for pattern in SENTENCE_PATTERNS if (match := pattern.search(question))]
    found = {key: text for key, text in found.items() if text}
    if found.get("S", "").startswith("that "):
        kind = found.pop("S")[5:]
        named = rf"the (?:(?:leftmost|middle|rightmost) )?{kind}(?: in image \d+)?"
        [found["S"]] = [text for text in found.values() if re.fullmatch(named, text)]
    return found


def _solve_direction(question, options, world):
    found = roles_in(question)
    who = {key: mention(text, world) for key, text in found.items() if key not in "NW"}
    assert world.needs_several_images(list(who.values()))
    axis = world.ahead(*who["F"]) if "F" in who else flat(world.at(*who["Q"]) - world.at(*who["P"]))
    ahead = turned(axis, -named_angle(found.get("N", "front"), question))

    def way_to(target):
        return flat(world.at(*target) - world.at(*who.get("S", who.get("F", who.get("P")))))

    if "W" in found:
        asked = turned(ahead, named_angle(found["W"], question))
        return _only([angle_between(way_to(mention(option, world)), asked) for option in options], world.near)
    true = world.ahead(*who["G"]) if "G" in who else way_to(who["T"])
    # Turns on the spot have options only 20° apart, and a smaller margin to match.
    near = world.near - 10.5 if re.search(r"[24]0°", options[0]) else world.near
    return _only([angle_between(turned(ahead, named_angle(o, question)), true) for o in options], near)


def named_angle(words, question):
    """Degrees to the right of ahead, or of north."""
    if turn := re.fullmatch(r"(left|right) by about (\d+)°", words):
        return int(turn[2]) * STEPS[turn[1]][1]
    axes = {}
    for sign, letter, word in re.findall(r"([-+])([XYZ]) (up|ahead|right|left)", question):
        vector = {"up": (0, 0, 1), "ahead": (0, 1, 0), "right": (1, 0, 0), "left": (-1, 0, 0)}[word]
        axes[letter] = np.array(vector) * int(sign + "1")
    if axes:
        assert (np.cross(axes["X"], axes["Y"]) == axes["Z"]).all(), "the frame must be right-handed"
    if rotation := re.fullmatch(r"([-+]\d+)° about \+([XYZ])", words):
        # Rodrigues' formula, on the vector that points ahead.
        angle, start = np.radians(int(rotation[1])), np.array([0, 1, 0])
        right, ahead, _ = start * np.cos(angle) + np.cross(axes[rotation[2]], start) * np.sin(angle)
    elif signed := re.findall(r"([-+])([XYZ])", words):
        right, ahead, _ = sum(axes[letter] * int(sign + "1") for sign, letter in signed)
    else:
        ahead, right = np.sum([STEPS[word] for word in re.findall("|".join(STEPS), words)], axis=0)
    return np.degrees(np.arctan2(right, ahead))


def _only(misses, tolerance):
    [index] = [i for i, miss in enumerate(misses) if miss <= tolerance]
    return index


def signed(answer, unit):
    [(number, words)] = re.findall(rf"([\d.]+){unit}((?: to the)? \w+)?", answer)[:1]
    return float(number) * (-1 if re.search("left|down|backward", words) else 1)


def boxes_in(text):
    return [json.loads(box) for box in re.findall(r"\[\d+, \d+, \d+, \d+\]", text)]


def subject_of(answer):
    return re.match("The (.+?) (?:is|faces|tops|runs) ", answer)[1]


def check_short_answer(task, question, answer, world):
    def close(stated, true, step):
        assert np.abs(np.subtract(stated, true)).max() <= step / 2 + 1e-6, (stated, true)

    def close_angle(true):
        close((signed(answer, "°") - true + 180) % 360, 180, 1)

    camera, ahead = world.at(0, None), world.ahead(0, None)
    if task in ("object_count", "category_boxes"):
        things = re.search(r"(?:many|Count the|Find all) (.+?) (?:are|can|in|and)\b", question)[1]
        found = world.instances(0, [things])
        assert int(re.match(r"There (?:is|are) (\d+) ", answer.replace("are no ", "are 0 "))[1]) == len(found)
        if task == "category_boxes":
            assert len(boxes_in(answer)) == len(found)
            for one in found:
                close(min(np.abs(world.box(0, one) - box).max() for box in boxes_in(answer)), 0, 1)
    elif task == "object_match":
        category, [box] = re.search(r"[Tt]he ([\w ]+) at \[", question)[1], boxes_in(question)
        [found] = [i for i in world.sighted(0, category) if np.abs(world.box(0, i) - box).max() <= 0.5 + 1e-6]
        assert ("not visible" in answer) == (found not in world.views[1]["sightings"])
        if "not visible" not in answer:
            close(boxes_in(answer), world.box(1, found), 1)
    elif task in ("camera_tilt", "tilt_change"):
        close_angle(world.tilt(0) if task == "camera_tilt" else world.tilt_change())
    elif task == "camera_turn":
        close_angle(rightward(ahead, world.ahead(1, None)))
    elif task in ("forward_shift", "sideways_shift"):
        axis = ahead if "forward" in question else np.cross(ahead, UP)
        close(signed(answer, " m"), (world.at(1, None) - camera) @ axis, 0.1)
    elif task == "size_ratio":
        names = re.findall(r"[Tt]he (.+?) (?:is|tops) ", answer)
        assert re.search(f"the {names[0]} .*the {names[1]}", question)
        first, second, ratio = map(float, re.findall(r"\d+\.\d+", answer))
        close([first, second], [world.size(0, name, measure_in(question)) for name in names], 0.01)
        close(ratio, first / second, 0.01)
    else:
        phrase = subject_of(answer)
        assert f"the {phrase}" in question
        offset = world.at(0, phrase) - camera
        if task == "object_box":
            close(boxes_in(answer), world.box(0, world.find(0, phrase)), 1)
        elif task == "object_xyz":
            stated = [float(number) for number in re.findall(r"-?\d+\.\d", answer)]
            close(stated, np.linalg.solve(world.poses[0][:3, :3], offset), 0.1 + 1e-4)
        elif task == "object_size":
            item = world.objects[world.find(0, phrase)]
            assert item.get("size_trusted", True)
            close(signed(answer, " cm"), 100 * max(item["size"]), 1)
        elif task == "object_dimensions":
            stated = re.fullmatch(
                r".* is (\S+) m long, (\S+) m (?:wide|thick|deep) and (\S+) m tall\.", answer
            ).groups()
            true = [max(world.size(0, phrase, measure), 0.01) for measure in ("length", "width", "height")]
            close([*map(float, stated)], true, 0.01)
        elif task == "object_axis":
            assert world.size(0, phrase, "length") >= 1.249 * world.size(0, phrase, "width")
            assert abs(signed(answer, "°")) <= 90
            close((signed(answer, "°") - rightward(ahead, world.edges(0, phrase)[1]) + 90) % 180, 90, 1)
        elif task == "object_facing":
            close_angle(rightward(ahead, world.ahead(0, phrase)))
        else:
            assert task in ("object_bearing", "object_distance", "ground_distance", "region_position")
            if "distance" not in task:
                close_angle(rightward(ahead, offset))
            if task != "object_bearing":
                direct = re.search("straight.line|3D", question)
                close(signed(answer, " m"), np.linalg.norm(offset if direct else offset[:2]), 0.1)


def check_number(record, replies, true, unit, step):
    """The solution is the true number, rounded to `step`. A chain's answer need only be near it."""
    stated = float(record["solution"].removesuffix(unit))
    assert record["solution"].endswith(unit) and abs(stated - true) <= step / 2 + 1e-4, (stated, true)
    for reply in replies:
        if worked := re.fullmatch(rf"(?s)<think>.* (\S+{unit})\.</think><answer>\1</answer>", reply):
            assert is_near(worked[1], record["solution"])
        else:
            assert reply == record["solution"]


def is_near(worked, solution):
    (number, _, unit), (true, _, true_unit) = worked.partition(" "), solution.partition(" ")
    least, share = {"": (0, 0), "cm": (2, 0.1), "m": (0.1, 0.1), "m²": (0, 0.15)}[unit]
    return unit == true_unit and abs(float(number) - float(true)) <= max(least, share * float(true)) + 1e-6


def solver(task):
    """Some types have a solver of their own, in files that build on this one."""
    from tests.questions import oracle_extended, oracle_one_image, oracle_walks

    return (oracle_one_image.SOLVERS | oracle_extended.SOLVERS | oracle_walks.SOLVERS).get(task, solve)


def verify(record, scenes):
    """Raises unless the record's answer is right for the scene of its name under the folder `scenes`."""
    meta, prompt = record["meta"], record["messages"][0]["content"]
    world = TrueWorld(scenes / meta["scene"], record["images"])
    assert prompt.startswith("<image>" * len(world.views)) and prompt.count("<image>") == len(world.views)
    replies = [turn["content"] for turn in record["messages"][1:]]
    if not meta["options"] and meta["level"] == 3:
        return check_number(record, replies, *solver(meta["task"])(prompt, world))
    if not meta["options"]:
        assert replies == [record["solution"]]
        return check_short_answer(meta["task"], prompt, record["solution"], world)
    question, options = split_question(record)
    index = solver(meta["task"])(question, options, world)
    assert record["solution"] == "ABCD"[index]
    for reply in replies:
        assert re.sub("(?s)<think>.*</think>|</?answer>", "", reply) == f"{'ABCD'[index]}. {options[index]}"
