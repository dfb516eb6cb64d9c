"""Convolutions and pools."""

import math
from collections.abc import Sequence
from typing import Any

from .._formula import Formula, binary, call, number
from ._indices import Axes, Index, Size, floored, formula_of, quotient
from ._operator import Call, aten, require, translates
from ._reductions import MINUS_INFINITY
from ._values import FLOATS, Order, Value
from ._views import Indices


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

    def convolved(scale: Value | None, sources: list[Value]) -> Value:
        def element(index: Indices) -> Formula:
            batch, output, *place = index

            def times_scale(formula: Formula) -> Formula:
                return binary(formula, "*", scale.at([output])) if scale else formula

            axes, taps = Axes([*window, channels]), Axes([])
            *taps.index, channel = axes.index
            source = output // floored(filters, groups) * channels + channel
            source = source if isinstance(filters, int) else source.loosened()
            position = [batch, source, *_window(place, taps, stride, padding, dilation)]
            pixel = buffer.load(position, number(0) if any(padding) else None)
            factor = times_scale(weight.at([output, channel, *taps.index]))
            total = axes.reduced("sum", binary(pixel, "*", factor))
            return binary(total, "+", times_scale(bias.at([output]))) if bias else total

        return own.reduction(element, sources, _channels_last(len(own.shape)))

    result = convolved(None, [one.reusable() for one in (image, weight, bias) if one])
    if weight.is_constant:
        result.scaled = lambda scale: convolved(scale, [result, scale])
    return result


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


@translates(aten.avg_pool2d.default)
def _average_pool(
    own: Call,
    image: Value,
    kernel_size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    buffer, window = image.stored(), _for_each(kernel_size, 2)
    steps, margins = _for_each(stride or kernel_size, 2), _for_each(padding, 2)

    def counted(output: Index, side: int) -> Formula:
        start = output * steps[side] + -margins[side]
        reach = margins[side] * count_include_pad
        limit = formula_of(image.shape[side - 2] + reach)
        end = call("minimum", (start + window[side]).formula(), limit)
        return binary(end, "-", call("maximum", start.formula(), number(-reach)))

    def element(index: Indices) -> Formula:
        taps = Axes(window)
        place = _window(index[-2:], taps, steps, margins, [1])
        total = taps.reduced("sum", buffer.load([*index[:-2], *place], number(0)))
        count = number(divisor_override or math.prod(window))
        if not divisor_override and (ceil_mode or (any(margins) and not count_include_pad)):
            count = binary(counted(index[-2], 0), "*", counted(index[-1], 1))
        return binary(total, "/", call(own.wide, count))

    return own.reduction(element, [image], image.order)


@translates(aten._adaptive_avg_pool2d.default)
def _adaptive_pool(own: Call, image: Value, output_size: list[Size]) -> Value:
    window: list[Any] = [*map(quotient, image.shape[-2:], output_size)]
    require(all(isinstance(one, int) for one in window), "has windows that differ or vary")
    return _average_pool(own, image, window)
