"""Operators that only move elements. They become indices of whatever reads them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from .._formula import Formula, binary, call, number
from ._indices import Axes, Index, Size, formula_of, is_at_most, loaded, reshaped
from ._operator import Call, aten, example_of, require, size_of, translates, typed
from ._values import Order, Value, converted

Indices = Sequence[Index]

MOST_JOINED = 48


def _view(
    own: Call, base: Value, source: Callable[[Indices], Indices], order: Order | None = None
) -> Value:
    def element(index: Indices) -> Formula:
        return base.at(source(index))

    return Value(own.trace, own.shape, base.dtype, element, [base], "view", order)


def replaced(index: Indices, dimension: int, *parts: Index) -> list[Index]:
    return [*index[:dimension], *parts, *index[dimension + 1 :]]


def dimension_of(value: Value, dimension: int) -> int:
    require(value.shape, "takes a tensor with no dimensions")
    return dimension % len(value.shape)


def _from_start(position: Size, length: Size) -> Size:
    if is_at_most(0, position):
        return position
    require(is_at_most(position, -1), "has a position whose sign is not known")
    return position + length


def _first(whole: Value, shape: Sequence[Size], dim: int, start: Size) -> Size:
    """Where a slice of that shape begins."""
    first = 0 if shape == whole.shape else _from_start(start or 0, whole.shape[dim])
    return max(first, 0) if isinstance(first, int) else first


@translates(
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.alias.default,
    aten.lift_fresh_copy.default,
)
def reshape(own: Call, a: Value, *_: Any) -> Value:
    if own.shape == a.shape:
        return _view(own, a, lambda index: index, a.order)
    return _view(own, a, lambda index: reshaped(index, own.shape, a.shape))


@translates(aten.permute.default)
def _permute(own: Call, a: Value, dims: list[int]) -> Value:
    places = [[one % len(dims) for one in dims].index(source) for source in range(len(dims))]
    order = tuple(places[dimension] for dimension in a.order)
    return _view(own, a, lambda index: [index[place] for place in places], order)


@translates(aten.expand.default)
def _expand(own: Call, a: Value, *_: Any, **__: Any) -> Value:
    if own.shape != a.shape:
        a.reusable()
    return Value(own.trace, own.shape, a.dtype, a.broadcast, [a], "view")


@translates(aten.slice.Tensor)
def _slice(
    own: Call, a: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    dim = dimension_of(a, dim)
    first = _first(a, own.shape, dim, start)
    return _view(own, a, lambda index: replaced(index, dim, index[dim] * step + first), a.order)


@translates(aten.select.int)
def _select(own: Call, a: Value, dim: int, index: Size) -> Value:
    dim = dimension_of(a, dim)
    position = Index((), _from_start(index, a.shape[dim]))
    return _view(own, a, lambda index: [*index[:dim], position, *index[dim:]])


@translates(aten.split_with_sizes.default)
def _split(own: Call, a: Value, split_sizes: list[Size], dim: int = 0) -> list[Value]:
    dim, parts = dimension_of(a, dim), []
    a.reusable()
    for number_before, length in enumerate(split_sizes):
        part = replace(own, shape=(*a.shape[:dim], length, *a.shape[dim + 1 :]))
        parts.append(_slice(part, a, dim, sum(split_sizes[:number_before])))
    return parts


@translates(aten.flip.default)
def _flip(own: Call, a: Value, dims: list[int]) -> Value:
    flipped = {dimension_of(a, one) for one in dims}

    def source(index: Indices) -> Indices:
        return [i * -1 + (a.shape[d] - 1) if d in flipped else i for d, i in enumerate(index)]

    return _view(own, a, source, a.order)


@translates(aten.repeat.default)
def _repeat(own: Call, a: Value, repeats: list[Size]) -> Value:
    def source(index: Indices) -> Indices:
        return [i % n for i, n in zip(index[len(index) - len(a.shape) :], a.shape, strict=True)]

    return _view(own, a.reusable(), source)


@translates(aten.as_strided.default)
def _restride(
    own: Call, a: Value, size: list[Size], stride: list[Size], storage_offset: Size = None
) -> Value:
    """Decompositions use it to set the strides of dimensions of length 1."""
    before = [*map(size_of, example_of(own.node.args[0]).stride())]
    is_same = own.shape == a.shape and all(
        length == 1 or old == new for length, old, new in zip(size, before, stride, strict=True)
    )
    require(is_same and storage_offset is None, "changes strides")
    return reshape(own, a)


@translates(aten.copy.default)
def _copy(own: Call, _target: Value, source: Value, non_blocking: bool = False) -> Value:
    def element(index: Indices) -> Formula:
        return converted(source.broadcast(index), source.dtype, own.dtype)

    if source.shape != own.shape:
        source.reusable()
    return Value(own.trace, own.shape, own.dtype, element, [source])


@translates(aten.slice_scatter.default)
def _slice_scatter(
    own: Call,
    a: Value,
    part: Value,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    dim = dimension_of(a, dim)
    first = _first(a, part.shape, dim, start)
    for one in (a, part):
        if one.reductions:
            one.reusable()

    def element(index: Indices) -> Formula:
        offset = (index[dim] + -first).loosened()
        tests = [
            binary(offset.formula(), ">=", number(0)),
            binary(offset.formula(), "<", formula_of(part.shape[dim] * step)),
            *[binary((offset % step).formula(), "==", number(0))] * (step != 1),
        ]
        new = converted(part.at(replaced(index, dim, offset // step)), part.dtype, own.dtype)
        return call("where", reduce(lambda a, b: binary(a, "and", b), tests), new, a.at(index))

    return Value(own.trace, own.shape, own.dtype, element, [a, part], order=a.order)


@translates(aten.cat.default)
def _cat(own: Call, tensors: list[Value], dim: int = 0) -> Value:
    dim %= len(own.shape)
    require(len(tensors) <= MOST_JOINED, f"joins over {MOST_JOINED} tensors")
    for one in tensors:
        if one.reductions:
            one.reusable()

    def element(index: Indices) -> Formula:
        start = own.shape[dim]
        result: Formula | None = None
        for one in reversed(tensors):
            end, start = start, start - one.shape[dim]
            part = one.at(replaced(index, dim, (index[dim] + -start).loosened()))
            part = converted(part, one.dtype, own.dtype)
            is_here = binary(index[dim].formula(), "<", formula_of(end))
            result = call("where", is_here, part, result) if result else part
        assert result
        return result

    return Value(own.trace, own.shape, own.dtype, element, tensors, order=tensors[0].order)


@translates(aten.constant_pad_nd.default)
def _pad(own: Call, a: Value, pad: list[Size], value: Any = 0) -> Value:
    before = [*pad[::2], *[0] * len(a.shape)][: len(a.shape)][::-1]
    buffer, filling = a.stored(), typed(value, own.dtype)

    def element(index: Indices) -> Formula:
        return buffer.load([i + -n for i, n in zip(index, before, strict=True)], filling)

    return Value(own.trace, own.shape, own.dtype, element, [a], order=a.order)


def _checked(own: Call, indices: Value, low: Size, end: Size) -> None:
    """Has a call fail as PyTorch's would, since a kernel reads 0 for an index out of range."""
    require(indices.dtype in ("i32", "i64"), "takes a mask")
    indices.reusable()
    if (
        indices.bounds
        and is_at_most(low, indices.bounds[0])
        and is_at_most(indices.bounds[1], end - 1)
    ):
        return

    def is_stray(_: Indices) -> Formula:
        axes = Axes(indices.shape)
        index = call("i64", indices.at(axes.index))
        tests = binary(index, "<", formula_of(low)), binary(index, ">=", formula_of(end))
        return axes.reduced("max", binary(tests[0], "or", tests[1]))

    flag = Value(own.trace, (), "bool", is_stray, [indices], "reduction")
    own.trace.once(flag.statement()).complaint = f"an index of {own.node.target} is out of range"


