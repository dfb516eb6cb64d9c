"""Layer, group and batch norms."""

from collections.abc import Sequence
from dataclasses import replace

from .._formula import Formula, binary, call, number
from ._indices import Size, floored, reshaped
from ._operator import ELEMENTWISE, Call, aten, require, translates
from ._reductions import centring, local, mean_of
from ._values import Element, Value, converted
from ._views import Indices, reshape


def _standardised(
    own: Call, a: Value, dims: Sequence[int], eps: float
) -> tuple[Element, Value, Value]:
    """An element, the mean, and the reciprocal of the standard deviation."""
    mean, centred = centring(own, a.reusable(), dims)
    scale = mean_of(
        own,
        a,
        dims,
        lambda index: binary(centred(index), "*", centred(index)),
        lambda variance: call("rsqrt", binary(variance, "+", number(eps))),
    )
    return lambda index: binary(centred(index), "*", scale.broadcast(index)), mean, scale


def _affine(result: Formula, weight: Value | None, bias: Value | None, index: Indices) -> Formula:
    result = binary(result, "*", weight.broadcast(index)) if weight else result
    return binary(result, "+", bias.broadcast(index)) if bias else result


@translates(aten.native_layer_norm.default)
def _layer_norm(
    own: Call, a: Value, shape: list[Size], weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    require(own.dtype == own.wide or not (own.uses(1) or own.uses(2)), "saves 16-bit statistics")
    given = [one.reusable() for one in (a, weight, bias) if one]
    plain, mean, scale = _standardised(own, a, range(len(a.shape))[-len(shape) :], eps)

    def element(index: Indices) -> Formula:
        return _affine(plain(index), weight, bias, index)

    return [own.reduction(element, [*given, mean, scale], a.order), mean, scale]


@translates(aten.native_group_norm.default)
def _group_norm(
    own: Call,
    a: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Size,
    channels: Size,
    _pixels: Size,
    groups: int,
    eps: float,
) -> list[Value]:
    require(own.dtype == own.wide or not (own.uses(1) or own.uses(2)), "saves 16-bit statistics")
    given = [one.reusable() for one in (a, weight, bias) if one]
    grouped = reshape(
        replace(own, shape=(batch, groups, floored(channels, groups), *a.shape[2:])), a
    )
    plain, *statistics = _standardised(own, grouped, range(2, len(grouped.shape)), eps)

    def element(index: Indices) -> Formula:
        return _affine(plain(reshaped(index, a.shape, grouped.shape)), weight, bias, index[1:2])

    saved = [reshape(replace(own, shape=(batch, groups)), one) for one in statistics]
    return [own.reduction(element, [*given, *statistics], a.order), *saved]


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

    scale = local(own, mean.shape, scale_at, [one for one in (variance, weight) if one])
    shift = local(own, mean.shape, shift_at, [one for one in (mean, scale, bias) if one])

    folded = a.scaled(scale) if a.scaled and scale.is_constant and not a.buffer else None

    def element(index: Indices) -> Formula:
        scaled = folded.at(index) if folded else binary(a.at(index), "*", scale.at(index[1:2]))
        return converted(binary(scaled, "+", shift.at(index[1:2])), own.wide, own.dtype)

    sources = [folded or a, scale, shift]
    return [Value(own.trace, own.shape, own.dtype, element, sources, order=a.order)]


ELEMENTWISE.add(aten._native_batch_norm_legit_no_training.default)
