import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mvstride.records.answers import choose, is_correct, known_options, options_in, solution_problem

SIDES = ["left", "right", "front-left", "front"]
THINGS = ["A chair", "the sofa", "Both A and B", "a lamp"]


@pytest.mark.parametrize("options", [SIDES, None])
@pytest.mark.parametrize(
    "reply",
    [
        "B", "b", " B.\n", "(B)", "(b)", "B)", "[B]", "**B**", "`B`", "``B``", "```B```", "'B'", '"B"',
        "B. right", "B: Right.", "(B) right", "B - right", "B (right)", "B right", "**B. right**", "B.right",
        "Option B", "Answer: B", "**Answer:** (B)", "answer: b", "The answer is B", "The answer is: **B**.",
        "The correct option is:\n\nB. right", "I choose B.", "B is correct.", "It is B.", "答案是B",
        r"\boxed{B}", r"$\boxed{\text{B}}$", r"The final answer is \(\boxed{B}\).", '{"answer": "B"}',
        "A chair stands by a wall, so the answer is B.", "A look at both views settles it.\nB",
        "B, not A.", "B, because A and C are wrong.", "B. right\nOption A is incorrect, as it faces away.",
        "A is wrong. The answer is B.", "If the answer is A, the sofa would be hidden. The answer is B.",
        "A. left: no\nB. right: yes\nC. front-left: no\nAnswer: B", "The answer is B. Camera A faces it.",
        "The camera turns. So it is B.", "The sofa is there.\nMy reply is ``B``.",
        "<answer>B</answer>", "<think>A? No. The answer is C?</think><answer> B. right </answer>",
        "<think>perhaps <answer>A</answer></think>\n<answer>B</answer>", "maybe A</think>B",
        "<think>A</think>The answer is B", "<answer>B</answer><answer>B. right</answer>",
        "B\n\nA. left - wrong\nC. front-left - wrong", "The camera turns. Thus: B", "It turns right. B",
        "Answer: B\nOption A would require a turn. Options C and D are also inconsistent.",
        "B. The sofa is on the right side of the second view.", "They look alike, so we can choose B.",
        "It fits:\n(B) right\nTherefore, the side is:\n(B) right", "After `X` comes `Y`. The answer is B.",
        "The correct choice is the one with the dot, which is (B).",
    ],
)  # fmt: skip
def test_usual_ways_to_answer_are_read(reply, options):
    assert choose(reply, options) == "B"


@pytest.mark.parametrize("options", [SIDES, None])
@pytest.mark.parametrize(
    "reply",
    [
        "", "I cannot tell.", "A chair is visible.", "It is a chair", "The answer is a matter of taste.",
        "A or B", "B or A", "A/B", "A, B", "A and B", "A B C D", "(A) (B)", "B, maybe C", "B. Or C.",
        "Either A or B", "The answer is A or B.", "B. Actually, C.", "B, but it could be C.", "AB", "Z",
        "A. left\nB. right", "A. left B. right", "The answer is A. The answer is B.", "B. The answer is C",
        r"\boxed{A} \boxed{B}", "``A`` or ``B``", "Not B", "The answer is not B.", "B is wrong", "Maybe B",
        "I don't think the answer is B.", "Let me look at option B", "Take option B. The chair is near the",
        "<think>The answer is B", "<think>B</think>", "<think>x</think><answer>B", "<answer></answer>",
        "<answer>A</answer><answer>B</answer>", "<answer>A or B</answer>", "<answer>B</answer> or C",
        "<answer>B</answer> The answer is C.", "<answer>B</answer><think>wait", "<answer>B</answer> A",
        "<think>x</think><answer>A</answer><think>y</think><answer>B</answer>", "B or b or c",
        "The answer is B? No, that's wrong.", "The answer is B... no wait", "We look at the left wall, then",
        "The camera turns. A", "B. right.\nOn reflection I should go for C.", "A.\nB.\nC.\nD.",
        "Camera B moved.", "B\nC", "B. right or left",
        "A. no\nB. yes\nC. yes\nSo these fit:\nC. front-left\nB. right",
    ],
)  # fmt: skip
def test_hedges_conflicts_articles_and_unfinished_replies_choose_nothing(reply, options):
    assert choose(reply, options) is None


def test_evidence_that_names_another_option_is_no_second_answer():
    opening = "The camera moved to the right. The cup is now on the left"
    assert choose(f"{opening}, indicating a clockwise turn.", SIDES) == "B"
    assert choose(f"{opening}, indicating that it moved left.", SIDES) is None
    assert choose(f"{opening}.", SIDES) is None


def test_an_option_that_is_only_a_label_may_be_described():
    pictures = ["picture A", "picture B"]
    assert choose("The answer is (B) Integral symbol.", pictures) == "B"
    assert choose("The answer is (B) picture A.", pictures) is None


