# ruff: noqa: E501
"""The ways to word each step of a chain. The last of each is the compact style's; an empty one is left out.

Each `{sum}` is shown arithmetic. `{between}` is "from image 1 to image 2".
"""

STEPS: dict[str, tuple[str, ...]] = {
    # Conventions.
    "signs": (
        "Count angles to the right as positive.",
        "Let an angle to the right be positive, and one to the left negative.",
        "I take rightward angles as positive.",
        "",
    ),
    "frame": (
        "Work in the frame of camera {n}: points are (right, ahead) in meters, and angles to the right are positive.",
        "Use the frame of camera {n}, with points as (right, ahead) in meters and rightward angles positive.",
        "I draw a map in the frame of camera {n}, writing (right, ahead) in meters and taking right as positive.",
        "In the frame of camera {n}.",
    ),
    # Which objects the images share.
    "same": ("{a} is {b}.", "{a} and {b} are one object.", "I recognize {a} as {b}.", "{a} is {b}."),
    "shared": (
        "Images {i} and {j} both show {a}.",
        "{a} appears in images {i} and {j}.",
        "I can find {a} in images {i} and {j}.",
        "",
    ),
    # The turn.
    "turn_by_line": (
        "That line is fixed in the room, so the turn is {sum}: {between}, the camera turns {turn}.",
        "The objects stood still, so the difference {sum} is the camera's own: {between}, the camera turns {turn}.",
        "It is the same line, so I subtract, {sum}: {between}, the camera turns {turn}.",
        "{sum}, so {between} the camera turns {turn}.",
    ),
    "turn_by_front": (
        "{a} keeps facing one way wherever the camera stands, so the turn is {sum}: {between}, the camera turns {turn}.",
        "Only a turn changes which way {a} seems to face, and here by {sum}: {between}, the camera turns {turn}.",
        "Since {a} did not rotate, I subtract its two facings, {sum}: {between}, the camera turns {turn}.",
        "{a} is fixed: {sum}, so {between} the camera turns {turn}.",
    ),
    "same_wall": (
        "Cameras {i} and {j} face the same wall, so the turn is {sum}: {between}, the camera turns {turn}.",
        "One wall lies ahead of cameras {i} and {j}, and its two facings differ by {sum}: {between}, the camera turns {turn}.",
        "I recognize one wall ahead of cameras {i} and {j}, and subtract its facings, {sum}: {between}, the camera turns {turn}.",
        "One wall: {sum}, so {between} the camera turns {turn}.",
    ),
    "next_wall": (
        "Camera {j} faces the next wall to the {side} of the one ahead of camera {i}. Their facings differ by {sum}, and with the corner the turn is {other}: {between}, the camera turns {turn}.",
        "The wall ahead of camera {j} adjoins that of camera {i} on the {side}. The facings give {sum}, and the right angle between the walls makes it {other}: {between}, the camera turns {turn}.",
        "I see camera {j} facing one wall further {side} than camera {i}. I subtract the facings, {sum}, and add the corner, {other}: {between}, the camera turns {turn}.",
        "Next wall to the {side}: {sum} and {other}, so {between} the camera turns {turn}.",
    ),
    "turn_in_place": (
        "{a} shifts by {sum} and {b} by {other}, and both keep their distances. So the camera stays in place and turns against the shift: {between}, the camera turns {turn}.",
        "The bearing of {a} changes by {sum} and that of {b} by {other}, at unchanged distances. With no parallax the camera stays in place, and the scene slides against its turn: {between}, the camera turns {turn}.",
        "I see {a} slide by {sum} and {b} by {other}, neither nearer nor farther. So the camera stays in place and swings the other way: {between}, the camera turns {turn}.",
        "{a} and {b} shift {shift} at the same distances, so {between} the camera stays and turns {turn}.",
    ),
    "parallax": (
        "{a} alone would mislead: it shifts by {sum}, and with the turn added, {other} remains. That is parallax, as the camera also stepped to the {side} of its line of sight.",
        "The bearing of {a} changes by {sum}, which does not cancel the turn: {other}. The rest is parallax from a step to the {side} of the line of sight.",
        "I cannot read the turn off {a}, which slides by {sum}: adding the turn leaves {other}. That parallax means a step to the {side} of the line of sight.",
        "",
    ),
    "tilt": (
        "With up as positive, the pitch changes by {sum}: {between}, the camera tilts {tilt}.",
        "Taking up as positive, the two pitches differ by {sum}: {between}, the camera tilts {tilt}.",
        "I count up as positive and subtract the pitches, {sum}: {between}, the camera tilts {tilt}.",
        "{sum}, so {between} the camera tilts {tilt}.",
    ),
    "estimate": (
        "Too few landmarks are shared, so judge by the overlap as a whole: {between}, the camera {motion}.",
        "For want of landmarks, this is an estimate from the shared background: {between}, the camera {motion}.",
        "I lack the landmarks to work this out, and estimate it from the overlap: {between}, the camera {motion}.",
        "By the overlap, {between} the camera {motion}.",
    ),
    # The map.
    "seen_at": (
        "From camera {n}, {a} is at {sum}.",
        "Relative to camera {n}, {a} sits at {sum}.",
        "For camera {n}, I put {a} at {sum}.",
        "From camera {n}, {a} is at {sum}.",
    ),
    "seen_line": (
        "For camera {n}, the line from {a} to {b} is {sum}, at {other}.",
        "In the view of camera {n}, going from {a} to {b} is {sum}, in the direction {other}.",
        "As camera {n} sees it, I get from {a} to {b} by {sum}, heading {other}.",
        "For camera {n}, from {a} to {b} is {sum}, at {other}.",
    ),
    "heading": (
        "So camera {n} heads {sum}.",
        "The heading of camera {n} is then {sum}.",
        "Adding the turns, I find that camera {n} heads {sum}.",
        "Camera {n} heads {sum}.",
    ),
    "along": (
        "From camera {n}, {a} lies along {sum}.",
        "The line of sight from camera {n} to {a} runs along {sum}.",
        "Adding its bearing to the heading of camera {n}, I find {a} along {sum}.",
        "From camera {n}, {a} lies along {sum}.",
    ),
    "camera_at": (
        "Stepping back from {a}, camera {n} is at {sum}.",
        "Going back along that line from {a}, camera {n} is at {sum}.",
        "I walk back from {a} and find that camera {n} is at {sum}.",
        "Back from {a}, camera {n} is at {sum}.",
    ),
    "camera_stays": (
        "{a} keeps its distance and shifts only by the turn, so camera {n} stands where camera {m} does.",
        "The turn explains the whole shift of {a}, at an unchanged distance, so camera {n} stands where camera {m} does.",
        "I see no parallax in {a} and no change of distance, so camera {n} stands where camera {m} does.",
        "{a} shows no parallax, so camera {n} stands where camera {m} does.",
    ),
    "camera_steps": (
        "After that step, camera {n} is at {sum}.",
        "With that step added, camera {n} is at {sum}.",
        "I add that step, and camera {n} is at {sum}.",
        "So camera {n} is at {sum}.",
    ),
    "at": ("So {a} is at {sum}.", "That puts {a} at {sum}.", "I mark {a} at {sum}.", "So {a} is at {sum}."),
    "front": (
        "The front of {a} points along {sum}.",
        "In this frame, the front of {a} points along {sum}.",
        "Adding the camera's heading, I find the front of {a} along {sum}.",
        "The front of {a} points along {sum}.",
    ),
    # What the question asks for.
    "line": (
        "The line from {a} to {b} is {sum}, at {other}.",
        "Going from {a} to {b} is {sum}, in the direction {other}.",
        "I get from {a} to {b} by {sum}, heading {other}.",
        "From {a} to {b} is {sum}, at {other}.",
    ),
    "reverse": (
        "The line from {a} to {b} is the line of sight reversed: {sum}.",
        "Going from {a} to {b} reverses the line of sight: {sum}.",
        "I reverse the line of sight to get from {a} to {b}: {sum}.",
        "From {a} to {b} is the reverse: {sum}.",
    ),
    "distance": (
        "From {a} to {b} is {sum}, a distance of {other}.",
        "Going from {a} to {b} is {sum}, which measures {other}.",
        "I get from {a} to {b} by {sum}, a distance of {other}.",
        "From {a} to {b} is {sum}, a distance of {other}.",
    ),
    "relative": (
        "Measured from {axis}, {query} is at {sum}.",
        "Taking {axis} as zero, {query} is at {sum}.",
        "I subtract {axis} from {query}: {sum}.",
        "Less {axis}, {query} is at {sum}.",
    ),
    "nearest": (
        "{angle} is nearest to {nearest}, and {turn} {axis} is {option}.",
        "Rounded to a multiple of 45°, {angle} is {nearest}. Going {turn} {axis} gives {option}.",
        "I round {angle} to {nearest}, and {turn} {axis} is {option}.",
        "{angle} from {axis} is {option}.",
    ),
    "exactly": (
        *("That is {angle}, and {turn} {axis} is {option}.",) * 3,
        "{angle} from {axis} is {option}.",
    ),
    "along_axis": (
        *("{angle} is under 22.5° off {axis}, so the direction is {option}.",) * 3,
        "{angle} from {axis} is {option}.",
    ),
    "verdict": (
        "So the answer is {letter}.",
        "That makes it {letter}.",
        "I choose {letter}.",
        "So {letter}.",
    ),
}
