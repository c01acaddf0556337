# Replies that are right, and replies that are not. The verdicts are model-labelled.

units:
  question: "What is it?"
  answer: "2.5 m"
  right: ["2500 mm", "2.50m", "0.0025 km", "8.2 feet", "8 feet 2 inches", "2 m 50 cm", "2,5 m",
    "2.5", "~2.5 m", "about two and a half metres", "2.5 m (8.2 ft)", "It is a 2.5-meter gap.",
    "250厘米", "大约2.5米左右。", "二点五米", "两把椅子之间的距离是2.5米。", "$2.5\\ \\mathrm{m}$",
    "\\boxed{\\frac{5}{2}\\text{ m}}", "2.5 m, not 3 m",
    "The bed is 4 m away and the sofa 1.5 m, so the gap is 2.5 m.", "4 m - 1.5 m = 2.5 m", "２．５ m",
    "I cannot be sure, but it is about 2.5 m.", "2.5 \\times 10^{3} mm",
    "In image 1, it is 2.5 m away."]
  wrong: ["2.6 m", "2.5 km", "2.5 mm", "2.5 m²", "2.5 square meters", "2.5°", "25 m", "-2.5 m",
    "2.5厘米", "2-2.5 m", "2.5 or 3 m", "between 2 and 2.5 m", "more than 2.5 m", "at least 2.5 m",
    "It is not 2.5 m.", "2.5 m, maybe 3 m", "It is 2.5 m. It is 3 m.", "1 m, 1.5 m, 2.5 m", "不是2.5米",
    "2.5米或3米", "超过2.5米", "2.5米以上", "9 feet"]

a unit in the question:
  question: "What is the length of the table, measured in centimeters?"
  answer: "150"
  right: ["150", "1.5 m", "150 cm", "The table is 1.5 meters long.", "1.5米"]
  wrong: ["1.5", "150 m", "150 inches"]

a unit in a Chinese question:
  question: "沙发有多少米远?"
  answer: "2.5"
  right: ["2.5", "250厘米"]
  wrong: ["2.5厘米"]

areas:
  question: "What is the size of this room (in square meters)?"
  answer: "26.4"
  right: ["26.4 m²", "26.4 m^2", "26.4\\,\\text{m}^{2}", "26.4 sq m", "26.4平方米", "284 square feet"]
  wrong: ["26.4 m", "26.4 sq ft"]

angles:
  question: "By how many degrees did it turn?"
  answer: "90"
  right: ["90°", "ninety degrees", "$90^{\\circ}$", "1.571 rad", "九十度"]
  wrong: ["90 m", "90 radians", "190°", "90\\pi"]

a number with a side:
  question: "What is it?"
  answer: "20° to the left"
  right: ["left by 20 degrees", "20° left, not right", "向左20度"]
  wrong: ["20°", "20° to the right", "20° left or right", "25° left"]

a sentence as the solution:
  question: "What is it?"
  answer: "The sofa is 2.5 m away."
  right: ["2.5 meters", "250 cm"]
  wrong: ["2 m", "sofa"]

several values:
  question: "What is it?"
  answer: "2 m by 3 m"
  right: ["200 cm by 300 cm"]
  wrong: ["3 m by 2 m", "2 m"]

counts:
  question: "How many chairs are there?"
  answer: "3"
  right: ["I count three chairs in image 2.", "There are 3 chairs and 2 tables.",
    "3 chairs: 2 red and 1 blue.",
    "Image 1 shows 2 chairs and image 2 shows one more, for a total of 3.",
    "There are three. Two are red.",
    "1. a red chair\n2. a blue chair\n3. a stool\nThere are 3 in total.", "3, not 4", "2 + 1 = 3",
    "三把", "一共有三把椅子。", "There are 3 chairs within 2 meters of the door.", "3\nThe table has 4 legs.",
    "图2中有3把椅子", "There are 3 chairs, and the one on the left is red.",
    "Three chairs, at [1, 2, 30, 40] and so on."]
  wrong: ["There are 2 chairs and 3 tables.", "Image 3 shows chairs.", "3 or more", "3+", "over 3",
    "3 m", "3rd", "3D", "Maybe 3", "3 million", "2^3", "\\sqrt{3}", "1/3", "thirty-three",
    "If there are 3, I cannot see them.", "Is it 3?", "十三把", "1, 2, 3",
    "There are 2 chairs on the left and 3 chairs on the right.", "图3中有椅子",
    "Let me count the 3 chairs",
    "In the three images I see several chairs.", "In Fig. 3 I see chairs."]

