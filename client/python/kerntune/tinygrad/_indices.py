"""Recovers a tensor's dimensions from tinygrad's flat indices, and its padding from their gates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import gcd, inf, prod

from tinygrad.dtype import AddrSpace, dtypes
from tinygrad.uop.ops import Ops, UOp

# Multiples of atoms: ranges, and whatever else is not a sum or a multiple. Ordered by their keys.
Terms = tuple[tuple[UOp, int], ...]


@dataclass(frozen=True)
class Linear:
    terms: Terms = ()
    offset: int = 0

    def plus(self, other: "Linear", times: int = 1) -> "Linear":
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + times * factor
        terms = sorted((term for term in factors.items() if term[1]), key=lambda t: t[0].key)
        return Linear(tuple(terms), self.offset + times * other.offset)

    def times(self, factor: int) -> "Linear":
        return Linear().plus(self, factor)


def is_variable(node: UOp) -> bool:
    return node.op is Ops.PARAM and node.addrspace is AddrSpace.ALU


def linear_of(index: UOp) -> Linear:
    if index.op is Ops.CONST:
        return Linear(offset=int(index.arg))
    # Arithmetic in a type of fixed width may wrap.
    if index.dtype is dtypes.weakint and index.op in (Ops.ADD, Ops.MUL):
        left, right = map(linear_of, index.src)
        if index.op is Ops.ADD:
            return left.plus(right)
        if not (left.terms and right.terms):
            return left.times(right.offset) if left.terms else right.times(left.offset)
    return Linear(((index, 1),))


@dataclass(frozen=True)
class Interval:
    low: float = -inf
    high: float = inf

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def within(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high


# Limits on sums whose factors have no common divisor, and whose first factor is positive.
Bounds = dict[Terms, Interval]


def conjuncts(condition: UOp) -> Iterator[UOp]:
    if condition.op is Ops.AND:
        for side in condition.src:
            yield from conjuncts(side)
    elif not (condition.op is Ops.CONST and condition.arg is True):
        yield condition


def negated(condition: UOp) -> UOp | None:
    """What `condition` is the opposite of, if anything."""
    is_not = condition.op is Ops.CMPNE and condition.src[1].op is Ops.CONST
    return condition.src[0] if is_not and condition.src[1].arg is True else None


def bound_of(condition: UOp) -> tuple[Terms, Interval] | None:
    opposite = negated(condition)
    less = condition if opposite is None else opposite
    if less.op is not Ops.CMPLT or any(side.dtype is not dtypes.weakint for side in less.src):
        return None
    gap = linear_of(less.src[0]).plus(linear_of(less.src[1]), -1)
    if not gap.terms:
        return None
    divisor = gcd(*(factor for _, factor in gap.terms))
    limit = -(gap.offset // divisor)  # The sum over its divisor is below this if `less` holds.
    allowed = Interval(high=limit - 1) if opposite is None else Interval(low=limit)
    if gap.terms[0][1] < 0:
        divisor, allowed = -divisor, -allowed
    return tuple((atom, factor // divisor) for atom, factor in gap.terms), allowed


def with_conditions(bounds: Bounds, conditions: Iterable[UOp]) -> Bounds:
    bounds = dict(bounds)
    for terms, allowed in filter(None, map(bound_of, conditions)):
        bounds[terms] = allowed & bounds.get(terms, Interval())
    return bounds


def values_of(terms: Terms, known: Bounds) -> Interval:
    low: float = 0
    high: float = 0
    for atom, factor in terms:
        own = Interval(atom.vmin, atom.vmax) & known.get(((atom, 1),), Interval())
        low += min(factor * own.low, factor * own.high)
        high += max(factor * own.low, factor * own.high)
    return Interval(low, high) & known.get(terms, Interval())


def follows(condition: UOp, known: Bounds) -> bool:
    bound = bound_of(condition)
    return bound is not None and values_of(bound[0], known).within(bound[1])


@dataclass(frozen=True)
class Dimension:
    index: Linear
    stride: int
    size: int
    guard: Terms | None = None  # The bound that its index being in range stands for.
    can_grow: bool = True

    def is_always_in_range(self) -> bool:
        values = values_of(self.index.terms, {})
        return values.low + self.index.offset >= 0 and values.high + self.index.offset < self.size


@dataclass(frozen=True)
class Layout:
    """A dense tensor that begins `offset` elements into a buffer, and an element of it."""

    offset: int
    dimensions: list[Dimension]  # Outermost first.

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dimension.size for dimension in self.dimensions)


def _dimension(terms: Terms, stride: int, values: Interval) -> Dimension:
    if stride > 0:
        index = Linear(terms, -int(values.low))
    else:
        index = Linear(terms, -int(values.high)).times(-1)
    return Dimension(index, abs(stride), int(values.high - values.low) + 1)


def _guarded_dimension(
    index: Linear, terms: Terms, wanted: Interval, known: Bounds
) -> Dimension | None:
    factors = dict(index.terms)
    stride = factors.get(terms[0][0], 0) // terms[0][1]
    if stride == 0 or any(factors.get(atom) != stride * factor for atom, factor in terms):
        return None
    dimension = _dimension(terms, stride, values_of(terms, known) & wanted)
    is_open = wanted.high == inf if stride > 0 else wanted.low == -inf
    return replace(dimension, guard=terms, can_grow=is_open)


def _nested(dimensions: list[Dimension]) -> list[Dimension] | None:
    """Merges those that overlap, and fills the gaps between the others. Innermost first."""
    nest = [Dimension(Linear(), 1, 1)]
    for outer in sorted(dimensions, key=lambda dimension: (dimension.stride, dimension.size)):
        inner = nest.pop()
        room, left_over = divmod(outer.stride, inner.stride)
        if left_over:
            return None
        if room < inner.size:
            if inner.guard or outer.guard:
                return None
            size = inner.size + room * (outer.size - 1)
            nest.append(Dimension(inner.index.plus(outer.index, room), inner.stride, size))
        elif inner.can_grow:
            nest += [replace(inner, size=room), outer]
        elif room % inner.size == 0:
            gap = Dimension(Linear(), inner.stride * inner.size, room // inner.size)
            nest += [inner, gap, outer]
        else:
            return None
    return [dimension for dimension in nest if dimension.size > 1 or dimension.index.terms]


def _moved_back(layout: Layout, excess: int, known: Bounds) -> Layout:
    """Begins up to `excess` elements earlier, for a slice that leaves out the start of each row."""
    offset, dimensions = layout.offset, []
    for dimension in layout.dimensions:
        last = values_of(dimension.index.terms, known).high + dimension.index.offset
        room = 0 if dimension.guard else dimension.size - 1 - last
        steps = int(max(0, min(room, excess // dimension.stride)))
        dimensions.append(replace(dimension, index=dimension.index.plus(Linear(offset=steps))))
        offset, excess = offset - steps * dimension.stride, excess - steps * dimension.stride
    return Layout(offset, dimensions)


def layout_of(index: Linear, elements: int, guards: Bounds, known: Bounds) -> Layout | None:
    """Gives the element at `index` wherever `known` and `guards` hold.

    Where `known` holds and a dimension's `guard` does not, its index is out of range.
    """
    dimensions = []
    for terms in sorted(guards, key=len, reverse=True):
        if dimension := _guarded_dimension(index, terms, guards[terms], known):
            dimensions.append(dimension)
            index = index.plus(dimension.index, -dimension.stride)
    for atom, factor in index.terms:
        dimension = _dimension(((atom, 1),), factor, values_of(((atom, 1),), known))
        dimensions.append(dimension)
        index = index.plus(dimension.index, -dimension.stride)
    if any(dimension.size < 1 for dimension in dimensions) or (nest := _nested(dimensions)) is None:
        return None
    layout = Layout(index.offset, nest[::-1])
    latest = elements - prod(layout.shape)
    layout = _moved_back(layout, layout.offset - latest, known)
    return layout if 0 <= layout.offset <= latest else None
