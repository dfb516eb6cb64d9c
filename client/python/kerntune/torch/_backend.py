"""What torch.compile calls, for each graph."""

import logging
import operator
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx import Node

from .. import Error, InputError, SearchOptions
from .._capture import Mode, capture_path, kernels_text
from .._options import FilePath, check_names
from .._summary import Summary
from ._kernels import kernels_of
from ._link import link
from ._operator import TRANSLATIONS
from ._ranges import ranges_of
from ._serve import names_of, serve
from ._translate import Translation

log = logging.getLogger("kerntune")
# Leaving operators to PyTorch changes the kernels around them, which may fail in their turn.
MOST_ROUNDS = 4


class Options(SearchOptions, total=False):
    mode: Mode
    output: FilePath | None
    freeze: bool
    quiet: bool


# One for each graph that this process has compiled.
summaries: list[Summary] = []
_captured: dict[Path, Counter[str]] = {}


@cache
def _warn_once(cause: str) -> None:
    log.warning("warning: PyTorch runs its own operators, as kerntune failed: %s", cause)


@cache
def _decompositions() -> dict[Any, Any]:
    return {
        one: rule for one, rule in core_aten_decompositions().items() if one not in TRANSLATIONS
    }


def _weights(graph: Any) -> set[Node]:
    """Parameters, buffers and literal tensors, except those that the graph writes."""
    inputs = graph.find_nodes(op="placeholder")
    known = torch._guards.TracingContext.get().fw_metadata
    static = {inputs[i] for i in known.static_input_indices if not known.input_info[i].mutates_data}
    return static | set(graph.find_nodes(op="get_attr"))


class Compiler:
    def __init__(self, options: Mapping[str, Any]) -> None:
        check_names(options, Options)
        own = {name: value for name, value in options.items() if value is not None}
        self.mode = own.pop("mode", "tune")
        self.output = capture_path(self.mode, own.pop("output", None))
        self.freezes, self.is_quiet = own.pop("freeze", False), own.pop("quiet", False)
        if unfit := own.keys() & {"kernel", "sizes", "schedule", "space", "retune"}:
            raise InputError(f"the option {min(unfit)} is for kernel files, and not for a model")
        if not self.output and not own.setdefault("device", "cpu").startswith("cpu"):
            raise InputError(f"the back end runs only CPU kernels, not those of {own['device']}")
        # In a model, the weights come from memory.
        defaults = {"winograd": True, "cache": "cold"} if self.freezes else {}
        self.search = {"threads": torch.get_num_threads(), **defaults, **own}

    def compile(self, module: Any, _examples: Any, is_inference: bool) -> Any:
        graph = module.graph
        frozen = _weights(graph) if is_inference and self.freezes else set()
        devices = ["cpu", "cuda"] if self.output else ["cpu"]
        ranges, tuned = ranges_of(graph), 0
        left: dict[Node, str] = {}
        for _ in range(MOST_ROUNDS):
            translation = Translation(graph, frozen, left, devices, ranges.keys())
            kernels = kernels_of(translation, ranges)
            calls = Counter(kernel.body for kernel in kernels.values())
            if self.output:
                (captured := _captured.setdefault(self.output, Counter())).update(calls)
                self.output.write_text(kernels_text(names_of(captured), captured))
                return self._finish(module, translation, tuned)
            try:
                served = serve(calls, self.search, self.mode == "tune", not self.is_quiet)
            except InputError:
                raise
            except (Error, OSError) as error:
                _warn_once(str(error))
                return self._finish(
                    module, translation, tuned, "was not served, as kerntune failed"
                )
            tuned += served.tuned
            if served.queued:
                return self._finish(module, translation, tuned, "is in a graph that is queued")
            if not served.faults:
                linked = link(module, translation, kernels, served.compiled)
                return self._finish(linked, translation, tuned)
            for kernel in kernels.values():
                if fault := served.faults.get(kernel.body):
                    left |= dict.fromkeys(kernel.origins, fault)
        return self._finish(module, translation, tuned, "is in a graph whose kernels kept failing")

    def _finish(self, module: Any, translation: Translation, tuned: int, fault: str = "") -> Any:
        """`fault` says why PyTorch runs even the operators that were translated."""
        ours = sum(node.target is not operator.getitem for node in translation.translated)
        left = Counter(f"{node.target} {reason}" for node, reason in translation.left.items())
        if fault:
            ours, left[fault] = 0, ours
        output = str(self.output) if self.output else None
        summaries.append(Summary(ours, tuned, dict(left), output, "PyTorch", "operator"))
        if not self.is_quiet:
            print(summaries[-1], file=sys.stderr)
        return make_boxed_func(module.forward)


def backend(module: Any, examples: Any, options: Options | None = None, mode: str = "") -> Any:
    """For `torch.compile(model, backend="kerntune", options={...})`."""
    if mode:
        raise InputError(f"mode={mode!r} is Inductor's; give kerntune's as options={{'mode': ...}}")
    compile = Compiler(options or {}).compile
    return aot_autograd(
        fw_compiler=partial(compile, is_inference=False),
        inference_compiler=partial(compile, is_inference=True),
        decompositions=_decompositions(),
    )(module, examples)