none:
  question: "How many chairs are there?"
  answer: "0"
  right: ["None.", "There are no chairs.", "图中没有椅子。", "zero"]
  wrong: ["I have no idea.", "10"]

a counted thing:
  question: "What is it?"
  answer: "3 chairs"
  right: ["3", "There are three red chairs."]
  wrong: ["3 tables", "4 chairs"]

an image's number:
  question: "Which image shows the sofa?"
  answer: "2"
  right: ["Image 2", "It is in image 2."]
  wrong: ["Image 1"]

shares:
  question: "What is it?"
  answer: "0.5"
  right: ["50%", "1/2", "\\dfrac12", ".5", "5e-1"]
  wrong: ["5%", "50"]

a side:
  question: "What is it?"
  answer: "left"
  right: ["To the left.", "It's on the left side.", "The sofa is to the left of the bed.",
    "Left, because the door is hidden.", "Based on the images, the camera turned left.",
    "The door comes into view. So it moved to the left.", "沙发在左边。", "沙发在桌子的左侧",
    "The sofa is on the left, not on the right.", "\\boxed{\\text{left}}"]
  wrong: ["The sofa is on the right.", "It is not on the left.", "left or right", "left, right",
    "left right", "front-left", "It is on the left and on the right.",
    "The sofa is right of the left window.", "It might be on the left.", "The left wall is white.",
    "Is it on the left?", "沙发不在左边。", "左边或右边", "左前方", "Left. Right.",
    "It is on the left. Wait, it is on the right."]

a thing:
  question: "What is it?"
  answer: "table"
  right: ["It is a table.", "I see a wooden table.", "A table, which stands by the wall."]
  wrong: ["It is a table lamp.", "It is next to the table.", "table, bed, sofa", "vegetable",
    "It is a bed and a table."]

one of two things:
  question: "Which is closer to the camera, the sofa or the bed?"
  answer: "sofa"
  right: ["The sofa is closer.", "The sofa is closer to the camera than the bed.", "It is the sofa."]
  wrong: ["The bed is closer than the sofa.", "The sofa is farther.",
    "The bed is in front of the sofa.", "The sofa is red."]

a colour:
  question: "What is it?"
  answer: "green"
  right: ["The sofa is green."]
  wrong: ["red blue green", "It is red, blue, green."]

a Chinese thing:
  question: "What is it?"
  answer: "沙发"
  right: ["沙发。", "这是一个沙发。", "答案是沙发"]
  wrong: ["这是沙发床。", "不是沙发", "沙发或床"]

yes:
  question: "Is it near?"
  answer: "Yes"
  right: ["Yes, there is no gap.", "True", "是的。", "The gap is small. So, yes.",
    "Yes - it touches it."]
  wrong: ["No.", "不是", "Yes or no", "Yesterday", "Yes, maybe."]

accepted answers:
  question: "What is it?"
  answer: ["sofa", "couch", "2.5 m"]
  right: ["It is a couch.", "Sofa", "250 cm"]
  wrong: ["bed", "sofa or bed"]

accepted answers from a spreadsheet:
  question: "What is it?"
  answer: "['sofa', 'couch']"
  right: ["couch"]
  wrong: ["bed"]

a point:
  question: "What is it?"
  answer: [1, 2]
  right: ["[1, 2]"]
  wrong: ["1", "2", "[2, 1]"]

