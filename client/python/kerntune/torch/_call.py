"""The call of a compiled model that is under way.

PyTorch hands over a model's graphs one by one, as its first call reaches them, and has no hook for
the last. So this reads the stack. If it finds nothing there, each graph is a job of its own.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from traceback import walk_stack


@dataclass(frozen=True)
class Call:
    endings: list[Callable[[], None]]  # What PyTorch runs as it ends.
    is_broken: bool  # Whether some of the model runs outside any graph.


def current_call() -> Call | None:
    is_broken = False
    for frame, _ in walk_stack(sys._getframe()):
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if (module, name) == ("torch._dynamo.eval_frame", "compile_wrapper"):
            endings = frame.f_locals.get("cleanups")
            return Call(endings, is_broken) if isinstance(endings, list) else None
        is_machinery = module.partition(".")[0] in ("torch", "kerntune", "contextlib")
        is_broken |= name == "forward" or not is_machinery
    return None
