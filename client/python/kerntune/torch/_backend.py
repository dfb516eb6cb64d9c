"""What torch.compile calls, for each graph."""

from functools import cache, partial
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd

from .. import InputError
from ._call import current_call
from ._fast_paths import open_fast_paths
from ._graph import Graph, weight_positions
from ._job import Job, Options
from ._operator import TRANSLATIONS
from ._ranges import merge_equal_sizes


@cache
def _decompositions() -> dict[Any, Any]:
    return {
        one: rule for one, rule in core_aten_decompositions().items() if one not in TRANSLATIONS
    }


def backend(module: Any, examples: Any, options: Options | None = None, mode: str = "") -> Any:
    """For `torch.compile(model, backend="kerntune", options={...})`."""
    if mode:
        raise InputError(f"mode={mode!r} is Inductor's; give kerntune's as options={{'mode': ...}}")
    call = current_call()
    job = Job.of_call(call, options or {})

    def add(aten_module: Any, _examples: Any, frozen: set[int] | None = None) -> Any:
        job.graphs.append(graph := Graph(aten_module, frozen, job.hurry))
        return make_boxed_func(graph.run)

    frozen = weight_positions(module, examples) if job.freezes else None
    open_fast_paths(module)
    merge_equal_sizes(examples)
    # So that the backward graph is in the same job.
    with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        compiled = aot_autograd(
            fw_compiler=add,
            inference_compiler=partial(add, frozen=frozen),
            decompositions=_decompositions(),
        )(module, examples)
    if call and (call.is_broken or module.compile_subgraph_reason.graph_break):
        job.run_after(call)
    else:
        job.run()
    return compiled
