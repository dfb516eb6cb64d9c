"""Sums, extremes, scans, softmax and matrix products."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sympy

from .._formula import Formula, binary, call, number
from ._elementwise import mapped
from ._indices import Axes, Size, is_at_most, reshaped
from ._operator import Call, aten, require, translates, typed
from ._values import FLOATS, Element, Value, converted
from ._views import Indices, dimension_of, replaced

MINUS_INFINITY = number(-math.inf)


def reduced(own: Call, function: str, a: Value, dims: Sequence[int], term: Element) -> Value:
    """It keeps each reduced dimension, with a length of 1."""

    def element(index: Indices) -> Formula:
        axes = Axes(a.shape[d] for d in dims)
        inner = dict(zip(dims, axes.index, strict=True))
        return axes.reduced(function, term([inner.get(d, i) for d, i in enumerate(index)]))

    shape = [1 if d in dims else length for d, length in enumerate(a.shape)]
    return Value(own.trace, shape, own.wide, element, [a], "reduction", a.order)


def local(own: Call, shape: Sequence[Size], element: Element, sources: Sequence[Value]) -> Value:
    value = Value(own.trace, shape, own.wide, element, sources)
    value.stored(is_local=True)
    return value


def statistic(own: Call, function: str, a: Value, dims: Sequence[int], term: Element) -> Value:
    value = reduced(own, function, a, dims, term)
    value.stored(is_local=True)
    return value


def mean_of(
    own: Call, a: Value, dims: Sequence[int], term: Element, finish: Callable[[Formula], Formula]
) -> Value:
    total = reduced(own, "sum", a, dims, term)
    count = typed(math.prod(a.shape[d] for d in dims), own.wide)
    return local(own, total.shape, lambda i: finish(binary(total.at(i), "/", count)), [total])


def centring(own: Call, a: Value, dims: Sequence[int]) -> tuple[Value, Element]:
    """The mean, and an element's distance from it."""
    mean = mean_of(own, a, dims, a.at, lambda mean: mean)
    return mean, lambda index: binary(a.at(index), "-", mean.broadcast(index))


def _reduce(
    function: str, own: Call, a: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    listed = [dim] if isinstance(dim, int) else dim or range(len(a.shape))
    dims = sorted(dimension_of(a, one) for one in listed)
    if a.reductions:
        a.reusable()
    total = reduced(
        own, function, a, dims, lambda index: converted(a.at(index), a.dtype, own.dtype)
    )

    def element(index: Indices) -> Formula:
        result = total.at(reshaped(index, own.shape, total.shape))
        return result if own.dtype in ("f64", "f32", "i64") else call(own.dtype, result)

    return Value(own.trace, own.shape, own.dtype, element, [total])


translates(aten.sum.dim_IntList)(partial(_reduce, "sum"))
translates(aten.amax.default, aten.max.default)(partial(_reduce, "max"))
translates(aten.amin.default, aten.min.default)(partial(_reduce, "min"))


@translates(aten.mean.default, aten.mean.dim)
def _mean(own: Call, a: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    total = _reduce("sum", replace(own, dtype=own.wide), a, dim)
    count = math.prod(a.shape[dimension_of(a, one)] for one in dim or range(len(a.shape)))
    return mapped(own, lambda a, b: binary(a, "/", b), [total, count], [own.wide] * 2)


@translates(aten.any.default, aten.any.dim, aten.any.dims)
def _any(own: Call, a: Value, dim: Any = None, keepdim: bool = False) -> Value:
    require(dim != [], "reduces no dimension")
    truth = mapped(replace(own, shape=a.shape, dtype="bool"), lambda a: a, [a])
    return _reduce("max", own, truth, dim, keepdim)


@translates(aten.var.correction)
def _variance(
    own: Call, a: Value, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Value:
    dims = sorted(dimension_of(a, one) for one in dim or range(len(a.shape)))
    count = math.prod(a.shape[d] for d in dims)
    freedom = count - (1 if correction is None else correction)
    require(is_at_most(1, sympy.floor(freedom)), "may have no degrees of freedom")
    _, centred = centring(own, a.reusable(), dims)
    total = reduced(own, "sum", a, dims, lambda i: binary(centred(i), "*", centred(i)))

    def element(index: Indices) -> Formula:
        squares = total.at(reshaped(index, own.shape, total.shape))
        return converted(binary(squares, "/", typed(freedom, own.wide)), own.wide, own.dtype)

    return Value(own.trace, own.shape, own.dtype, element, [total])


@translates(aten.cumsum.default)
def _running_sum(own: Call, a: Value, dim: int, dtype: Any = None) -> Value:
    dim = dimension_of(a, dim)
    require(isinstance(a.shape[dim], int), "runs along a size that varies")

    def element(index: Indices) -> Formula:
        axes = Axes([a.shape[dim]])
        term = converted(a.at(replaced(index, dim, *axes.index)), a.dtype, own.dtype)
        is_before = binary(index[dim].formula(), ">=", axes.index[0].formula())
        return axes.reduced("sum", call("where", is_before, term, number(0)))

    result = own.reduction(element, [a.reusable()], a.order)
    result.stored()
    return result


def _softmax(is_log: bool, own: Call, a: Value, dim: int, half_to_float: bool) -> Value:
    dims = [dimension_of(a, dim)]
    a.reusable()
    peak = statistic(own, "max", a, dims, a.at)

    def shifted(index: Indices) -> Formula:
        return binary(a.at(index), "-", peak.broadcast(index))

    total = statistic(own, "sum", a, dims, lambda index: call("exp", shifted(index)))

    def element(index: Indices) -> Formula:
        if is_log:
            return binary(shifted(index), "-", call("log", total.broadcast(index)))
        return binary(call("exp", shifted(index)), "/", total.broadcast(index))

    return own.reduction(element, [a, peak, total], a.order)


translates(aten._softmax.default)(partial(_softmax, False))
translates(aten._log_softmax.default)(partial(_softmax, True))


def _product(a: Value, b: Value, index: Indices) -> Formula:
    *batch, row, column = index
    axes = Axes(a.shape[-1:])
    factors = a.at([*batch, row, *axes.index]), b.at([*batch, *axes.index, column])
    return axes.reduced("sum", binary(factors[0], "*", factors[1]))


@translates(aten.mm.default, aten.bmm.default)
def _matrix_product(own: Call, a: Value, b: Value) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    return own.reduction(partial(_product, a, b), [a.reusable(), b.reusable()])


@translates(aten.addmm.default)
def _add_product(own: Call, c: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    require(alpha != 0, "ignores its product")

    def scaled(formula: Formula, factor: Any) -> Formula:
        return formula if factor == 1 else binary(formula, "*", typed(factor, own.wide))

    def element(index: Indices) -> Formula:
        product = scaled(_product(a, b, index), alpha)
        return product if beta == 0 else binary(product, "+", scaled(c.broadcast(index), beta))

    return own.reduction(element, [a.reusable(), b.reusable(), c.reusable()])