a generated type:
  question: "How far is the sofa?"
  answer: "The sofa is 3.8 m away."
  meta: {"level": 1, "task": "object_distance"}
  right: ["3.9", "<think>9 m?</think><answer>390 cm</answer>", "\\boxed{3.9\\,\\text{m}}", "3.9米",
    "about four meters", "The bed is 2 m away. The sofa is 3.9 m away. The lamp is 6 m away."]
  wrong: ["4.3 m", "3.9 cm", "not 3.8 m", "1 m or 3.8 m",
    "<answer>1 m</answer><answer>3.8 m</answer>"]

a generated angle:
  question: "What is it?"
  answer: "The sofa is 20° to the left."
  meta: {"level": 1, "task": "object_bearing"}
  right: ["$22^\\circ$ to the left", "\\left(22^\\circ \\text{ left}\\right)", "twenty degrees left",
    "向左22度", "22° left, not 22° right"]
  wrong: ["not 20° left", "向右20度"]

a generated count:
  question: "How many chairs are there?"
  answer: "There are 3 chairs."
  meta: {"level": 1, "task": "object_count"}
  right: ["三把"]
  wrong: ["2 or 3", "not 3"]

a generated type of one's own:
  question: "What is it?"
  answer: "The shelf is 1.2 m above the floor."
  meta: {"level": 1, "task": "shelf_height"}
  right: ["1.3 m above it", "115 cm above the floor"]
  wrong: ["1.4 m above it", "1.2 m below the floor"]

a share as tolerance:
  question: "What is it?"
  answer: "2.0 m"
  meta: {"tolerance": "25%"}
  right: ["2.5 m", "150 cm"]
  wrong: ["2.51 m"]

an amount as tolerance:
  question: "What is it?"
  answer: "200 cm"
  meta: {"tolerance": 5}
  right: ["2.05 m"]
  wrong: ["2.06 m"]

a tolerance over a type's:
  question: "What is it?"
  answer: "It is 3.8 m away."
  meta: {"level": 1, "task": "object_distance", "tolerance": 0}
  right: ["3.8"]
  wrong: ["3.9"]

letters:
  question: "Where is the sofa?\nA. left\nB. right"
  answer: "B"
  right: ["> B", "答案：B", "正确答案为（B）。", "所以选B，因为A不对。", "B选项正确", "应选择B。A是错误的。", "【答案】B", "选项B", "Ｂ",
    "The answer is B. A is wrong.",
    "It lies by the window (option B). This is evident from the door on the left.",
    "The door is on the left. Given this, the sofa is on the right (B).",
    "The sofa's side is:\n(B) right\nIt is by the wall.", "\\boxed{\\textbf{(B)}}",
    "The answer is B. A describes the first view.", "沙发在右边。"]
  wrong: ["不选B", "答案是A或B", "答案是B，也可能是A。", "答案是A。答案是B。", "The answer is B. A is correct too.", "> A",
    "It is on the left (B).", "Option B has it by the wall. Option A has it by the door.",
    "It is on the right in one view. It is on the left in the other.",
    "Option B is closer. Actually, A is best."]

Chinese options:
  question: "沙发在哪里?\nA. 左边\nB. 右边"
  answer: "B"
  right: ["B. 右边", "右边", "答案是B：右边。"]
  wrong: ["B. 左边", "沙发不在右边。", "左边或右边"]

options that are numbers:
  question: "How many chairs?\nA. 2\nB. 3"
  answer: "B"
  right: ["There are three chairs.", "In image 2 there are 3 chairs."]
  wrong: ["In image 3 I see several chairs.", "I see 3 chairs here. However, some are hidden."]

a side that is a preposition:
  question: "Where is the lamp?"
  answer: "behind"
  right: ["The lamp is behind the table.", "在桌子后面"]
  wrong: ["The lamp is in front of the chair behind the table."]
