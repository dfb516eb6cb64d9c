"""Operators that work on each element alone, and those that make a tensor from nothing."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from .._formula import Formula, binary, call, logical_not, negative, number
from ._indices import Index, is_at_most
from ._operator import DTYPES, ELEMENTWISE, Call, Translation, aten, require, translates, typed
from ._values import FLOATS, MOST_DEPTH, Value, computed_type, converted

Function = Callable[..., Formula]


def mapped(
    own: Call, function: Function, operands: Sequence[Any], types: Sequence[str] | None = None
) -> Value:
    """Operands are broadcast, and converted to `types`, or else to the result's type."""
    values = [one for one in operands if isinstance(one, Value)]
    for value in values:
        is_broadcast = math.prod(value.shape) != math.prod(own.shape)
        if is_broadcast and not value.base and not value.buffer and value.has_loads:
            value.stored(is_local=True)
        elif is_broadcast or value.depth >= MOST_DEPTH:
            value.reusable()
    # A kernel is best with one large reduction, and its epilogue.
    for reduction in [*dict.fromkeys(one for value in values for one in value.reductions)][1:]:
        reduction.stored()
    scalars = [
        None if isinstance(one, Value) else typed(one, dtype if types else computed_type(dtype))
        for one, dtype in zip(operands, types or [own.dtype] * len(operands), strict=True)
    ]

    def element(index: Sequence[Index]) -> Formula:
        parts = [
            scalar or converted(one.broadcast(index), one.dtype, dtype)
            for one, scalar, dtype in zip(
                operands, scalars, types or [own.dtype] * len(operands), strict=True
            )
        ]
        result = function(*parts)
        return result if own.dtype in ("f64", "f32", "i64", "i32") else call(own.dtype, result)

    leaders = sorted(values, key=lambda one: not one.reductions)
    order = next((one.order for one in leaders if one.shape == own.shape), None)
    return Value(own.trace, own.shape, own.dtype, element, values, order=order)


def elementwise(*operators: Any) -> Callable[[Translation], Translation]:
    ELEMENTWISE.update(operators)
    return translates(*operators)


def _operator(symbol: str) -> Function:
    return lambda a, b: binary(a, symbol, b)


def _where(condition: Formula, a: Formula, b: Formula) -> Formula:
    return call("where", condition, a, b)


def _times(a: Formula, factor: float) -> Formula:
    return binary(a, "*", number(factor))


def _one_plus(a: Formula) -> Formula:
    return binary(number(1), "+", a)


def _ceil(a: Formula) -> Formula:
    return negative(call("floor", negative(a)))


def _bits(symbol: str, logical: str, own: Call, a: Value, b: Any) -> Value:
    """A mask's conjunction is spelt as one, so that the tuner can take it apart."""
    return mapped(own, _operator(logical if own.dtype == "bool" else symbol), [a, b])


elementwise(aten.bitwise_and.Tensor, aten.bitwise_and.Scalar)(partial(_bits, "&", "and"))
elementwise(aten.bitwise_or.Tensor, aten.bitwise_or.Scalar)(partial(_bits, "|", "or"))


def _direct(function: Function, own: Call, *operands: Any) -> Value:
    return mapped(own, function, operands)


def _scaling(function: Function, own: Call, *operands: Any) -> Value:
    """PyTorch does not round a single factor to 16 bits, even if it is a tensor."""
    types = [own.dtype if getattr(one, "shape", ()) else own.wide for one in operands]
    return mapped(own, function, operands, types)


def _rounding(function: Function, own: Call, a: Value) -> Value:
    return mapped(own, function if own.dtype in FLOATS else lambda a: a, [a])


def _comparison(function: Function, own: Call, a: Value, b: Any) -> Value:
    examples = [getattr(one, "meta", {"val": one})["val"] for one in own.node.args]
    common = DTYPES.get(torch.result_type(*examples), "")
    require(common, "compares in a type that the kernel language lacks")
    return mapped(own, function, [a, b], [common] * 2)


def _logical(function: Function, own: Call, *operands: Value) -> Value:
    return mapped(own, function, operands, ["bool"] * len(operands))


FUNCTIONS = "abs exp exp2 log log2 sqrt rsqrt sin cos tanh sigmoid erf maximum minimum".split()
# For each kind of translation, its operators by name.
SIMPLE: dict[Callable[..., Value], dict[str, Function]] = {
    _direct: {
        **{name: partial(call, name) for name in FUNCTIONS},
        "neg": negative,
        "reciprocal": lambda a: binary(number(1), "/", a),
        "relu": lambda a: call("maximum", number(0), a),
        "silu": lambda a: binary(a, "*", call("sigmoid", a)),
        "bitwise_xor": _operator("^"),
        "bitwise_not": lambda a: Formula("(~({}))", (a,)),
    },
    _scaling: {"mul": _operator("*"), "div": _operator("/")},
    _rounding: {"floor": partial(call, "floor"), "round": partial(call, "round"), "ceil": _ceil},
    _comparison: {
        "eq": _operator("=="),
        "ne": _operator("!="),
        "lt": _operator("<"),
        "ge": _operator(">="),
        "gt": lambda a, b: binary(b, "<", a),
        "le": lambda a, b: binary(b, ">=", a),
    },
    _logical: {
        "logical_and": _operator("and"),
        "logical_or": _operator("or"),
        "logical_xor": _operator("!="),
        "logical_not": logical_not,
    },
}
for _kind, _functions in SIMPLE.items():
    for _name, _function in _functions.items():
        _packet = getattr(aten, _name)
        _overloads = ["Tensor", "Scalar"] if "Tensor" in _packet.overloads() else ["default"]
        elementwise(*(getattr(_packet, one) for one in _overloads))(partial(_kind, _function))


