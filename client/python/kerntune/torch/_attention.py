"""Attention, as one kernel. PyTorch has an operator for each of its own ways to run it."""

from typing import Any

from .._formula import Formula, binary, call, number
from ._indices import Axes, floored, formula_of
from ._operator import Call, aten, example_of, order_of, require, translates, typed
from ._reductions import MINUS_INFINITY, local, statistic
from ._values import Value
from ._views import Indices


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
    require(not any(map(own.uses, range(1, 9))), "saves its statistics")
    given = [one.reusable() for one in (query, key, value, attn_mask) if one]
    require(query.shape[0] == key.shape[0] == value.shape[0], "broadcasts its batch")
    require(key.shape[1:3] == value.shape[1:3], "has keys and values that may differ in number")
    sharers = floored(query.shape[1], key.shape[1])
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

    scores = local(own, [*query.shape[:3], key.shape[2]], score_at, given)
    peak = statistic(own, "max", scores, [3], scores.at)
    weights = local(own, scores.shape, weight_at, [scores, peak])
    total = statistic(own, "sum", weights, [3], weights.at)

    def element(index: Indices) -> Formula:
        batch, head, row, column = index
        axes = Axes(key.shape[2:3])
        factors = [batch, head, row, *axes.index], [batch, head // sharers, *axes.index, column]
        weight = weights.at(factors[0])
        if value.dtype != own.wide:  # As PyTorch does, and tensor cores need.
            weight = call(value.dtype, weight)
        mixed = axes.reduced("sum", binary(weight, "*", value.at(factors[1])))
        result = binary(mixed, "/", total.broadcast(index))
        # PyTorch gives 0 for a row that is all masked.
        is_blind = binary(peak.broadcast(index), "==", MINUS_INFINITY)
        return call("where", is_blind, number(0), result) if attn_mask else result

    result = own.reduction(element, [*given, weights, total], order_of(example_of(own.node)[0]))
    result.stored()
    return [result]


@translates(aten._scaled_dot_product_flash_attention.default)
def _flash_attention(
    own: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: float | None = None,
) -> list[Value]:
    require(not is_causal or query.shape[2] == key.shape[2], "aligns its mask with the last key")
    return _attention(own, query, key, value, dropout_p, is_causal, None, scale)


@translates(
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)
def _biased_attention(
    own: Call,
    query: Value,
    key: Value,
    value: Value,
    attn_bias: Value | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    *_: Any,
    scale: float | None = None,
) -> list[Value]:
    return _attention(own, query, key, value, dropout_p, is_causal, attn_bias, scale)
