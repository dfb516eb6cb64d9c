import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .._errors import InputError, TuningError
from .._options import FilePath, SearchOptions, Settings, check_names
from .._program import run
from . import _results
from ._arguments import describe_arguments
from ._expressions import Space, expression
from ._problem import describe_launch, describe_options, describe_source, describe_space, space_of

STRATEGIES = {
    "brute_force": "exhaustive",
    "random_sample": "random",
    "genetic_algorithm": "evolution",
    "simulated_annealing": "anneal",
    "bayes_opt": "guided",
}
OWN_STRATEGIES = ("guided", "beam", "anneal", "evolution", "random", "exhaustive")
USUAL_TRIALS = 100  # Of a strategy with no budget, as in Kernel Tuner.
NO_LIMIT = 10**9
DEVICES = {"CUDA": "cuda", "OpenCL": "opencl", "C++": "cpu"}


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = 1e-6,
    verify: Any = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int | str = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: Any = None,
    iterations: int | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: FilePath | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool = False,
    parallel: Any = None,
    observers: Any = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    objectives: Any = None,
    seed: int | None = None,
    *,
    default: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Tunes a CUDA, OpenCL or C kernel as Kernel Tuner does, and checks every configuration.

    Returns a dict for each configuration that was tried, and an environment with `best_config`.
    Without `answer`, outputs are compared with those of `default`, or else of the first
    configuration that runs. `options` are those of `tune`, such as `server`.
    """
    check_names(options, SearchOptions)
    _refuse(
        verify=verify,
        platform=platform,
        texmem_args=texmem_args,
        compiler=compiler not in (None, "g++", "gcc"),
        log=log,
        simulation_mode=simulation_mode,
        parallel=parallel,
        observers=observers,
        objectives=objectives,
    )
    space = space_of(tune_params)
    metrics = metrics or {}
    options = {**options, "seed": seed, **_search(strategy, strategy_options, space, options)}
    objective = objective or "time"
    maximises = _results.maximises(objective, objective_higher_is_better)
    is_fastest = objective == "time" and not maximises
    if objective != "time" and objective not in metrics:
        raise InputError(f"objective={objective!r} is neither time nor one of the metrics")
    if not is_fastest and options["strategy"] not in ("exhaustive", "random"):
        raise InputError("objective: a search follows the time, so another needs brute_force")

    with TemporaryDirectory(prefix="kerntune-") as name:
        folder = Path(name)
        divisors = grid_div_x, grid_div_y, grid_div_z
        kernel = {
            "KernelName": kernel_name,
            **describe_source(kernel_source, lang, folder),
            "CompilerOptions": describe_options(compiler_options),
            **describe_launch(space, problem_size, divisors, block_size_names, defines),
            "SharedMemory": _shared_memory(smem_args, space),
            "Iterations": iterations or 1,
        }
        if kernel["Language"] != "CUDA" and (cmem_args or smem_args):
            raise InputError(f"{'cmem_args' if cmem_args else 'smem_args'} is only for CUDA")
        if cache:
            identity = {"kernel_name": kernel_name, "tune_params_keys": [*space]}
            identity["problem_size"] = kernel["ProblemSize"]
            _results.read_cache(_results.cache_path(cache), identity)
        kernel |= describe_arguments(arguments, answer, float(atol), cmem_args or {}, folder)
        problem = {
            "ConfigurationSpace": describe_space(space, restrictions, default),
            "KernelSpecification": kernel,
        }
        options["device"] = _device(device, DEVICES[kernel["Language"]])
        winner, record = _tune(problem, folder, options, progress=not quiet)

    results = list(record["cache"].values())
    timed = [row for row in results if _results.is_timed(row)]
    for row in timed:
        _results.add_metrics(row, metrics)
    # The fastest is decided by a race, and not by one lucky time.
    if is_fastest:
        best = next(row for row in timed if winner["config"].items() <= row.items())
    else:
        best = (max if maximises else min)(timed, key=lambda row: row[objective])
    if cache:
        goal = {"objective": objective, "objective_higher_is_better": maximises}
        _results.write_cache(_results.cache_path(cache), record | goal)
    if not quiet:
        names = [*space, "time", *metrics]
        for row in results:
            cause = row.get("error", "")
            print(_results.shown(row, names), cause if verbose else cause.partition(":")[0])
        print(f"best performing configuration:\n{_results.shown(best, names)}")
        if winner["checked_against"] == "default":
            print("with no answer, outputs were checked against the default configuration's")
    return results, {
        "best_config": best,
        "device_name": record["device_name"],
        "compiler_options": compiler_options,
        "iterations": iterations,
        **{field: winner[field] for field in ("checked_against", "trials", "cached", "key")},
    }


def _refuse(**given: Any) -> None:
    for name, value in given.items():
        if value:
            raise InputError(f"tune_kernel's argument {name} is not supported by kerntune")


def _search(
    strategy: str | None,
    strategy_options: Mapping[str, Any] | None,
    space: Space,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    rest = dict(strategy_options or {})
    trials = rest.pop("max_fevals", options.get("trials"))
    time = rest.pop("time_limit", options.get("time"))
    if strategy == "random_sample" and "fraction" in rest:
        points = math.prod(map(len, space.values()))
        trials = min(math.ceil(rest.pop("fraction") * points), trials or NO_LIMIT)
    _refuse(**{f"strategy_options[{name!r}]": True for name in rest})
    has_budget = trials is not None or time is not None
    if strategy is None:
        strategy = "guided" if has_budget else "exhaustive"
    strategy = STRATEGIES.get(strategy, strategy)
    if not isinstance(strategy, str) or strategy.partition(":")[0] not in OWN_STRATEGIES:
        known = ", ".join([*STRATEGIES, *OWN_STRATEGIES])
        raise InputError(f"strategy={strategy!r} is not supported; use one of: {known}")
    if not has_budget:
        trials = NO_LIMIT if strategy == "exhaustive" else USUAL_TRIALS
    return {"strategy": strategy, "trials": trials and int(trials), "time": time}


def _shared_memory(smem_args: Mapping[str, Any] | None, space: Space) -> str:
    rest = dict(smem_args or {})
    size = expression(rest.pop("size", 0), space, "smem_args")
    _refuse(**{f"smem_args[{name!r}]": True for name in rest})
    return size


def _device(device: int | str, kind: str) -> str:
    """Kernel Tuner's 0 is also its default, so on a farm it stands for any device."""
    if isinstance(device, str):
        return device
    return f"{kind}:{device}" if device else kind


def _tune(
    problem: Mapping[str, Any], folder: Path, options: Mapping[str, Any], progress: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives the winner's line of JSON, and all trials as a cache file."""
    path = folder / "tune_kernel.json"
    path.write_text(json.dumps(problem, indent=1))
    outcome = run("tune", path, {**options, "json": True}, bool if progress else None)
    if outcome.status != 0 and outcome.output:
        raise TuningError(outcome.cause().replace(f"{folder}/", ""), outcome.results())
    outcome.check()
    settings = {name: options.get(name) for name in (*Settings.__annotations__, "sizes")}
    trials = run("emit", path, {**settings, "output": "-", "format": "kernel-tuner"})
    trials.check()
    return json.loads(outcome.output), json.loads(trials.output)