def _sum(symbol: str, own: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    if alpha == 1:
        return mapped(own, _operator(symbol), [a, b])
    return mapped(own, lambda a, b, c: binary(a, symbol, binary(c, "*", b)), [a, b, alpha])


elementwise(aten.add.Tensor, aten.add.Scalar)(partial(_sum, "+"))
elementwise(aten.sub.Tensor, aten.sub.Scalar)(partial(_sum, "-"))


@elementwise(aten.isnan.default)
def _is_nan(own: Call, a: Value) -> Value:
    return mapped(own, lambda a: binary(a, "!=", a), [a], [a.dtype])


def _integer_division(symbol: str, floors: bool, own: Call, a: Value, b: Any) -> Value:
    require(own.dtype in ("i64", "i32"), "is translated only for int32 and int64")
    require(not isinstance(b, Value) and is_at_most(1, b), "may divide by 0 or less")

    def divided(a: Formula, b: Formula) -> Formula:
        floored, rest = binary(a, symbol, b), binary(a, "%", b)
        is_past = binary(binary(a, "<", number(0)), "and", binary(rest, "!=", number(0)))
        cut = binary(rest, "-", b) if symbol == "%" else binary(floored, "+", number(1))
        return floored if floors else _where(is_past, cut, floored)

    return mapped(own, divided, [a, b])


elementwise(aten.remainder.Scalar)(partial(_integer_division, "%", True))
elementwise(aten.fmod.Scalar)(partial(_integer_division, "%", False))


@elementwise(aten.div.Tensor_mode)
def _rounded_division(own: Call, a: Value, b: Any, rounding_mode: str | None) -> Value:
    if rounding_mode is None:
        return _scaling(_operator("/"), own, a, b)
    return _integer_division("//", rounding_mode == "floor", own, a, b)


@elementwise(aten.where.self)
def _select(own: Call, condition: Value, a: Value, b: Value) -> Value:
    return mapped(own, _where, [condition, a, b], ["bool", own.dtype, own.dtype])


@elementwise(aten.clamp.default, aten.clamp.Tensor)
def _clamp(own: Call, a: Value, min: Any = None, max: Any = None) -> Value:
    limits = {name: one for name, one in [("maximum", min), ("minimum", max)] if one is not None}

    def clamped(a: Formula, *ends: Formula) -> Formula:
        for function, end in zip(limits, ends, strict=True):
            a = call(function, end, a)
        return a

    return mapped(own, clamped, [a, *limits.values()])


@elementwise(aten.hardtanh.default)
def _hardtanh(own: Call, a: Value, min_val: Any = -1, max_val: Any = 1) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    return _clamp(own, a, min_val, max_val)


@elementwise(aten.leaky_relu.default)
def _leaky_relu(own: Call, a: Value, negative_slope: float = 0.01) -> Value:
    def leaky(a: Formula, slope: Formula) -> Formula:
        return _where(binary(number(0), "<", a), a, binary(a, "*", slope))

    return mapped(own, leaky, [a, negative_slope])


@elementwise(aten.gelu.default)
def _gelu(own: Call, a: Value, approximate: str = "none") -> Value:
    def gelu(a: Formula) -> Formula:
        if approximate == "tanh":
            inner = binary(a, "+", _times(call("pow", a, number(3)), 0.044715))
            curve = call("tanh", _times(inner, math.sqrt(2 / math.pi)))
        else:
            curve = call("erf", _times(a, math.sqrt(0.5)))
        return binary(_times(a, 0.5), "*", _one_plus(curve))

    return mapped(own, gelu, [a])


@elementwise(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _pow(own: Call, a: Any, b: Any) -> Value:
    require(own.dtype in FLOATS, "is for integers")
    if isinstance(b, float) and abs(b) == 0.5:  # As PyTorch does, which differs at -inf.
        return mapped(own, partial(call, "sqrt" if b > 0 else "rsqrt"), [a])
    return mapped(own, partial(call, "pow"), [a, b])


@elementwise(aten._to_copy.default, aten.clone.default)
def _copy(own: Call, a: Value, **_: Any) -> Value:
    if a.dtype == own.dtype:
        return Value(own.trace, own.shape, own.dtype, a.at, [a], "view", a.order)
    return mapped(own, lambda a: a, [a])


@translates(aten.full.default, aten.full_like.default)
def _full(own: Call, _model: Any, fill_value: Any, **_: Any) -> Value:
    filling = typed(fill_value, own.dtype)
    return Value(own.trace, own.shape, own.dtype, lambda _: filling)


@translates(aten.scalar_tensor.default)
def _scalar_tensor(own: Call, value: Any, **_: Any) -> Value:
    return _full(own, None, value)


@translates(aten.arange.start_step)
def _arange(own: Call, start: Any, _end: Any, step: Any = 1, **_: Any) -> Value:
    wide = "f64" if own.dtype in FLOATS else "i64"
    is_whole = not isinstance(start, float) and not isinstance(step, float)
    require(is_whole or wide == "f64", "takes fractional steps to integers")

    def element(index: Sequence[Index]) -> Formula:
        if is_whole:
            return converted((index[0] * step + start).formula(), "i64", own.dtype)
        steps = binary(index[0].formula(), "*", typed(step, wide))
        return converted(binary(typed(start, wide), "+", steps), wide, own.dtype)

    return Value(own.trace, own.shape, own.dtype, element)
