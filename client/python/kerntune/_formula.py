"""Expressions of the kernel language, and their text."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from math import isnan


class Level(IntEnum):
    """How tightly a form binds."""

    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    BIT_OR = 5
    BIT_XOR = 6
    BIT_AND = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    NEGATION = 11
    ATOM = 12


OPERATORS = {
    "or": Level.OR,
    "and": Level.AND,
    **dict.fromkeys(["<", ">=", "==", "!="], Level.COMPARISON),
    "|": Level.BIT_OR,
    "^": Level.BIT_XOR,
    "&": Level.BIT_AND,
    **dict.fromkeys(["<<", ">>"], Level.SHIFT),
    **dict.fromkeys(["+", "-"], Level.SUM),
    **dict.fromkeys(["*", "/", "//", "%"], Level.PRODUCT),
}
# Shorter text is clearer repeated than named.
LONGEST_REPEATED = 40


@dataclass(frozen=True, eq=False)
class Formula:
    template: str  # With {} for each operand.
    operands: tuple["Formula", ...] = ()
    level: Level = Level.ATOM
    # For each operand, the loosest level that needs no brackets. Empty if none ever does.
    needs: tuple[int, ...] = ()


def number(value: float) -> Formula:
    if isnan(value):
        return Formula("inf - inf", level=Level.SUM)
    text = repr(float(value)) if isinstance(value, float) else str(int(value))
    if text == str(-(2**63)):  # Its digits alone do not fit.
        text = f"({1 - 2**63} - 1)"
    return Formula(text, level=Level.NEGATION if text.startswith("-") else Level.ATOM)


def call(function: str, *operands: Formula) -> Formula:
    return Formula(f"{function}({', '.join(['{}'] * len(operands))})", operands)


def binary(left: Formula, operator: str, right: Formula) -> Formula:
    level = OPERATORS[operator]
    # Comparisons would chain.
    needs = (level + (level == Level.COMPARISON), level + 1)
    return Formula(f"{{}} {operator} {{}}", (left, right), level, needs)


def negative(operand: Formula) -> Formula:
    return Formula("-{}", (operand,), Level.NEGATION, (Level.ATOM,))


def logical_not(operand: Formula) -> Formula:
    return Formula("not {}", (operand,), Level.NOT, (Level.NOT,))


def text_of(root: Formula) -> str:
    """A long part that is used twice is named with `:=`, which keeps the text linear in size."""
    uses: Counter[Formula] = Counter()

    @cache
    def count(formula: Formula) -> None:
        uses.update(formula.operands)
        for operand in formula.operands:
            count(operand)

    names: dict[Formula, str] = {}

    def show(formula: Formula, needs: int) -> str:
        if formula in names:
            return names[formula]
        levels = formula.needs or (0,) * len(formula.operands)
        text = formula.template.format(*map(show, formula.operands, levels))
        if uses[formula] > 1 and (len(text) > LONGEST_REPEATED or ":" in text):
            names[formula] = f"t{len(names)}"
            return f"({names[formula]} := {text})"
        return text if formula.level >= needs else f"({text})"

    count(root)
    return show(root, 0)
