"""Indices as sums of terms, so that the divisions which views bring cancel where they can."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from typing import Any

import sympy
from torch.utils._sympy.functions import FloorDiv

from .._formula import Formula, binary, call, number

# An int, or a SymPy expression of run-time sizes.
Size = Any

# Names are unique within the process. Each kernel's text renumbers its own.
_numbers = count()


class Untranslatable(Exception):
    """Its text follows "the operator"."""


def new_name(letter: str) -> str:
    return f"{letter}{next(_numbers)}"


def renumbered(text: str, letter: str) -> str:
    """Names that start with the letter count from 0, in the order that they appear."""
    numbers: dict[str, int] = {}
    return re.sub(
        rf"\b{letter}\d+\b",
        lambda name: f"{letter}{numbers.setdefault(name[0], len(numbers))}",
        text,
    )


def size_name(symbol: Any) -> str:
    return f"n{symbol.name[1:]}"


def plain(size: Size) -> Size:
    if isinstance(size, int):
        return size
    size = sympy.expand(size)
    return int(size) if size.is_Integer else size


def is_at_most(low: Size, high: Size) -> bool:
    """False if it is not known."""
    room = plain(high - low)
    return room >= 0 if isinstance(room, int) else bool(room.is_nonnegative)


def quotient(size: Size, divisor: Size) -> Size | None:
    """None unless it divides."""
    if isinstance(size, int) and isinstance(divisor, int):
        return None if size % divisor else size // divisor
    ratio = sympy.cancel(sympy.sympify(size) / divisor)
    return plain(ratio) if ratio.is_integer else None


def floored(size: Size, divisor: Size) -> Size:
    """SymPy's own `//` gives what formula_of() cannot spell."""
    return plain(FloorDiv(size, divisor))


def formula_of(size: Size) -> Formula:
    if isinstance(size := plain(size), int):
        return number(size)
    if size.is_Symbol:
        return Formula(size_name(size))
    kind, parts = type(size).__name__, [formula_of(part) for part in size.args]
    if kind == "Pow" and size.exp.is_Integer and size.exp > 0:
        kind, parts = "Mul", parts[:1] * int(size.exp)
    if operator := {"Add": "+", "Mul": "*", "FloorDiv": "//", "PythonMod": "%"}.get(kind):
        return reduce(lambda a, b: binary(a, operator, b), parts)
    if function := {"Max": "maximum", "Min": "minimum"}.get(kind):
        return reduce(lambda a, b: call(function, a, b), parts)
    raise Untranslatable("has a size that the kernel language cannot spell")


@dataclass(frozen=True)
class Atom:
    key: Any  # An axis's name, or an operator with an Index and a Size.
    formula: Formula = field(compare=False)
    extent: Size | None = field(compare=False)  # If known, it runs from 0 to below this.