@pytest.mark.parametrize(
    ("reply", "options", "letter"),
    [
        ("right", SIDES, "B"), ("Front left.", SIDES, "C"), ("front", SIDES, "D"),
        ("The answer is front-left", SIDES, "C"), ("The sofa is on the left.", SIDES, "A"),
        ("A left", SIDES, "A"), ("B. to the right", SIDES, "B"), ("left or right", SIDES, None),
        ("left, right", SIDES, None), ("not left", SIDES, None), ("B. left", SIDES, None),
        ("D. front-left", SIDES, None), ("C. front", SIDES, None), ("D. front-right", SIDES, None),
        ("B. right, left", SIDES, None), ("B. not right", SIDES, None), ("E", SIDES, None),
        ("B. The sofa is on the left side of the view.", SIDES, None),
        ("B. right. Or maybe left.", SIDES, None),
        ("A chair", THINGS, "A"), ("A lamp", THINGS, "D"), ("A sofa.", THINGS, "B"), ("A", THINGS, "A"),
        ("The answer is a lamp.", THINGS, "D"), ("C. Both A and B", THINGS, "C"), ("D. A lamp", THINGS, "D"),
        ("Both A and B", THINGS, "C"), ("A. A lamp", THINGS, None),
        ("B. -X", ["+X", "-X"], "B"), ("A. -X", ["+X", "-X"], None), ("1.5 m", ["15 m", "1.5 m"], "B"),
        ("3", ["2", "3"], "B"), ("B. 4", ["2", "3"], None), ("A. 2 m", ["2 meters", "3 meters"], "A"),
        ("Point A", ["point B", "point A"], "B"), ("A. point B", ["point B", "point A"], "A"),
        ("B. No", ["Yes", "No"], "B"), ("No, it is behind.", ["Yes", "No"], "B"),
        ("same", ["same", "same"], None),
        ("B. Not visible", ["left", "Not visible"], "B"),
        ("A. Left, then up", ["Left, then up", "Left"], "A"),
    ],
)  # fmt: skip
def test_option_texts_decide_and_must_agree_with_the_letter(reply, options, letter):
    assert choose(reply, options) == letter


@pytest.mark.parametrize(
    "question",
    [
        "Where? A. left B. right, then up C. point B",
        "Where is camera A. Options: A: left, B: right, then up, C: point B\nAnswer with a letter.",
        "Is (A) near (B)?\n(A) left\n(B) right, then up\n(C) point B",
        "Where?\r\nA) left\r\nB) right, then up\r\nC) point B\r\n",
    ],
)
def test_options_are_found_in_a_question(question):
    assert options_in(question) == ["left", "right, then up", "point B"]


def test_stated_options_win_over_the_prompt():
    prompt = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "A. x B. y"}]}]
    assert known_options({"options": ["p", "q"]}, prompt) == ["p", "q"]
    assert known_options({}, prompt, ["A. p", "B. q"]) == ["p", "q"]
    assert known_options(None, prompt) == ["x", "y"]
    assert known_options(None, "How many?") is None


@pytest.mark.parametrize(
    ("reply", "solution", "right"),
    [
        ("3", "<answer> 3 </answer>", True), ("<answer>3.0</answer>", 3, True), ("Three.", "3", True),
        ("There are 3 chairs.", "3", True), (r"So \boxed{\frac{1}{2}}", "0.5", True), ("1,000", "1000", True),
        ("13", "3", False), ("-3", "3", False), ("3.5", "3", False), ("3 or 4", "3", False), ("0", 0, True),
        ("not 3", "3", False), ("more than 3", "3", False), ("<think>3", "3", False), ("3-4", "3", False),
        ("<answer>3</answer><answer>4</answer>", "3", False), ("3 cm", "3 m", False), ("x-1", "x+1", False),
        ("The Sofa.", "sofa", True), ("sofa or bed", "sofa", False), ("Yes, it is.", "yes", True),
        ("yes or no", "yes", False), ("Yes. No.", "yes", False), ("[1,2.0]", "[1, 2]", True),
        ("", "", False), ("None", None, False), ("a chair", "A chair", True), ("A", "A chair", False),
    ],
)  # fmt: skip
def test_open_answers_match_by_value(reply, solution, right):
    assert is_correct(reply, solution) is right


@pytest.mark.parametrize(
    "solution", [None, "", " ", "<answer></answer>", "<answer>B", "E", "B. left", "A or B", "up"]
)
def test_solutions_that_no_reply_could_earn_are_named(solution):
    assert "solution" in solution_problem(solution, SIDES)


def test_an_open_solution_is_usable_though_its_question_seems_to_list_options():
    question = "A line starts at point A. It ends at point B. How long is it?"
    assert solution_problem("<answer> 3 </answer>", None, question) is None
    assert is_correct("3", "<answer> 3 </answer>", known_options(None, question))


WORDS = st.sampled_from(["left", "right", "front", "back", "chair", "2", "1.5", "-X", "+X", "no", "point C"])
OPTION_LISTS = st.lists(
    st.lists(WORDS, min_size=1, max_size=3).map(" ".join), min_size=2, max_size=6, unique=True
)
STYLES = st.sampled_from(["{}", "The answer is {}.", "**{}**", "<think>A or B?</think><answer>{}</answer>"])
FRAGMENTS = st.sampled_from(
    [
        "<think>",
        "</think>",
        "<answer>",
        "</answer>",
        "A",
        "B. ",
        " or ",
        "\\boxed{",
        "`",
        "answer is ",
        "\n",
        "-",
        "1/0",
    ]
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(OPTION_LISTS, STYLES, st.data())
def test_a_letter_counts_with_its_own_text_and_never_with_another(options, style, data):
    own, other = data.draw(st.permutations(range(len(options))))[:2]
    letter, rival = "ABCDEF"[own], "ABCDEF"[other]
    assert choose(style.format(letter), options) == letter
    assert choose(style.format(f"{letter}. {options[own]}"), options) == letter
    assert choose(style.format(f"{letter}. {options[other]}"), options) is None
    assert choose(style.format(f"{letter} or {rival}"), options) is None
    assert solution_problem(f"<answer>{letter}. {options[own]}</answer>", options) is None


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(FRAGMENTS | st.text(max_size=4), max_size=12).map("".join))
def test_any_reply_earns_at_most_one_option_and_none_while_still_thinking(reply):
    assert sum(is_correct(reply, letter, SIDES) for letter in "ABCD") <= 1
    assert sum(is_correct(reply, number) for number in "012") <= 1
    assert choose(f"{reply}<think>", SIDES) is None
    solution_problem(reply, options_in(reply))