def _gathered(own: Call, a: Value, indices: Sequence[Value], source: Any) -> Value:
    a.reusable()
    return Value(own.trace, own.shape, own.dtype, lambda i: a.at(source(i)), [a, *indices])


@translates(aten.embedding.default)
def _embedding(own: Call, weight: Value, indices: Value, *_: Any) -> Value:
    _checked(own, indices, 0, weight.shape[0])
    return _gathered(own, weight, [indices], lambda i: [loaded(indices.at(i[:-1])), i[-1]])


@translates(aten.gather.default)
def _gather(own: Call, a: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    dim = dimension_of(a, dim)
    require(len(index.shape) == len(a.shape), "takes an index with no dimensions")
    _checked(own, index, 0, a.shape[dim])
    return _gathered(own, a, [index], lambda i: replaced(i, dim, loaded(index.at(i))))


@translates(aten.index_select.default)
def _index_select(own: Call, a: Value, dim: int, index: Value) -> Value:
    dim = dimension_of(a, dim)
    _checked(own, index, 0, a.shape[dim])
    return _gathered(own, a, [index], lambda i: replaced(i, dim, loaded(index.broadcast([i[dim]]))))


@translates(aten.index.Tensor)
def _index(own: Call, a: Value, indices: list[Value | None]) -> Value:
    given = {dimension: one for dimension, one in enumerate(indices) if one}
    for dimension, one in given.items():
        _checked(own, one, -a.shape[dimension], a.shape[dimension])
    # The indices' common shape takes their place if they are neighbours, and else comes first.
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    end = first + len(own.shape) - (len(a.shape) - len(given))

    def position(dimension: int, index: Indices) -> Index:
        value = call("i64", given[dimension].broadcast(index[first:end]))
        if (given[dimension].bounds or [-1])[0] >= 0:
            return loaded(value)
        wrapped = binary(value, "+", formula_of(a.shape[dimension]))
        return loaded(call("where", binary(value, "<", number(0)), wrapped, value))

    def source(index: Indices) -> Indices:
        others = iter([*index[:first], *index[end:]])
        return [position(d, index) if d in given else next(others) for d in range(len(a.shape))]

    return _gathered(own, a, list(given.values()), source)
