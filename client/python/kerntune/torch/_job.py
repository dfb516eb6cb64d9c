"""Has the kernels of a model's graphs looked up, tuned within one budget, and built."""

import atexit
import logging
import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

from .. import Error, InputError, SearchOptions, Settings
from .._backlog import Backlog
from .._batch import build_all, look_up_all, tune_all
from .._binary import Compiled
from .._capture import Mode, capture_path, kernel_texts, kernels_text
from .._options import FilePath, check_names
from .._summary import Summary
from ._call import Call, current_call
from ._contest import losers
from ._graph import Graph

log = logging.getLogger("kerntune")
# Leaving operators to PyTorch changes the kernels around them, which may fail in their turn.
MOST_ROUNDS = 6
QUEUED_SECONDS = 10
# A call that is a whole training or decoding loop should not have to end first.
MOST_WAITS = 200
# A limit that leaves time for the baselines alone.
NO_TIME = 0.001


class Options(SearchOptions, total=False):
    mode: Mode
    output: FilePath | None
    freeze: bool
    quiet: bool


class Unserved(Exception):
    """Its text follows "the operator"."""


# One for each job of this process.
summaries: list[Summary] = []
_captured: dict[Path, Counter[str]] = {}


@cache
def _warn_once(cause: str) -> None:
    log.warning("warning: PyTorch runs its own operators, as kerntune failed: %s", cause)


def _names(calls: Counter[str]) -> dict[str, str]:
    return {body: f"k{number}" for number, body in enumerate(calls)}


def _calls(graphs: list[Graph]) -> Counter[str]:
    return Counter(kernel.body for graph in graphs for kernel in graph.kernels.values())


class Job:
    """The graphs that one call of a model brings. Calling it ends that call."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        check_names(options, Options)
        self._options = options
        own = {name: value for name, value in options.items() if value is not None}
        self._mode = own.pop("mode", "tune")
        self._output = capture_path(self._mode, own.pop("output", None))
        self.freezes, self._is_quiet = own.pop("freeze", False), own.pop("quiet", False)
        if unfit := own.keys() & {"kernel", "sizes", "schedule", "space", "retune"}:
            raise InputError(f"the option {min(unfit)} is for kernel files, and not for a model")
        self._search = own
        self.graphs: list[Graph] = []  # Those that wait.
        self._waits = self._tuned = 0

    @classmethod
    def of_call(cls, call: Call | None, options: Mapping[str, Any]) -> "Job":
        jobs = [one for one in call.endings if isinstance(one, Job)] if call else []
        return next((job for job in jobs if job._options == options), cls(options))

    def run_after(self, call: Call) -> None:
        if self not in call.endings:
            call.endings.append(self)

    def __call__(self) -> None:
        if sys.exc_info()[0] is not KeyboardInterrupt:
            self.run()

    def hurry(self) -> None:
        """A graph is being run while it waits."""
        self._waits += 1
        if self._waits < MOST_WAITS and (call := current_call()):
            self.run_after(call)
        else:
            self.run()

    def run(self) -> None:
        with torch.no_grad():
            for device in dict.fromkeys(graph.device for graph in self.graphs):
                self._run_on([graph for graph in self.graphs if graph.device == device])
                self.graphs = [graph for graph in self.graphs if graph.device != device]

    def _run_on(self, graphs: list[Graph]) -> None:
        for graph in graphs:
            graph.translate()
        compiled, fault, self._tuned = None, "", 0
        try:
            if self._output:
                (captured := _captured.setdefault(self._output, Counter())).update(_calls(graphs))
                self._output.write_text(kernels_text(_names(captured), captured))
            else:
                compiled = self._serve(graphs)
            for graph in graphs:
                graph.start(compiled)
        except InputError:
            raise
        except Unserved as reason:
            fault = str(reason)
        except (Error, OSError) as error:
            _warn_once(str(error))
            fault = "was not served, as kerntune failed"
        ours = sum(graph.count_ours() for graph in graphs)
        left = sum((graph.count_left() for graph in graphs), Counter[str]())
        if fault:
            ours, left[fault] = 0, ours
            for graph in graphs:
                graph.start(None)
        output = str(self._output) if self._output else None
        summaries.append(Summary(ours, self._tuned, dict(left), output, "PyTorch", "operator"))
        if not self._is_quiet:
            print(summaries[-1], file=sys.stderr)

    def _search_for(self, device: Any) -> dict[str, Any]:
        defaults: dict[str, Any] = {"device": str(device)}
        if device.type == "cpu":
            defaults["threads"] = torch.get_num_threads()
            # In a model, the weights come from memory.
            defaults |= {"winograd": True, "cache": "cold"} if self.freezes else {}
        search = defaults | self._search
        if search["device"].partition(":")[0] != device.type:
            raise InputError(
                f"the model's tensors are on {device}, so it cannot run the kernels of "
                f"{search['device']}; the mode 'capture' writes them for any device"
            )
        return search

    def _serve(self, graphs: list[Graph]) -> dict[str, Compiled]:
        search = self._search_for(graphs[0].device)
        for _ in range(MOST_ROUNDS):
            faults: dict[str, str] = {}
            compiled = self._obtain(_calls(graphs), search, faults)
            if not (faults := faults or losers(graphs, compiled, self._mode == "tune")):
                return compiled
            for graph in graphs:
                graph.leave(faults)
        raise Unserved("is in a graph whose kernels kept failing")

    def _obtain(
        self, calls: Counter[str], search: dict[str, Any], faults: dict[str, str]
    ) -> dict[str, Compiled]:
        """It stops at a step that finds faults."""
        settings: Any = {name: search[name] for name in search.keys() & Settings.__annotations__}
        texts = kernel_texts(_names(calls), calls)
        results = look_up_all(texts, settings, faults)
        missing = {body: texts[body] for body, result in results.items() if not result.found}
        if missing and not faults and self._mode == "lookup":
            backlog = Backlog(QUEUED_SECONDS, settings)
            backlog.add(list(missing.values()))
            atexit.register(backlog.flush)
            raise Unserved(
                "needs kernels that are not in the cache, which are now queued for tuning"
            )
        if missing and not faults:
            self._tuned += len(tune_all(missing, search, faults, not self._is_quiet))
            if "time" in search:
                search["time"] = self._search["time"] = NO_TIME
            # A library is kept under the winner as a later process will see it.
            results = look_up_all(texts, settings, faults)
        return {} if faults else build_all(texts, results, settings, faults)
