"""Plain Chinese answers, with the words that carry their logic put into English.

Replies, options and solutions all pass through the same glossary, so one set of rules reads both languages.
Other words, such as the names of things, stay as they are and are compared character by character.
"""

import re

HAN = "\u4e00-\u9fff"
_HAS_HAN = re.compile(f"[{HAN}]")
_EDGE = re.compile(f"(?<=[{HAN}])(?=[A-Za-z0-9(-])|(?<=[A-Za-z0-9)°%])(?=[{HAN}])")

_DIGITS = {character: digit for digit, character in enumerate("零一二三四五六七八九")} | {"两": 2}
_POWERS = {"十": 10, "百": 100, "千": 1000}
_UNITS = {
    **{
        "平方厘米": "cm2",
        "平方米": "m2",
        "平米": "m2",
        "立方米": "m3",
        "厘米": "cm",
        "公分": "cm",
        "毫米": "mm",
    },
    **{"千米": "km", "公里": "km", "米": "m", "英尺": "ft", "英寸": "inches", "弧度": "rad", "度": "°"},
    **{"千克": "kg", "公斤": "kg", "克": "g", "秒": "s", "分钟": "min", "小时": "h"},
}
_UNIT = "|".join(_UNITS)
_MEASURE_WORD = "[个把张只条件盏扇台辆位本块根种次步名座间层倍盆幅]"
_NUMERAL = re.compile(
    rf"(?<![这那每另同唯])([一二两三四五六七八九十零][{''.join(_DIGITS)}十百千]{{0,7}}?)(?:点([{''.join(_DIGITS)}]{{1,6}}))?"
    rf"(?={_MEASURE_WORD}|{_UNIT}|[^{HAN}]|$)"
)
_MEASURED = re.compile(rf"(?<=\d) ?({_UNIT})(?:左右)?|(?:多少|几|以|单位[是为:]? ?)({_UNIT})(?:为单位)?")

_ALONE = rf"(?<![{HAN}])(?:{{}})(?![{HAN}]| ?[A-Za-z0-9(])"
_SIDE = "[边侧面方]"
_LEFT_RIGHT, _FRONT_BACK = (("左", "left"), ("右", "right")), (("前", "front"), ("后", "back"))
# The first that matches at a place is taken.
_GLOSSARY = {
    r"(?:正确的?|最终的?)?(?:答案|正确的?选项)(?:应该?|就)?(?:[是为选] ?:?| ?:)": "answer:",
    r"(?:应该?|我)?选择?(?:选项)?(?= ?:? ?[(*]{0,3}[A-H](?![A-Za-z]))": "answer:",
    "(?<=[A-H]) ?(?:不对|不是)(?![A-H])": "is wrong",
    _ALONE.format("是的?|对的?|有的?"): "yes",
    _ALONE.format("不是的?|否|不对?"): "no",
    "是?(?:错误|不正确|不对)的?": "is wrong",
    "是?正确的?": "is correct",
    "不确定": "unsure",
    "无法|不可?能": "cannot",
    "没有": "no",
    "超过|大于|多于|不止": "more than",
    "不到|不足|小于|少于": "less than",
    "至少": "at least",
    "最多|至多": "at most",
    "以上": "or more",
    "而?不[是在]?|并非": "not",
    "可能|也许|或许": "maybe",
    "或者?|还是": "or",
    "以及|和": "and",
    "如果": "if",
    "所以|因此|综上所述|故": "so",
    "因为|由于": "because",
    "一共|总共|共": "in total",
    "大约|大概|约": "about",
    "让我们?": "let me",
    "多少|几": "how many",
    "哪一?[张个幅]?": "which",
    "选项": "option",
    "图片|图像|视图|图": "image",
    r"第(?= ?\d)": "item",
    r"(?<=\d)[到至](?=\d)|[向往朝](?=[左右])": "to",
    **{f"{side}{end}{_SIDE}?": f"{depth}-{name}" for side, name in _LEFT_RIGHT for end, depth in _FRONT_BACK},
    f"左{_SIDE}?": "left",
    f"右{_SIDE}?": "right",
    "[向往朝]前": "forward",
    "[向往朝]后": "backward",
    "[向往朝]上": "up",
    "[向往朝]下": "down",
    f"前{_SIDE}": "front",
    f"后{_SIDE}": "behind",
    f"上{_SIDE}": "above",
    f"下{_SIDE}": "below",
    "逆时针": "counterclockwise",
    "顺时针": "clockwise",
    "位于|[是为在]": "is",
    f"[这那]一?{_MEASURE_WORD}?": "the",
}
_GLOSSED = re.compile("|".join(f"({pattern})" for pattern in _GLOSSARY))
_ENGLISH = ["", *_GLOSSARY.values()]
_ARTICLE = re.compile(f"(?<=是)一{_MEASURE_WORD}(?=[{HAN}])")
_SPOKEN_METRES = re.compile(rf"(?<![\d.])(\d)米(\d\d?)(?![\d.]|{_UNIT})")
_LETTER_FIRST = re.compile(r"(?<![A-Za-z])([A-H]) ?选?项")


def _digits(numeral: re.Match[str]) -> str:
    total = digit = 0
    for character in numeral[1]:
        if character in _POWERS:
            total, digit = total + (digit or 1) * _POWERS[character], 0
        else:
            digit = _DIGITS[character]
    decimals = "".join(str(_DIGITS[character]) for character in numeral[2] or "")
    return f"{total + digit}.{decimals}" if decimals else str(total + digit)


def glossed(text: str) -> str:
    if not _HAS_HAN.search(text):
        return text
    text = _ARTICLE.sub("", _LETTER_FIRST.sub(r"选项\1", text)).replace("半米", "0.5米")
    text = _SPOKEN_METRES.sub(r"\1.\2米", _NUMERAL.sub(_digits, text))
    text = _MEASURED.sub(lambda unit: f" {_UNITS[unit[1]]} " if unit[1] else f" in {_UNITS[unit[2]]} ", text)
    text = _GLOSSED.sub(lambda word: f" {_ENGLISH[word.lastindex or 0]} ", text)
    return re.sub(r" (?=[.,;:!?])", "", _EDGE.sub(" ", text))
