"""Products, convolutions, pools, norms and attention."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .._formula import Formula, binary, call, number
from ._elementwise import mapped
from ._indices import Axes, Index, Size, formula_of, reshaped
from ._operator import ELEMENTWISE, Call, aten, require, translates, typed
from ._values import FLOATS, Element, Order, Value, converted
from ._views import Indices, dimension_of, replaced

MINUS_INFINITY = number(-math.inf)


def _reduced(own: Call, function: str, a: Value, dims: Sequence[int], term: Element) -> Value:
    """It keeps each reduced dimension, with a length of 1."""

    def element(index: Indices) -> Formula:
        axes = Axes(a.shape[d] for d in dims)
        inner = dict(zip(dims, axes.index, strict=True))
        return axes.reduced(function, term([inner.get(d, i) for d, i in enumerate(index)]))

    shape = [1 if d in dims else length for d, length in enumerate(a.shape)]
    return Value(own.trace, shape, own.wide, element, [a], "reduction", a.order)


def _local(own: Call, shape: Sequence[Size], element: Element, sources: Sequence[Value]) -> Value:
    value = Value(own.trace, shape, own.wide, element, sources)
    value.stored(is_local=True)
    return value


def _statistic(own: Call, function: str, a: Value, dims: Sequence[int], term: Element) -> Value:
    value = _reduced(own, function, a, dims, term)
    value.stored(is_local=True)
    return value


def _reduce(
    function: str, own: Call, a: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    listed = [dim] if isinstance(dim, int) else dim or range(len(a.shape))
    dims = sorted(dimension_of(a, one) for one in listed)
    if a.reductions:
        a.reusable()
    total = _reduced(
        own, function, a, dims, lambda index: converted(a.at(index), a.dtype, own.dtype)
    )

    def element(index: Indices) -> Formula:
        result = total.at(reshaped(index, own.shape, total.shape))
        return result if own.dtype in ("f64", "f32", "i64") else call(own.dtype, result)

    return Value(own.trace, own.shape, own.dtype, element, [total])


translates(aten.sum.dim_IntList)(partial(_reduce, "sum"))
translates(aten.amax.default)(partial(_reduce, "max"))
translates(aten.amin.default)(partial(_reduce, "min"))


@translates(aten.mean.default, aten.mean.dim)
def _mean(own: Call, a: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    total = _reduce("sum", replace(own, dtype=own.wide), a, dim)
    count = math.prod(a.shape[dimension_of(a, one)] for one in dim or range(len(a.shape)))
    return mapped(own, lambda a, b: binary(a, "/", b), [total, count], [own.wide] * 2)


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
    peak = _statistic(own, "max", a, dims, a.at)

    def shifted(index: Indices) -> Formula:
        return binary(a.at(index), "-", peak.broadcast(index))

    total = _statistic(own, "sum", a, dims, lambda index: call("exp", shifted(index)))

    def element(index: Indices) -> Formula:
        if is_log:
            return binary(shifted(index), "-", call("log", total.broadcast(index)))
        return binary(call("exp", shifted(index)), "/", total.broadcast(index))

    return own.reduction(element, [a, peak, total], a.order)


translates(aten._softmax.default)(partial(_softmax, False))
translates(aten._log_softmax.default)(partial(_softmax, True))


@translates(aten.native_layer_norm.default)
def _layer_norm(
    own: Call, a: Value, shape: list[Size], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    require(own.dtype == own.wide or not (own.uses(1) or own.uses(2)), "saves 16-bit statistics")
    dims, count = range(len(a.shape) - len(shape), len(a.shape)), typed(math.prod(shape), own.wide)
    given = [one.reusable() for one in (a, weight, bias) if one]

    def statistic(term: Element, finish: Callable[[Formula], Formula]) -> Value:
        total = _reduced(own, "sum", a, dims, term)
        return _local(own, total.shape, lambda i: finish(binary(total.at(i), "/", count)), [total])

    def centred(index: Indices) -> Formula:
        return binary(a.at(index), "-", mean.broadcast(index))

    mean = statistic(a.at, lambda mean: mean)
    scale = statistic(
        lambda index: binary(centred(index), "*", centred(index)),
        lambda variance: call("rsqrt", binary(variance, "+", number(eps))),
    )

    def element(index: Indices) -> Formula:
        result = binary(centred(index), "*", scale.broadcast(index))
        result = binary(result, "*", weight.broadcast(index)) if weight else result
        return binary(result, "+", bias.broadcast(index)) if bias else result

    return [own.reduction(element, [*given, mean, scale], a.order), mean, scale]


@translates(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    own: Call,
    a: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> list[Value]:
    require(not (own.uses(1) or own.uses(2)), "saves its statistics")
    variance.stored().test_range = "range(0.5, 2)"

    def scale_at(index: Indices) -> Formula:
        scale = call("rsqrt", binary(variance.at(index), "+", number(eps)))
        return binary(scale, "*", weight.at(index)) if weight else scale

    def shift_at(index: Indices) -> Formula:
        product = binary(mean.at(index), "*", scale.at(index))
        return binary(bias.at(index) if bias else number(0), "-", product)

    scale = _local(own, mean.shape, scale_at, [one for one in (variance, weight) if one])
    shift = _local(own, mean.shape, shift_at, [one for one in (mean, scale, bias) if one])

    def element(index: Indices) -> Formula:
        result = binary(binary(a.at(index), "*", scale.at(index[1:2])), "+", shift.at(index[1:2]))
        return converted(result, own.wide, own.dtype)

    return [Value(own.trace, own.shape, own.dtype, element, [a, scale, shift], order=a.order)]


ELEMENTWISE.add(aten._native_batch_norm_legit_no_training.default)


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


def _for_each(values: Sequence[Size], count: int) -> list[Size]:
    return list(values) * (count // len(values))


def _window(outputs: Indices, taps: Axes, stride: Any, padding: Any, dilation: Any) -> list[Index]:
    steps = (_for_each(one, len(outputs)) for one in (stride, padding, dilation))
    return [
        output * step + tap * gap + -margin
        for output, tap, step, margin, gap in zip(outputs, taps.index, *steps, strict=True)
    ]


def _channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


@translates(aten.convolution.default)
def _convolution(
    own: Call,
    image: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    require(not transposed, "is transposed")
    buffer = image.stored()
    filters, channels, *window = weight.shape

    def element(index: Indices) -> Formula:
        batch, output, *place = index
        axes, taps = Axes([*window, channels]), Axes([])
        *taps.index, channel = axes.index
        source = output // (filters // groups) * channels + channel
        position = [batch, source, *_window(place, taps, stride, padding, dilation)]
        pixel = buffer.load(position, number(0) if any(padding) else None)
        total = axes.reduced("sum", binary(pixel, "*", weight.at([output, channel, *taps.index])))
        return binary(total, "+", bias.at([output])) if bias else total

    sources = [one.reusable() for one in (image, weight, bias) if one]
    return own.reduction(element, sources, _channels_last(len(own.shape)))


@translates(aten.max_pool2d_with_indices.default)
def _max_pool(
    own: Call,
    image: Value,
    kernel_size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> list[Value]:
    require(own.dtype in FLOATS, "is for integers")
    require(not own.uses(1), "gives its indices")
    buffer = image.stored()

    def element(index: Indices) -> Formula:
        taps = Axes(_for_each(kernel_size, 2))
        place = _window(index[-2:], taps, stride or kernel_size, padding, dilation)
        return taps.reduced("max", buffer.load([*index[:-2], *place], MINUS_INFINITY))

    return [own.reduction(element, [image], image.order)]


@translates(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(
    own: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Value]:
    require(dropout_p == 0, "has dropout")
    require(not own.uses(1), "saves its statistics")
    given = [one.reusable() for one in (query, key, value, attn_mask) if one]
    sharers = query.shape[1] // key.shape[1]
    depth = call(own.wide, formula_of(query.shape[3]))
    factor = call("rsqrt", depth) if scale is None else typed(scale, own.wide)

    def score_at(index: Indices) -> Formula:
        batch, head, row, column = index
        axes = Axes(query.shape[3:])
        factors = [batch, head, row, *axes.index], [batch, head // sharers, column, *axes.index]
        product = axes.reduced("sum", binary(query.at(factors[0]), "*", key.at(factors[1])))
        score = binary(product, "*", factor)
        score = binary(score, "+", attn_mask.broadcast(index)) if attn_mask else score
        is_seen = binary(row.formula(), ">=", column.formula())
        return call("where", is_seen, score, MINUS_INFINITY) if is_causal else score

    def weight_at(index: Indices) -> Formula:
        return call("exp", binary(scores.at(index), "-", peak.broadcast(index)))

    scores = _local(own, [*query.shape[:3], key.shape[2]], score_at, given)
    peak = _statistic(own, "max", scores, [3], scores.at)
    weights = _local(own, scores.shape, weight_at, [scores, peak])
    total = _statistic(own, "sum", weights, [3], weights.at)

    def element(index: Indices) -> Formula:
        batch, head, row, column = index
        axes = Axes(key.shape[2:3])
        factors = [batch, head, row, *axes.index], [batch, head // sharers, *axes.index, column]
        mixed = axes.reduced("sum", binary(weights.at(factors[0]), "*", value.at(factors[1])))
        result = binary(mixed, "/", total.broadcast(index))
        # PyTorch gives 0 for a row that is all masked.
        is_blind = binary(peak.broadcast(index), "==", MINUS_INFINITY)
        return call("where", is_blind, number(0), result) if attn_mask else result

    result = own.reduction(element, [*given, weights, total], (0, 2, 1, 3))
    result.stored()
    return [result]
