r"""The LaTeX that models put around short answers, as plain text. `\boxed{` and other braces are kept."""

import re

_SYMBOLS = {
    **dict.fromkeys((",", ";", ":", " ", "quad", "qquad"), " "),
    **dict.fromkeys(("!", "(", ")", "[", "]", "left", "right", "displaystyle", "rm", "bf"), ""),
    **dict.fromkeys(("circ", "degree", "textdegree"), "°"),
    **dict.fromkeys(("times", "cdot"), "\N{MULTIPLICATION SIGN}"),
    **dict.fromkeys(("le", "leq", "lt"), "<"),
    **dict.fromkeys(("ge", "geq", "gt"), ">"),
    **{"approx": "≈", "sim": "~", "pm": "±", "pi": "π", "sqrt": "√", "%": "%", "fbox": r"\boxed"},
}
_FONT = re.compile(
    r"\\(?:text(?!degree)[a-z]{0,6}|math[a-z]{0,4}|mbox|operatorname|boldsymbol) ?\{([^{}]{0,600})\}"
)
_FRACTION = re.compile(r"(\d ?)?\\[dt]?frac ?(?:\{([^{}]{1,40})\} ?\{([^{}]{1,40})\}|(\d)(\d))")
_COMMAND = re.compile(r"\\([a-zA-Z]{1,12}|[,;:! ()\[\]%])")
_POWER = re.compile(r"\^ ?(?:\{ ?° ?\}|°|\{(-?\d{1,3})\})")


def _fraction(match: re.Match[str]) -> str:
    parts = [part.strip() for part in match.groups()[1:] if part]
    fraction = "/".join(part if re.fullmatch(r"-?[\w.]+", part) else f"({part})" for part in parts)
    return f"{match[1].strip()} {fraction}" if match[1] else fraction


def without_latex(text: str) -> str:
    if "\\" not in text:
        return text
    text = _FRACTION.sub(_fraction, _FONT.sub(r"\1", text.replace("{,}", ",")))
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[1], command[0]), text)
    return _POWER.sub(lambda power: f"^{power[1]}" if power[1] else "°", text)