@dataclass(frozen=True)
class Index:
    terms: tuple[tuple[Atom, Size], ...] = ()
    offset: Size = 0
    # Whether it may be out of range, under a condition that then discards what is loaded.
    is_loose: bool = False

    def __add__(self, other: "Index | Size") -> "Index":
        other = other if isinstance(other, Index) else Index((), other)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = plain(factors.get(atom, 0) + factor)
        terms = tuple((atom, factor) for atom, factor in factors.items() if factor != 0)
        total = Index(terms, plain(self.offset + other.offset), self.is_loose or other.is_loose)
        return total._recombined()

    def __mul__(self, factor: Size) -> "Index":
        terms = tuple((atom, plain(own * factor)) for atom, own in self.terms if factor != 0)
        return Index(terms, plain(self.offset * factor), self.is_loose)

    def __floordiv__(self, divisor: Size) -> "Index":
        whole, rest = self._divided(divisor)
        if rest._is_below(divisor):
            return whole
        end = rest._end()
        formula = binary(rest.formula(), "//", formula_of(divisor))
        return whole + of_atom(Atom(("//", rest, divisor), formula, end and quotient(end, divisor)))

    def __mod__(self, divisor: Size) -> "Index":
        _, rest = self._divided(divisor)
        if rest._is_below(divisor):
            return rest
        formula = binary(rest.formula(), "%", formula_of(divisor))
        return Index(((Atom(("%", rest, divisor), formula, divisor), 1),), 0, self.is_loose)

    def loosened(self) -> "Index":
        return Index(self.terms, self.offset, True)

    def formula(self) -> Formula:
        parts = [
            atom.formula if factor == 1 else binary(atom.formula, "*", formula_of(factor))
            for atom, factor in self.terms
        ]
        parts += [formula_of(self.offset)] * (self.offset != 0 or not parts)
        return reduce(lambda a, b: binary(a, "+", b), parts)

    def _end(self) -> Size | None:
        """It is at least 0, and below this."""
        end = self.offset + 1
        for atom, factor in self.terms:
            if atom.extent is None or not is_at_most(0, factor):
                return None
            end += (atom.extent - 1) * factor
        return plain(end) if is_at_most(0, self.offset) else None

    def _is_below(self, limit: Size) -> bool:
        return (end := self._end()) is not None and is_at_most(end, limit)

    def _divided(self, divisor: Size) -> tuple["Index", "Index"]:
        """(whole, rest), where it is whole * divisor + rest."""
        shares = [(atom, factor, quotient(factor, divisor)) for atom, factor in self.terms]
        if isinstance(self.offset, int) and isinstance(divisor, int):
            offsets = divmod(self.offset, divisor)
        else:
            share = quotient(self.offset, divisor)
            offsets = (0, self.offset) if share is None else (share, 0)
        whole = tuple((atom, share) for atom, _, share in shares if share is not None)
        rest = tuple((atom, factor) for atom, factor, share in shares if share is None)
        return Index(whole, offsets[0], self.is_loose), Index(rest, offsets[1], self.is_loose)

    def _recombined(self) -> "Index":
        """x // d * d + x % d is x."""
        factors = {atom.key: factor for atom, factor in self.terms}
        for key, factor in factors.items():
            if isinstance(key, tuple) and key[0] == "%":
                pair = ("//", *key[1:])
                if factors.get(pair) == plain(factor * key[2]):
                    others = tuple(term for term in self.terms if term[0].key not in (key, pair))
                    whole: Index = key[1] * factor
                    return Index(others, self.offset, self.is_loose) + whole
        return self


def of_atom(atom: Atom) -> Index:
    return Index(((atom, 1),))


def loaded(formula: Formula) -> Index:
    return of_atom(Atom(formula, formula, None)).loosened()


def reshaped(index: Sequence[Index], shape: Sequence[Size], other: Sequence[Size]) -> list[Index]:
    """The same element's index in the other shape."""
    flat = Index()
    for part, length in zip(index, shape, strict=True):
        flat = flat * length + part
    parts = []
    for position, length in reversed(list(enumerate(other))):
        is_first = all(before == 1 for before in other[:position])
        parts.append(Index() if length == 1 else flat if is_first else flat % length)
        flat = flat // length
    return parts[::-1]


class Axes:
    """New loops, of a statement or a reduction."""

    def __init__(self, extents: Iterable[Size]) -> None:
        self.extents = list(extents)
        self.names = [new_name("x") for _ in self.extents]
        self.index = [
            Index() if extent == 1 else of_atom(Atom(name, Formula(name), extent))
            for name, extent in zip(self.names, self.extents, strict=True)
        ]

    def reduced(self, function: str, term: Formula) -> Formula:
        loops = [pair for pair in zip(self.names, self.extents, strict=True) if pair[1] != 1]
        if not loops:
            return term
        heads = ", ".join(f"{name} < {{}}" for name, _ in loops)
        return Formula(f"{function}({heads}: {{}})", (*(formula_of(n) for _, n in loops), term))
