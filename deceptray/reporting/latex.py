"""A table as LaTeX, whose first lines say what it needs in order to compile."""

import re
import unicodedata
from itertools import groupby

from deceptray.reporting.parts import Table
from deceptray.reporting.wording import one_line

# The fonts for what LaTeX's own fonts lack. Both are free, and most Linux systems package them.
EAST_ASIAN_FONT, OTHER_FONT = "Noto Sans CJK SC", "DejaVu Sans"

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATH_NAMES = "times geq leq neq approx pm to cdot infty mu |"
# What every engine can set, without any package.
COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"$\\{name}$" for sign, name in zip("×≥≤≠≈±→·∞µ‖", _MATH_NAMES.split(), strict=True)},
    **{
        letter: f"$\\{name}$"
        for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True)
    },
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip("ßøØæÆœŒłŁ", ["ss", "o", "O", "ae", "AE", "oe", "OE", "l", "L"], strict=True)
    },
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",  # at the start of a row, a bracket or a star would belong to the line break before it
    "*": "{*}",
    "−": "$-$",
    "′": "$'$",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "“": "``",
    "”": "''",
    "\N{LEFT SINGLE QUOTATION MARK}": "`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}
# By the combining character: grave, acute, circumflex, tilde, macron, breve, dot, umlaut, ring, and so on.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def as_latex(table: Table) -> str:
    """A `tabular`, to be put into a paper's own `table` with \\input."""
    header, *rows = [" & ".join(map(escape, cells)) + r" \\" for cells in [tuple(table.headers), *table.printed()]]
    text_headers = table.text_headers
    alignment = "".join("l" if each in text_headers else "r" for each in table.headers)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    body = "\n".join([*lines, r"\end{tabular}", ""])
    needs = r"% Needs \usepackage{booktabs}."
    if fonts := [font for font in (EAST_ASIAN_FONT, OTHER_FONT) if rf"\fontspec{{{font}}}" in body]:
        needs = (
            r"% Needs \usepackage{booktabs} and \usepackage{fontspec}, and xelatex in place of pdflatex."
            f"\n% It uses {' and '.join(fonts)}. If a character is left blank, name a font below that has it."
        )
    return f"{needs}\n{body}"


def escape(text: str) -> str:
    """LaTeX that prints the text, and runs nothing in it."""
    pieces = re.findall(r"[\x00-\x7f]|[^\x00-\x7f]+", unicodedata.normalize("NFC", one_line(text)))
    return "".join(map(_escape_piece, pieces))


def _escape_piece(piece: str) -> str:
    """One ASCII character, or a run of others. If any of a run needs a font, all do, so that a word looks whole."""
    commands = [_command(character) for character in piece]
    if all(commands):
        return "".join(commands)
    return "".join(rf"{{\fontspec{{{font}}}{''.join(own)}}}" for font, own in groupby(piece, _font_of))


def _command(character: str) -> str:
    """Empty if LaTeX's own fonts lack the character."""
    if character in COMMANDS or character.isascii():
        return COMMANDS.get(character, character)
    apart = unicodedata.normalize("NFD", character)
    letter, accent = apart[0], apart[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return ""


def _font_of(character: str) -> str:
    return EAST_ASIAN_FONT if unicodedata.east_asian_width(character) in ("W", "F", "H") else OTHER_FONT
