"""Opens up the operators with which torch.nn runs a whole transformer layer, or its attention."""

from typing import Any

import torch
from torch.nn import functional

KEY_PADDING = 1


def _attention(
    query: Any,
    key: Any,
    value: Any,
    embed_dim: int,
    num_head: int,
    qkv_weight: Any,
    qkv_bias: Any,
    proj_weight: Any,
    proj_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    projections = zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    q, k, v = (
        functional.linear(*one).unflatten(-1, (num_head, -1)).transpose(1, 2) for one in projections
    )
    if mask is not None:
        mask = mask[:, None, None] if mask_type == KEY_PADDING else mask
    seen, weights = None if mask is None else mask == 0, None
    if need_weights:
        scores = q @ k.mT * (embed_dim // num_head) ** -0.5
        weights = (scores if seen is None else scores.where(seen, -torch.inf)).softmax(-1)
        mixed, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
    else:
        mixed = functional.scaled_dot_product_attention(q, k, v, seen)
    return functional.linear(mixed.transpose(1, 2).flatten(2), proj_weight, proj_bias), weights


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, eps) = rest[:4], rest[4:7]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        arguments = [x, x, x, width, heads, *projections, mask, False, False, mask_type]
        return _attention(*arguments)[0]

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *rest[11:13])), *rest[13:15])

    for block, affine in (attend, rest[7:9]), (feed_forward, rest[9:11]):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *affine, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], *affine, eps)
    return x


def open_fast_paths(module: Any) -> None:
    """In a graph that is not yet of ATen's operators."""
    plain = {
        torch._native_multi_head_attention: _attention,
        torch._transformer_encoder_layer_fwd: _encoder_layer,
    }
    nodes = [node for node in module.graph.nodes if node.target in plain and not node.kwargs]
    for node in nodes:
        if not node.args[0].meta["example_value"].is_nested:
            node.target = plain[node.target]
    if nodes:
        module.recompile()
