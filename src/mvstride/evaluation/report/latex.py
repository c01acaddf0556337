"""A table as LaTeX that pdfLaTeX compiles, whatever characters its names hold."""

import re
import unicodedata
from itertools import groupby

from mvstride.evaluation.tables import Table
from mvstride.terminal import printable

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi".split()  # noqa: SIM905
_COMMANDS = {
    **{"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "`": "textasciigrave"},
    **{"<": "textless", ">": "textgreater", "|": "textbar", "°": "textdegree"},
    **{"\N{EN DASH}": "textendash", "\N{EM DASH}": "textemdash", "…": "ldots", "†": "dag"},
    **{
        "“": "textquotedblleft",
        "”": "textquotedblright",
        "\N{RIGHT SINGLE QUOTATION MARK}": "textquoteright",
    },
    **{"ß": "ss", "æ": "ae", "Æ": "AE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "œ": "oe"},
}
_MATHS = {
    **{chr(ord("\N{GREEK SMALL LETTER ALPHA}") + place): name for place, name in enumerate(_GREEK)},
    **{
        "π": "pi",
        "\N{GREEK SMALL LETTER SIGMA}": "sigma",
        "τ": "tau",
        "φ": "phi",
        "ω": "omega",
        "Δ": "Delta",
    },
    **{"±": "pm", "\N{MULTIPLICATION SIGN}": "times", "→": "rightarrow", "≤": "leq", "≥": "geq", "·": "cdot"},
}
_SPELLINGS = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    # At the start of a row, [ and * would be read as arguments of the line break before it.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: f"\\{name}{{}}" for sign, name in _COMMANDS.items()},
    **{sign: f"$\\{name}$" for sign, name in _MATHS.items()},
    '"': "\\texttt{\\char34}",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def _spelling(character: str) -> str | None:
    """None where LaTeX's standard fonts lack the character."""
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return None


def escaped(text: str) -> str:
    """Other scripts stay as they are for XeLaTeX and LuaLaTeX. pdfLaTeX prints their code points."""
    pieces = []
    for is_known, group in groupby(
        unicodedata.normalize("NFC", printable(text)), lambda c: bool(_spelling(c))
    ):
        if is_known:
            pieces += [_spelling(character) or "" for character in group]
        else:
            own = "".join(group)
            codes = " ".join(f"U+{ord(character):04X}" for character in own)
            pieces.append(f"{{\\ifdefined\\Umathchar{{}}{own}\\else[{codes}]\\fi}}")
    unjoined = re.sub(r"([-,'])(?=\1)", r"\1{}", "".join(pieces))  # A pair of these is a ligature.
    return re.sub(r"^-(?=\d)", "$-$", unjoined)


def _cell(text: str, is_bold: bool) -> str:
    """A spread is set small, close to its mean."""
    parts = re.fullmatch(r"(-?[\d.]+) ± (.+)", text)
    main = escaped(parts[1] if parts else text)
    spread = f"{{\\scriptsize$\\pm${escaped(parts[2])}}}" if parts else ""
    return (f"\\textbf{{{main}}}" if is_bold else main) + spread


def latex(table: Table) -> str:
    """A float that shrinks to the text's width if it must. Its notes are its caption."""
    rows = [
        [_cell(cell, table.is_bold(r, c)) for c, cell in enumerate(row)] for r, row in enumerate(table.rows)
    ]
    header, *body = (" & ".join(row) + r" \\" for row in (map(escaped, table.header), *rows))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}[t]",
        r"\centering",
        f"\\caption[{escaped(table.title)}]{{{escaped(' '.join(table.notes))}}}",
        r"\label{tab:results}",
        r"\smallskip",
        r"\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
